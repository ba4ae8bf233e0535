"""Objects that hold tensors and are no pytrees, as a decoder's cache is: how to read them, and make them again."""

import dataclasses
import enum
import types
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from difftest.core.text import literals

Path = tuple[int | str, ...]  # as in `forms`; an attribute is a dot and its name
_MOST_DEPTH = 8


def _is_plain_object(value: object) -> bool:
    """Whether its `__dict__` is all there is to it."""
    if callable(value) or isinstance(value, (enum.Enum, types.ModuleType)) or not hasattr(value, "__dict__"):
        return False
    kinds = type(value).__mro__
    own_new = type(value).__new__ is not object.__new__ and type(value) is not types.SimpleNamespace
    return not (own_new or any(vars(kind).get("__slots__") for kind in kinds))


def _parts(value: Any) -> dict[int | str, Any]:
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return {repr(key): item for key, item in value.items()}
    return {f".{name}": item for name, item in vars(value).items()} if _is_plain_object(value) else {}


def tensors_in(value: Any, path: Path = (), around: tuple[int, ...] = ()) -> Iterator[tuple[Path, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif not literals.is_literal(value) and id(value) not in around and len(around) < _MOST_DEPTH:
        for step, part in _parts(value).items():
            yield from tensors_in(part, (*path, step), (*around, id(value)))


def name_of(path: Path) -> str:
    """A path as a person writes it, such as `past_key_values.layers[0].keys`."""

    def text(step: int | str) -> str:
        if isinstance(step, str) and step[1:-1].isidentifier() and step[0] in "'\"":
            return f".{step[1:-1]}"
        return step if isinstance(step, str) and step.startswith(".") else f"[{step}]"

    return "".join(map(text, path)).removeprefix(".")


class Template(literals.Maker):
    """An argument without its tensors. Called with tensors, it makes a new one, so that no run meets another's."""

    def __init__(self, form: tuple[Any, ...], name: str) -> None:
        self.form, self.name = form, name

    @classmethod
    def of(cls, value: Any) -> "tuple[Template, dict[Path, torch.Tensor]] | None":
        """The template and the tensors, if the value holds any or is a cache that the call will fill."""
        fills = any(kind.__name__.endswith("Cache") for kind in type(value).__mro__)
        if not (fills or any(True for _ in tensors_in(value))):
            return None
        found: dict[Path, torch.Tensor] = {}
        form = _form(value, (), (), found)
        return None if form[0] == "same" else (cls(form, type(value).__name__), found)

    def __call__(self, *tensors: torch.Tensor) -> Any:
        return _made(self.form, tensors)

    def __repr__(self) -> str:
        return self.name


def _form(value: Any, path: Path, around: tuple[int, ...], found: dict[Path, torch.Tensor]) -> tuple[Any, ...]:
    """Plain data from which `_made` makes the value again: how, of which type, under which keys, and from what."""
    if isinstance(value, torch.Tensor):
        found[path] = value
        return "tensor", len(found) - 1
    kind, keys = type(value), tuple[Any, ...]()
    if id(value) in around or len(around) >= _MOST_DEPTH:
        return "same", value
    if kind in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        how = "sequence" if kind in (list, tuple) else "fields"
    elif kind in (dict, OrderedDict) or (isinstance(value, dict) and dataclasses.is_dataclass(value)):
        how, keys = "mapping" if kind in (dict, OrderedDict) else "keywords", tuple(value)
    elif _is_plain_object(value):
        how, keys = "object", tuple(vars(value))
    else:
        return "same", value
    parts = [_form(part, (*path, step), (*around, id(value)), found) for step, part in _parts(value).items()]
    return how, kind, keys, tuple(parts)


def _made(form: Sequence[Any], tensors: Sequence[torch.Tensor]) -> Any:
    """Compilers trace this, so it keeps to simple Python."""
    if form[0] == "same":
        return form[1]
    if form[0] == "tensor":
        return tensors[form[1]]
    how, kind, keys, inner = form
    parts = [_made(part, tensors) for part in inner]
    if how == "sequence":
        return kind(parts)
    if how == "fields":
        return kind(*parts)
    named: Mapping[Any, Any] = dict(zip(keys, parts, strict=True))
    if how == "mapping":
        return kind(named)
    if how == "keywords" or kind is types.SimpleNamespace:
        return kind(**named)
    made = object.__new__(kind)
    for name, part in named.items():
        object.__setattr__(made, name, part)
    return made
