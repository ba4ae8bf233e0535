"""What a call returned, apart from the numbers: its containers, and the type of each value in them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.core.runtime import internals, objects
from difftest.core.text import literals

# The steps that lead to a value: an index for a sequence, the `repr` of its key for a dict, and ".name" for an object.
Path = tuple[int | str, ...]


class Absent:
    """What a backend returns in place of an output that it was never meant to have, as a shipped file may not."""


@dataclass(frozen=True, slots=True)
class TensorType:
    """How two tensors of one dtype and shape can still differ. The defaults describe an ordinary tensor."""

    subclass: str = ""
    layout: str = "strided"
    quantised: bool = False
    nested: bool = False
    device: str = "cpu"

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "TensorType":
        subclass = "" if type(tensor) in (torch.Tensor, torch.nn.Parameter) else type(tensor).__name__
        layout = str(tensor.layout).removeprefix("torch.")
        return cls(subclass, layout, tensor.is_quantized, tensor.is_nested, tensor.device.type)

    @property
    def is_readable(self) -> bool:
        """Whether its elements are sure to be there, and to be read without running anyone's code."""
        return not (self.subclass or self.nested or self.device == "meta")

    def __str__(self) -> str:
        adjectives = {"quantised": self.quantised, "nested": self.nested, self.layout: self.layout != "strided"}
        text = " ".join(["a", *(word for word, holds in adjectives.items() if holds), "tensor"])
        if self.subclass:
            text += f" of the subclass {self.subclass}"
        return text if self.device == "cpu" else f"{text} on {self.device}"


@dataclass(frozen=True, slots=True)
class Form:
    """One returned value's place and type. `Watch` notes it, and the metadata oracle compares it with eager's."""

    path: Path
    type_name: str
    tensor: TensorType | None
    shape: tuple[int, ...] = field(default=(), compare=False)

    @property
    def absent(self) -> bool:
        return self.type_name == Absent.__name__

    @property
    def name(self) -> str:
        """What the model calls it, such as `past_key_values.layers[0].keys`. Empty if it has only a position."""
        if not any(isinstance(step, str) for step in self.path):
            return ""
        text = objects.name_of(self.path)
        return f"output{text}" if text.startswith("[") else text

    def __str__(self) -> str:
        if self.tensor is not None:
            return str(self.tensor)
        return "None" if self.type_name == "NoneType" else f"of the type {self.type_name}"


def read(result: Any, expected: Sequence[Form] = ()) -> tuple[list[Any], list[Form]]:
    """The values in a result, and their forms. `expected` are eager's forms, if this is a backend's result.

    With `expected`, a dict's values come in eager's order. An unreadable tensor becomes None, unless eager returned
    a tensor of the same type.
    """
    found = dict(_walk(result, ()))
    if len(found) > 1 and found.keys() == {form.path for form in expected}:
        found = {form.path: found[form.path] for form in expected}
    leaves, forms = [], []
    for path, leaf in found.items():
        tensor = TensorType.of(leaf) if isinstance(leaf, torch.Tensor) else None
        shape = tuple(leaf.shape) if tensor is not None and tensor.is_readable else ()
        forms.append(Form(path, type(leaf).__name__, tensor, shape))
        unreadable = tensor is not None and not tensor.is_readable
        foreign = unreadable and expected and all(form.tensor != tensor for form in expected)
        leaves.append(None if foreign else leaf)
    return leaves, forms


def _walk(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each value with its path, in the order of `tensors.flatten`. Lists, tuples and named tuples count as alike."""
    leaves = [value] if isinstance(value, torch.Tensor) else internals.tree_leaves(value)
    if len(leaves) == 1 and leaves[0] is value:
        yield from list(objects.tensors_in(value, path)) or [(path, value)]
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _walk(item, (*path, repr(key)))
    else:
        for index, item in enumerate(value if isinstance(value, Sequence) else leaves):
            yield from _walk(item, (*path, index))


def is_flat(forms: Sequence[Form]) -> bool:
    """Whether the result was one value, or one sequence of them."""
    return all(not form.path or (len(form.path) == 1 and isinstance(form.path[0], int)) for form in forms)


def subscripts(path: Path) -> str:
    return "".join(str(step) if str(step).startswith(".") else f"[{step}]" for step in path)


def outline(forms: Sequence[Form]) -> str:
    """The containers, as in `{'out': (Tensor, Tensor)}`."""

    def text(inside: Sequence[Form], depth: int) -> str:
        if inside and len(inside[0].path) == depth:
            return "None" if inside[0].type_name == "NoneType" else inside[0].type_name
        steps = dict.fromkeys(form.path[depth] for form in inside)
        items = {step: text([form for form in inside if form.path[depth] == step], depth + 1) for step in steps}
        if any(isinstance(step, str) for step in steps):
            return "{" + ", ".join(f"{key}: {item}" for key, item in items.items()) + "}"
        return literals.as_tuple(list(items.values()))

    return text(forms, 0)
