"""Sums that an accelerator makes with atomic additions in 16 bits, in an order that changes from run to run."""

import math
from typing import Any

import torch

from difftest.core import dtypes
from difftest.semantics.reference.replay import Replay, unless
from difftest.semantics.reference.tape import Entry, View

_SUMS = (None, "add", "sum", "mean")


def movement(replay: Replay, entry: Entry) -> torch.Tensor | None:
    """How far each element of the first result may be from its exact sum, in any order. None if it is no such sum.

    Each addition rounds a partial sum, which is at most the sum of the terms' sizes.
    """
    dtype, named = entry.produces[0].dtype, entry.named
    narrow = dtype in (torch.float16, torch.bfloat16)
    if not (replay.tape.atomics and entry.properties.atomic and narrow and named.get("reduce") in _SUMS):
        return None

    def sizes(value: Any, view: View | None) -> Any:
        return value.abs().nan_to_num(0.0, 0.0) if _is_term(entry, view) else value

    def ones(value: Any, view: View | None) -> Any:
        return torch.ones_like(value) if _is_term(entry, view) else value

    with unless("the operator refuses other terms", (RuntimeError, ValueError)):
        total = replay.call(_scaled(entry, abs(named.get("alpha", 1))), sizes)[0].abs()
        counting = _scaled(entry, 1)._replace(args=["sum" if value == "mean" else value for value in entry.args])
        terms = replay.call(counting, ones)[0].abs() * _terms_to_a_weight(entry)
        return dtypes.unit(dtype) * (terms - 1).clamp(min=0) * total
    return None


def _is_term(entry: Entry, view: View | None) -> bool:
    return view is not None and view.dtype.is_floating_point and view is not entry.named.get("grid")


def _scaled(entry: Entry, alpha: float) -> Entry:
    return entry._replace(kwargs=entry.kwargs | {"alpha": alpha}) if "alpha" in entry.kwargs else entry


def _terms_to_a_weight(entry: Entry) -> int:
    """Running it on ones gives the sum of the weights. Where those are fractions, this many terms make up 1."""
    declared, rank = entry.properties, len(entry.produces[0].shape) - 2
    if declared.interpolates:
        return int((2 * declared.margin) ** rank)
    if declared.averages:
        return int(math.prod(entry.named.get("kernel_size") or [2] * max(rank, 2)))
    return 1
