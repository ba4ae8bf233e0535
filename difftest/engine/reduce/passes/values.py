"""The pass that simplifies a failure's values. All its candidates run on one build."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.finding import Sample
from difftest.core.runtime import tensors, watch
from difftest.engine.reduce.carrying import ramp, widened
from difftest.engine.reduce.reducer import Reducer

_MOST_CANDIDATES = 150


def simplest(reducer: Reducer) -> None:
    """Simplifies each input in turn, and then the upstream gradient."""
    search = _Search(reducer)
    for index, item in enumerate(reducer.best.case.inputs):
        if item.elements and not item.blank:
            search.simplify(index)
    if reducer.best.verdict.kind == "gradient" and not search.late:
        any(_take(reducer, replace(reducer.best.sample, seed=seed)) for seed in watch.PLAIN_SEEDS)


class _Search:
    """Tries other values for one input at a time, until it runs out of time or candidates."""

    def __init__(self, reducer: Reducer) -> None:
        self._reducer, self._left, self.late = reducer, _MOST_CANDIDATES, False

    def simplify(self, index: int) -> None:
        item = self._reducer.best.case.inputs[index]
        plain = [torch.ones(item.sizes), self._value(index).flatten()[:1].expand(item.elements).view(item.sizes)]
        if item.dtype is not torch.bool and item.dtype not in dtypes.FLOAT8:
            # A ramp shows the reader which element went where, and needs one line however long it is.
            plain.insert(0, ramp(item.sizes, item.dtype))
        # Each other value of a module's weight costs a build, so it gets only the bold tries.
        costly = index in self._reducer.best.case.context.constants
        if not any(self._try(index, value.contiguous()) for value in plain) and not costly:
            self._fill_with_ones(index)
        for short in _shortened(widened(self._value(index))):
            if tensors.same_bits(short.to(item.dtype), self._value(index)) or self._try(index, short):
                break

    def _fill_with_ones(self, index: int) -> None:
        for start, stop in _spans(self._value(index).numel()):
            if self.late or not self._left:
                return
            flat = widened(self._value(index)).flatten().clone()
            if (flat[start:stop] != 1).any():
                flat[start:stop] = 1
                self._try(index, flat.view(self._value(index).shape))

    def _value(self, index: int) -> torch.Tensor:
        return self._reducer.best.sample.values[index]

    def _try(self, index: int, value: torch.Tensor) -> bool:
        if self.late or not self._left:
            return False
        best = self._reducer.best
        item, values = best.case.inputs[index], list(best.sample.values)
        values[index] = (value.clamp(*item.bounds) if item.bounds else value).to(item.dtype)
        taken = _take(self._reducer, Sample(tuple(values), best.sample.seed, valid=False))
        self._left, self.late = self._left - 1, self._reducer.late
        return taken


def _take(reducer: Reducer, sample: Sample) -> bool:
    for failure in filter(reducer.keeps, reducer.run(sample).failures):
        reducer.chain.append(failure)
        reducer.alike.append(failure)
        return True
    return False


def _spans(count: int) -> Iterator[tuple[int, int]]:
    """Halves, then quarters, down to single elements. Most are all ones by the time they come up."""
    width = count
    while width > 1:
        width = (width + 1) // 2
        yield from ((start, start + width) for start in range(0, count, width))


def _shortened(value: torch.Tensor) -> Iterator[torch.Tensor]:
    """The value rounded less and less: to powers of ten, whole numbers, one digit, two."""
    if not value.is_floating_point():
        return
    scale = 10 ** value.abs().log10().floor()
    usable = scale.isfinite() & (scale > 0)
    yield (value.sign() * scale).where(usable & ((scale > 9) | (scale < 0.09)), value.round())
    for digits in (1, 10, 100):
        yield ((value / scale * digits).round() * scale / digits).where(usable, value)
