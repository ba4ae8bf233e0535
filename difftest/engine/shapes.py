"""Checks the shape of JSON that was read, so that a damaged file is refused by field, and at once."""

import json
from pathlib import Path
from typing import Any

from difftest.core.errors import UsageError

NUMBER = (int, float)


def read(path: Path, newest: int, what: str, shape: dict[Any, Any]) -> dict[str, Any]:
    """A file of difftest's own, whose format version is at most `newest`."""

    def refuse(word: str) -> None:
        raise UsageError(f"{path}: not JSON: {word} is not a number that JSON has")

    try:
        # Given bytes, it knows UTF-16 and byte order marks.
        data: dict[str, Any] = json.loads(path.read_bytes(), parse_constant=refuse)
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. It should be {what}.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is not {what}: it is not JSON in UTF-8") from None
    fault = _fault(data, {"format_version": int}, "")
    if not fault and data["format_version"] > newest:
        version = data["format_version"]
        raise UsageError(f"{path} has format version {version}; this difftest reads up to {newest}. Upgrade it.")
    if fault := fault or _fault(data, shape, ""):
        raise UsageError(f"{path} is not {what}: {fault}")
    return data


def _fault(value: Any, shape: Any, where: str) -> str:
    """A shape is a type, None, a tuple of choices, `[item]`, `[first, second, ...]` or `{key: shape}`.

    The key `str` stands for every key, and one that ends in `?` may be missing.
    """
    if isinstance(shape, tuple):
        faults = [_fault(value, choice, where) for choice in shape]
        return faults[-1] if all(faults) else ""
    kind = shape if isinstance(shape, type) else type(shape)
    fits = type(value) is kind
    if not fits or (isinstance(shape, list) and len(shape) not in (1, len(value))):
        return f"{where or 'the whole of it'} cannot be {json.dumps(value)[:40]}"
    parts = []
    if isinstance(shape, list):
        parts = [(item, shape[i % len(shape)], f"{where}[{i}]") for i, item in enumerate(value)]
    elif isinstance(shape, dict):
        for key, inner in shape.items():
            for name in value if key is str else [key.removesuffix("?")]:
                if name in value:
                    parts.append((value[name], inner, f"{where}.{name}".lstrip(".")))
                elif name == key:
                    return f"{where or 'it'} has no {name!r}"
    return next(filter(None, (_fault(*part) for part in parts)), "")
