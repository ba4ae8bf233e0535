"""Operators whose usual algorithm rounds something larger than their result, and has no formula that shows it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from difftest.core import dtypes
from difftest.semantics.reference.replay import Replay
from difftest.semantics.reference.tape import Entry, View

# Of a rounding. One may move a large phase by whole periods, and so would all the multiples of a common step.
_SHARES = (2**0.5, -(1.3**0.5), 0.7**0.5, -(0.17**0.5))
_LEAST_CHANGE = 2.0**-51  # that float64 does not round away


def passed_zero(clean: torch.Tensor, moved: torch.Tensor) -> torch.Tensor:
    """An infinity changes sign where its factor passes zero, and there it is NaN."""
    return clean.isinf() & (moved == -clean)


def movement(replay: Replay, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
    """How far one rounding of that larger number moves each element. The list covers the leading results only."""
    dtype, declared = entry.produces[0].dtype, entry.properties
    each_part = 1 + 1j if dtype.is_complex else 1
    if declared.blends:  # a kernel starts at either end, and adds a share of their difference
        start, end, weight = (replay.read(v).abs() if isinstance(v, View) else abs(v) for v in entry.args)
        return [dtypes.unit(dtype) * (start + end) * (1 + weight) * each_part]
    if declared.series and dtype.is_floating_point:
        return [_in_series(replay, entry, results[0], dtypes.unit(dtype))]
    if declared.transform and results[0].numel() and entry.named["dim"]:
        # Every butterfly mixes the whole signal, so a small bin carries the roundings of the largest.
        top = results[0].abs().nan_to_num(0.0, 0.0).amax(entry.named["dim"], keepdim=True)
        return [dtypes.unit(dtype) * top * each_part]
    if declared.log_scan and dtype.is_floating_point and results[0].numel():
        # The largest of the whole row may be taken out first, and added back last.
        top = replay.read(entry.reads[0]).nan_to_num(0.0, 0.0, 0.0).abs().amax(entry.named["dim"], keepdim=True)
        return [dtypes.unit(dtypes.accumulator(dtype)) * (1 + top)]
    if not dtype.is_floating_point or not (declared.interpolates or declared.euclidean):
        return []
    unit = dtypes.unit(dtypes.accumulator(dtype))
    operands = [replay.read(view) for view in entry.reads]
    if not all(tensor.numel() for tensor in (*operands, *results)):
        return []
    if declared.interpolates:
        # A weight is the fraction of a coordinate, so it is off by a rounding of the whole coordinate, and by
        # one of its own where it is kept in 16 bits.
        longest = max(size for tensor in (*operands, *results) for size in tensor.shape[2:])
        largest = [tensor.nan_to_num(0.0, 0.0, 0.0).abs().max() for tensor in operands]
        overlap = (max(operands[0].numel() / results[0].numel(), 1) ** 0.5) if declared.backward else 1
        first = (unit * longest + dtypes.unit(dtype)) * overlap * largest[0]
        if "grid" not in entry.named or len(operands) <= 2:
            return [first]
        # The gradient of a grid is a difference of neighbouring inputs, scaled by the size.
        return [first, first * longest * largest[1]][-len(results) :]
    if entry.named.get("p", 2) != 2 or entry.named.get("compute_mode") == 2:
        return []
    # Euclidean distances may come from |x|^2 + |y|^2 - 2xy, as the documentation says.
    squares = operands[0].square().sum(-1).unsqueeze(-1) + operands[1].square().sum(-1).unsqueeze(-2)
    return [(results[0].square() + (dtypes.unit(dtype) + unit * operands[0].shape[-1]) * squares).sqrt() - results[0]]


def _scaled(factor: float, value: torch.Tensor) -> torch.Tensor:
    return value.double() * factor


def _in_series(replay: Replay, entry: Entry, result: torch.Tensor, unit: float) -> torch.Tensor:
    """How far a special function's series or recurrence moves it, beyond rounding its float operands and result."""
    degree, found = entry.named.get("n"), torch.zeros_like(result)

    def changed(operand: View, change: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        def adjust(value: Any, view: View | None) -> Any:
            return change(value) if view is operand else value

        return replay.call(entry, adjust)[0]

    # An integer is exact, but a phase or a logarithm that is worked out from it is not.
    for operand in (view for view in entry.reads if view is not degree and not dtypes.inexact(view.dtype)):
        moved = [changed(operand, partial(_scaled, 1 + share * max(unit, _LEAST_CHANGE))) for share in _SHARES]
        found += (torch.stack(moved) - result).abs().nan_to_num(0.0, 0.0).amax(0)
    if entry.properties.polynomial:
        # Each step of the recurrence rounds the last two values, and an early error may grow with every later step.
        steps = replay.read(degree).double() if isinstance(degree, View) else entry.named["n"]
        before = changed(degree, lambda value: value - 1).abs() if isinstance(degree, View) else 1
        found += unit * steps**2 / 2 * (result.abs() + before)
    return found
