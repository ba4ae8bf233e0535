"""What a translation works with: tensors as MegEngine source, and the ways to say that a call has none."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.core import dtypes

FLOATS = (torch.float32, torch.float16)
NUMBERS = (*FLOATS, torch.int32, torch.int16, torch.int8, torch.uint8)
EVERY = (*NUMBERS, torch.bool)


@dataclass(frozen=True, slots=True)
class Operand:
    """An expression for a tensor. It formats as that expression."""

    text: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    index: int | None = None  # which of the case's inputs it is

    def __str__(self) -> str:
        return self.text

    def to(self, dtype: torch.dtype) -> "Operand":
        if dtype is self.dtype:
            return self
        need(self.dtype in EVERY and dtype in EVERY, f"{dtypes.name(self.dtype)} as {dtypes.name(dtype)}")
        text = f"{self}.astype({dtypes.name(dtype)!r})"
        if dtype is torch.bool:  # at rank 0 MegEngine's comparison gains an axis, which is no fault of the call in hand
            text = f"({self} != 0)" if self.shape else f"F.squeeze({self} != 0)"
        return Operand(text, dtype, self.shape)

    def reshape(self, *shape: int) -> "Operand":
        if shape == self.shape:
            return self
        return Operand(f"{self}.reshape({shape})" if shape else f"F.squeeze({self})", self.dtype, shape)


@dataclass(frozen=True, slots=True)
class Limit:
    """Values of one input that the translation cannot carry."""

    index: int
    exceeded: Callable[[torch.Tensor], Any]
    what: str


@dataclass
class Site:
    """One call that is being translated. Its arguments are attributes, under their names in the schema."""

    stem: str
    arguments: dict[str, Any]
    dtype: torch.dtype  # of eager's result
    shape: tuple[int, ...]
    name: str  # for the result, and as a prefix for anything else that it binds
    lines: list[str] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    differentiable: bool = True

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["arguments"][name]
        except KeyError:
            raise AttributeError(name) from None

    def only(self, kinds: Collection[torch.dtype], *operands: Operand | None) -> None:
        """Declines the call unless the result and these operands share one of these dtypes, and none is empty."""
        given = [operand for operand in operands if operand is not None]
        need(self.dtype in kinds, f"{self.stem} in {dtypes.name(self.dtype)}")
        need(all(operand.dtype is self.dtype for operand in given), f"{self.stem} of mixed dtypes")
        need(0 not in self.shape and all(0 not in operand.shape for operand in given), f"{self.stem} of nothing")

    def limit(self, operand: Operand, exceeded: Callable[[torch.Tensor], Any], what: str) -> None:
        need(operand.index is not None, f"{self.stem} of an earlier result")
        assert operand.index is not None
        self.limits.append(Limit(operand.index, exceeded, what))

    def result(self, text: str, shape: Sequence[int]) -> str:
        """The expression `text`, which has this shape, reshaped to the shape of eager's result."""
        return Operand(text, self.dtype, tuple(shape)).reshape(*self.shape).text


Translator = Callable[[Site], str]
TRANSLATORS: dict[str, Translator] = {}


def translates(names: str) -> Callable[[Translator], Translator]:
    """Registers a translator. In `names`, `add.Tensor` is `aten.add.Tensor`, and `abs` is `aten.abs.default`."""

    def add(translator: Translator) -> Translator:
        for name in names.split():
            full = name if name.startswith("difftest.") else f"aten.{name}"
            TRANSLATORS[full if full.count(".") == 2 else f"{full}.default"] = translator
        return translator

    return add


def need(condition: object, what: str) -> None:
    """Declines the call unless the condition holds. `what` names the thing that MegEngine lacks."""
    if not condition:
        raise NotImplementedError(f"MegEngine has no {what}")


def cast(value: Operand | complex, dtype: torch.dtype) -> str:
    """MegEngine promotes by rules of its own, so each operand is given the dtype that PyTorch computes in."""
    if isinstance(value, Operand):
        # PyTorch keeps a tensor of rank 0 as wide as it is while it computes in float16.
        need(dtype is not torch.float16 or value.dtype.itemsize == 1 or value.dtype is dtype, "such a promotion")
        return value.to(dtype).text
    if isinstance(value, complex):
        raise NotImplementedError("MegEngine has no complex numbers")
    if not dtype.is_floating_point:
        low, high = (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        need(low <= value <= high, "number beyond its tensor's dtype")
        return repr(bool(value) if dtype is torch.bool else int(value))
    # MegEngine rounds a number to its tensor's dtype, where PyTorch rounds it to float32.
    rounded = torch.tensor(value, dtype=torch.float64).to(dtype).item()
    close = math.isclose(rounded, value, rel_tol=torch.finfo(torch.float32).eps)
    need(close or math.isnan(value), "number wider than its tensor's dtype")
    return repr(float(value))
