"""Parsing JSON within the limits, with errors that name the line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from difftest.corpus import limits
from difftest.corpus.readers import fields
from difftest.corpus.readers.fields import Unreadable


def call(line: str) -> Any:
    """One line of JSON Lines."""
    fields.check_length(line)
    try:
        data = json.loads(line)
    except RecursionError:
        raise fields.too_deep() from None
    except ValueError as error:
        raise Unreadable(f"this line is not JSON: {getattr(error, 'msg', error)}") from None
    if line.count("[") + line.count("{") > limits.NESTING:
        check_nesting(data)
    return data


def lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            with fields.at(path, number):
                data = call(line)
            yield number, data


def document(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise fields.located(path, 1, str(fields.too_deep())) from None
    except json.JSONDecodeError as error:
        cut = ". The file seems cut short" if error.pos >= len(text.rstrip()) else ""
        raise fields.located(path, error.lineno, f"this is not JSON: {error.msg}{cut}") from None
    except ValueError as error:  # an integer of thousands of digits
        raise fields.located(path, 1, f"this is not JSON: {error}") from None


def check_nesting(data: Any) -> None:
    level = [data]
    for _ in range(limits.NESTING + 1):
        level = [
            item
            for parent in level
            if isinstance(parent, list | dict)
            for item in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise fields.too_deep()
