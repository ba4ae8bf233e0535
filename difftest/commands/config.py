"""`[tool.difftest]` in `pyproject.toml`: defaults for the options of `difftest run`."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

from difftest.commands import options
from difftest.core.errors import UsageError, unknown

_PATHS = ("corpus", "known", "baseline")
_MAY_BE_FILES = ("backend", "import", "oracle")
_ONE_RUN_ONLY = ("out", "resume", "shard", "verbose")
_WORDS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false"}


def load() -> dict[str, Any]:
    """The defaults by option name, from the nearest `pyproject.toml` that has the table, here or above."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (path := folder / "pyproject.toml").is_file() and (table := _table(path)) is not None:
            try:
                found = dict(_entry(key, value, folder) for key, value in table.items())
                options.settings(found)
            except UsageError as error:
                raise UsageError(f"{path}: [tool.difftest]: {error}") from None
            return found
    return {}


def _table(path: Path) -> dict[str, Any] | None:
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not in UTF-8, as TOML must be. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not TOML: {error}") from None
    table = tools.get("difftest") if isinstance(tools, dict) else None
    if not isinstance(table, dict | None):
        raise UsageError(f"{path}: tool.difftest must be a table, written [tool.difftest]")
    return table


def _entry(key: str, value: Any, folder: Path) -> tuple[str, Any]:
    """An entry of the table, as the option and the value that a user would have typed."""
    name = key.replace("_", "-")
    if name in _ONE_RUN_ONLY:
        raise UsageError(f"{key} differs from run to run; give --{name} on the command line")
    if name not in options.KINDS:
        keys = [option for option in options.KINDS if option not in _ONE_RUN_ONLY]
        raise unknown("key", key, keys, "The keys are the options of `difftest run`, without the dashes.")
    kind, given = options.KINDS[name], value
    if name in options.SCOPED and isinstance(value, dict):
        value = [f"{scope}={item}" for scope, items in value.items() for item in _listed(items)]
    if kind is list:
        value = [str(item) if name == "slack" and type(item) in (int, float) else item for item in _listed(value)]
    elif type(value) in (int, float) and name in ("time", "timeout"):
        value = f"{value:f}"
    elif type(value) is int and kind is float:
        value = float(value)
    if kind is list and all(isinstance(item, str) for item in value):
        return name, [_placed(name, item, folder) for item in value]
    if kind is list or type(value) is not kind:
        wanted = _WORDS.get(kind, "a string or a list of strings")
        raise UsageError(f"{key} must be {wanted}, not {json.dumps(given, default=str)}")
    return name, _placed(name, value, folder) if isinstance(value, str) else value


def _placed(name: str, text: str, folder: Path) -> str:
    """An option's value, in which a path that starts at `folder` is made to start here."""
    if name == "backend" and text.startswith("python:") and "/" in text:
        return f"python:{folder / os.path.expanduser(text.removeprefix('python:'))}"
    is_path = name in _PATHS or (name in _MAY_BE_FILES and (".py:" in text or text.endswith((".py", ".onnx"))))
    return os.path.relpath(folder / os.path.expanduser(text)) if is_path else text


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
