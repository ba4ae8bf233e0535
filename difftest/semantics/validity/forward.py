"""Repairs for forward operators."""

from types import SimpleNamespace

import torch

from difftest.core import dtypes
from difftest.semantics.validity.table import repairs, wrap

DIVISIONS = ("div", "floor_divide", "fmod", "remainder")


@repairs(" ".join(DIVISIONS))
def _no_integer_division_by_zero(a: SimpleNamespace) -> None:
    if isinstance(a.other, torch.Tensor) and not dtypes.inexact(a.other.dtype):
        a.other.masked_fill_(a.other == 0, 1)


@repairs("gather index_select")
def _index_along_dim(a: SimpleNamespace) -> None:
    wrap(a.index, a.self.shape[a.dim] if a.self.dim() else 1)
