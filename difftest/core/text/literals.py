"""Arguments that are not tensors, and how they are written as JSON and as Python.

A literal is None, a bool, int, float, complex or str, a torch dtype, layout or memory format, `DEVICE`,
or a tuple of literals, which reaches an operator as a list and a user's function as a tuple.
"""

import enum
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch


class _Device(enum.Enum):
    """The type of `DEVICE`. An enum's member is still the same object after pickling."""

    UNDER_TEST = "device"


DEVICE = _Device.UNDER_TEST  # stands for whichever device the case runs on
_SEQUENCES = (tuple, list)
_TORCH_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)


class Maker:
    """A tuple that starts with one of these stands for what it gives when it is called with the rest."""

    def __call__(self, *parts: Any) -> Any:
        raise NotImplementedError


def is_made(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], Maker)


def is_literal(value: object) -> bool:
    """Whether a single value is a literal. To test a tuple, test each of its `leaves`."""
    return value is None or isinstance(value, (int, float, complex, str, _Device, *_TORCH_CONSTANTS))


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, _SEQUENCES):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def map_leaves(change: Callable[[Any], Any], value: Any, into: type = tuple) -> Any:
    if isinstance(value, _SEQUENCES):
        return into([map_leaves(change, item, into) for item in value])
    return change(value)


def to_json(value: Any, other: Callable[[Any], Any] | None = None) -> Any:
    """Strict JSON for a literal. `other` writes the leaves that are not literals, as objects."""
    if isinstance(value, _SEQUENCES):
        return [to_json(item, other) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, complex):
        return {"complex": to_json((value.real, value.imag))}
    if isinstance(value, _TORCH_CONSTANTS):
        return {"torch": str(value).removeprefix("torch.")}
    if value is DEVICE:
        return {"device": None}
    if is_literal(value):
        return value
    if other is None:
        raise TypeError(f"a {type(value).__name__} cannot be stored")
    return other(value)


def from_json(data: Any, other: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """The inverse of `to_json`."""
    if isinstance(data, list):
        return tuple([from_json(item, other) for item in data])
    if not isinstance(data, dict):
        return data
    match data:
        case {"float": text}:
            return float(text)
        case {"complex": parts}:
            return complex(*from_json(parts))
        case {"torch": name} if isinstance(vars(torch).get(name), _TORCH_CONSTANTS):
            return vars(torch)[name]
        case {"device": None}:
            return DEVICE
    if other is None:
        raise ValueError(f"{data} is not a literal")
    return other(data)


def to_python(value: Any, other: Callable[[Any], str] = repr, tuples: bool = False) -> str:
    """Source code for a literal. It may need `torch`, `inf` and `nan` in scope."""
    if is_made(value):
        return f"{other(value[0])}({', '.join(to_python(item, other, tuples) for item in value[1:])})"
    if isinstance(value, _SEQUENCES):
        items = [to_python(item, other, tuples) for item in value]
        return as_tuple(items) if tuples else f"[{', '.join(items)}]"
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    if value is DEVICE or not is_literal(value):
        return other(value)
    return str(value) if isinstance(value, _TORCH_CONSTANTS) else repr(value)


def as_tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
