"""Parsing JSON within the limits, with errors that name the line.

The standard parser is used because it takes the NaN and Infinity that pandas and Python write, as msgspec's does not.
"""

import json
from pathlib import Path
from typing import Any

from difftest.corpus import limits
from difftest.corpus.readers import fields
from difftest.corpus.readers.fields import Unreadable


def line(text: str) -> Any:
    """One line of JSON Lines, which is held to the limits of one call."""
    fields.check_length(text)
    try:
        data = json.loads(text)
    except RecursionError:
        raise fields.too_deep() from None
    except json.JSONDecodeError as error:
        raise Unreadable(f"this line is not JSON: {error.msg}") from None
    if text.count("[") + text.count("{") > limits.NESTING:
        check_nesting(data)
    return data


def document(path: Path, text: str) -> Any:
    with fields.at(path, 1, "this is not JSON"):
        try:
            return json.loads(text)
        except RecursionError:
            raise fields.too_deep() from None
        except json.JSONDecodeError as error:
            cut = ". The file seems cut short" if error.pos >= len(text.rstrip()) else ""
            raise fields.located(path, error.lineno, f"this is not JSON: {error.msg}{cut}") from None


def check_nesting(data: Any, depth: int = 0) -> None:
    if depth > limits.NESTING:
        raise fields.too_deep()
    if isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            check_nesting(item, depth + 1)
