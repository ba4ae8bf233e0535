"""Repairs for forward operators."""

from types import SimpleNamespace

import torch

from difftest.core import dtypes
from difftest.semantics.validity.table import repairs, wrap

DIVISIONS = ("div", "floor_divide", "fmod", "remainder")


@repairs(" ".join(DIVISIONS))
def _integer_division(a: SimpleNamespace) -> None:
    """Neither by zero, nor of the least integer by -1, in the dtype to which the operands are cast."""
    dtype = torch.result_type(a.self, a.other)
    if dtypes.inexact(dtype):
        return
    if isinstance(a.other, torch.Tensor):
        a.other.masked_fill_(a.other.to(dtype) == 0, 1)
    signed = isinstance(a.self, torch.Tensor) and dtype.is_signed and a.self.dtype.is_signed
    if signed and bool((torch.as_tensor(a.other).to(dtype) == -1).any()):
        a.self.add_(a.self.to(dtype) == torch.iinfo(dtype).min)


@repairs("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__")
def _shift_count(a: SimpleNamespace) -> None:
    if isinstance(a.other, torch.Tensor):
        wrap(a.other, torch.result_type(a.self, a.other).itemsize * 8)


@repairs("gather index_select")
def _index_along_dim(a: SimpleNamespace) -> None:
    wrap(a.index, a.self.shape[a.dim] if a.self.dim() else 1)
