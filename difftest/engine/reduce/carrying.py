"""Carries a failure's values over to a smaller case."""

import math

import torch

from difftest.core import dtypes
from difftest.core.case import Case, Input, InputRef, Values
from difftest.core.runtime import tensors
from difftest.engine.execution.trials import Failure
from difftest.semantics import operators
from difftest.strategies.program import wiring


def widened(value: torch.Tensor) -> torch.Tensor:
    return value.to(dtypes.wide(value.dtype))


def carry_over(failure: Failure, case: Case, last: bool = False) -> Values:
    """For each input, the part of the old values around the element that was wrong, or with that element `last`."""
    old = {item.name: value for item, value in zip(failure.case.inputs, failure.sample.values, strict=True)}
    # A call of a program that has lost its feeder gets what that gave it.
    calling = (node for node in failure.drawn.answers[0].get("wiring", ()) if not node.by_caller)
    for node, part in zip(calling, failure.parts, strict=False):
        for operand, leaf in operators.operands(part.case.calls[0]):
            assert isinstance(leaf, InputRef)
            old.setdefault(wiring.input_name(node.number, operand), part.sample.values[leaf.index])
    return tuple(_fit(old.get(item.name), item, failure.verdict.evidence.element, last) for item in case.inputs)


def _fit(value: torch.Tensor | None, item: Input, wrong: tuple[int, ...], last: bool) -> torch.Tensor:
    if item.blank:
        return torch.full(item.sizes, tensors.poison(item.dtype), dtype=item.dtype)
    if value is None or not value.numel() or not item.elements:
        return ramp(item.sizes, item.dtype)
    if value.shape == item.sizes and value.dtype is item.dtype and item.bounds is None:
        return value
    value = widened(value).real if not item.dtype.is_complex else widened(value)
    around = [0] * value.dim()
    for dim, index in zip(reversed(range(value.dim())), reversed(wrong), strict=False):
        around[dim] = min(index, value.shape[dim] - 1)
    # A reduction's output says nothing of where the NaN was.
    if len(wrong) != value.dim() and not value.isfinite().all():
        around = (~value.isfinite()).nonzero()[0].tolist()
    if value.dim() == len(item.sizes):
        for dim, size in enumerate(item.sizes):
            before = size - 1 if last else size // 2
            start = max(min(around[dim] - before, value.shape[dim] - size), 0)
            value = value.index_select(dim, (torch.arange(size) + start) % value.shape[dim])
    else:
        middle = sum(index * stride for index, stride in zip(around, value.contiguous().stride(), strict=True))
        start = max(min(middle - item.elements // 2, value.numel() - item.elements), 0)
        value = value.flatten()[(torch.arange(item.elements) + start) % value.numel()].view(item.sizes)
    if item.bounds is not None:
        value = value.clamp(*item.bounds)
    elif value.is_floating_point() and not dtypes.inexact(item.dtype):
        value = value.nan_to_num(1.0, 2.0, -2.0).clamp(-100, 100).round().long()
    return value.to(item.dtype).contiguous()


def ramp(sizes: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.arange(1, math.prod(sizes) + 1).view(sizes).to(dtype)
