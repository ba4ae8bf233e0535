"""Simpler values for a failure, and its values carried over to a smaller case."""

import math
from collections.abc import Generator, Iterator

import torch

from difftest.core import dtypes, tensors
from difftest.core.case import Case, Input, InputRef, Values
from difftest.engine.trials import Failure
from difftest.semantics import operators
from difftest.strategies import wiring

# The values as they were run, if a guess still failed.
Accepted = Values | None


def _wide(value: torch.Tensor) -> torch.Tensor:
    return value.to(dtypes.wide(value.dtype))


def carry_over(failure: Failure, case: Case) -> Values:
    """For each input, the part of the old values around the element that was wrong."""
    old = {item.name: value for item, value in zip(failure.case.inputs, failure.sample.values, strict=True)}
    # A call of a program that has lost its feeder gets what that gave it.
    for node, part in zip(failure.drawn.answers[0].get("wiring", ()), failure.parts, strict=False):
        for operand, leaf in operators.operands(part.case.calls[0]):
            assert isinstance(leaf, InputRef)
            old.setdefault(wiring.input_name(node.number, operand), part.sample.values[leaf.index])
    return tuple(_fit(old.get(item.name), item, failure.verdict.evidence.element) for item in case.inputs)


def _fit(value: torch.Tensor | None, item: Input, wrong: tuple[int, ...]) -> torch.Tensor:
    if item.blank:
        return torch.full(item.sizes, tensors.poison(item.dtype), dtype=item.dtype)
    if value is None or not value.numel() or not item.elements:
        return _ramp(item.sizes, item.dtype)
    if value.shape == item.sizes and value.dtype is item.dtype and item.bounds is None:
        return value
    value = _wide(value).real if not item.dtype.is_complex else _wide(value)
    around = [0] * value.dim()
    for dim, index in zip(reversed(range(value.dim())), reversed(wrong), strict=False):
        around[dim] = min(index, value.shape[dim] - 1)
    # A reduction's output says nothing of where the NaN was.
    if len(wrong) != value.dim() and not value.isfinite().all():
        around = (~value.isfinite()).nonzero()[0].tolist()
    if value.dim() == len(item.sizes):
        for dim, size in enumerate(item.sizes):
            start = max(min(around[dim] - size // 2, value.shape[dim] - size), 0)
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


def _ramp(sizes: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.arange(1, math.prod(sizes) + 1).view(sizes).to(dtype)


def guesses(case: Case, values: Values) -> Generator[Values, Accepted, None]:
    """Yields simpler values, and is told of each whether the failure stayed."""
    for index, item in enumerate(case.inputs):
        if item.blank or not item.elements:
            continue

        def instead(value: torch.Tensor, index: int = index, item: Input = item) -> Values:
            value = value.clamp(*item.bounds) if item.bounds else value
            return (*values[:index], value.to(item.dtype), *values[index + 1 :])  # noqa: B023

        # A ramp shows the reader which element went where, and needs one line however long it is.
        ramps = [] if item.dtype is torch.bool or item.dtype in dtypes.FLOAT8 else [_ramp(item.sizes, item.dtype)]
        for plain in (
            *ramps,
            torch.ones(item.sizes),
            values[index].flatten()[:1].expand(item.elements).view(item.sizes),
        ):
            if accepted := (yield instead(plain.contiguous())):
                values = accepted
                break
        else:
            for start, stop in _spans(item.elements):
                flat = _wide(values[index]).flatten().clone()
                if (flat[start:stop] != 1).any():
                    flat[start:stop] = 1
                    values = (yield instead(flat.view(item.sizes))) or values
        for short in _shortened(_wide(values[index])):
            if tensors.same_bits(short.to(item.dtype), values[index]):
                break
            if accepted := (yield instead(short)):
                values = accepted
                break


def _spans(count: int) -> Iterator[tuple[int, int]]:
    """Halves, then quarters, down to single elements. Most are all ones by the time they come up."""
    width = count
    while width > 1:
        width = (width + 1) // 2
        yield from ((start, start + width) for start in range(0, count, width))


def _shortened(value: torch.Tensor) -> Iterator[torch.Tensor]:
    """With fewer and fewer digits lost: powers of ten, whole numbers, one digit, two."""
    if not value.is_floating_point():
        return
    scale = 10 ** value.abs().log10().floor()
    usable = scale.isfinite() & (scale > 0)
    yield (value.sign() * scale).where(usable & ((scale > 9) | (scale < 0.09)), value.round())
    for digits in (1, 10, 100):
        yield ((value / scale * digits).round() * scale / digits).where(usable, value)
