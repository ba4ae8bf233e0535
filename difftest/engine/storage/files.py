"""Reading JSON against a schema, and writing files so that each appears whole or not at all."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec
import torch

from difftest.core import dtypes
from difftest.core.errors import UsageError

T = TypeVar("T")


def read_json(path: Path, schema: type[T], newest_version: int, what: str) -> T:
    """Read a file that difftest wrote. Raises `UsageError`, with the path and the field, if it is damaged."""

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not a number that JSON has")

    try:
        # Unlike msgspec's parser, this one takes UTF-16, byte order marks, and the lone surrogates of a user's text.
        data = json.loads(path.read_bytes(), parse_constant=refuse)
        version = data.get("format_version") if isinstance(data, dict) else None
        if not isinstance(version, int) or version <= newest_version:
            return msgspec.convert(data, schema, dec_hook=_dtype)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. It should be {what}.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None
    except (UnicodeError, RecursionError):
        raise UsageError(f"{path} is not {what}: it is not JSON in UTF-8") from None
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"{path} is not {what}: {error}") from None
    raise UsageError(f"{path} has format version {version}; this difftest reads up to {newest_version}. Upgrade it.")


def _dtype(kind: type, name: Any) -> torch.dtype:
    """A dtype is the only type in the schemas that msgspec does not know."""
    return dtypes.parse(str(name))


def convert_field(value: Any, schema: type[T], field: str) -> T:
    """Check a field that the rest of difftest keeps as a dict. Raises `ValueError`, which names the field."""
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError as error:
        raise ValueError(f"in its {field}: {error}") from None


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """No file takes its place until all are on the disk, so that a full disk leaves the old ones as they were."""
    partials = {}
    try:
        for name, content in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            partials[path] = path.with_name(f".{path.name}.{os.getpid()}")
            with partials[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Report a failure to write as wrong usage, since the user chose the folder."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror or error}") from error
