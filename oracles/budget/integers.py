"""Integers and bools against their reference."""

import torch

from difftest.core import dtypes
from difftest.core.verdict import Evidence
from difftest.oracles.budget.comparison import PASS, Assessment, Comparison, same
from difftest.semantics import cancellation, ties
from difftest.semantics.reference import LAST_STAGE


class Integers(Comparison):
    """Exact, unless the integers come from rounded floats or point at one of several equal values."""

    def widened(self, tensor: torch.Tensor) -> torch.Tensor:
        # A bool's byte may hold anything, where a kernel left it unwritten.
        return tensor.view(torch.uint8).long() if tensor.dtype is torch.bool else tensor.long()

    def assess(self) -> Assessment:
        self.expected = self.expected.long()
        right = self.actual == self.expected
        if right.all():
            return PASS
        pointer = ties.pointer(self.reference.tape, self.view) if self.view.dtype is torch.int64 else None
        tape = self.reference.tape
        rounds = any(map(dtypes.inexact, tape.dtypes)) or any(cancellation.resamples(e.stem) for e in tape.entries)
        for stage in range(LAST_STAGE + 1 if rounds else 1):
            spread = self.spread(stage)
            right = (
                self._points_right(pointer, stage)
                if pointer
                else (self.actual >= spread.low) & (self.actual <= spread.high)
            )
            if right.all():
                return PASS
        open_ = self.reference.open[self.view]
        if pointer:
            open_ = open_ | self.reference.open[pointer.source].any()
        elif self.check.chained:
            # An integer that rounding could have changed may wrap or jump in a later call, past both ends seen.
            open_ = open_ | (spread.low != spread.high)
        wrong = ~right & ~open_
        if not wrong.any():
            return self.undecided("PyTorch does not define it") if open_.all() else PASS
        if not self.check.traits.is_eager and not (wrong := wrong & (self.actual != self.eager())).any():
            return self.undecided("it agrees with eager, and eager does not with the reference")
        plain = not (open_.any() or pointer) and bool((spread.low == spread.high).all())
        message, evidence = self.failure(wrong, wrong.double() * 2, whole=0.0 if plain else None)
        if pointer:
            message += ", and not because of a tie"
        return Assessment("fail", message, evidence=Evidence(**evidence))

    def _points_right(self, pointer: ties.Pointer, stage: int) -> torch.Tensor:
        spread = self.reference.spread(pointer.source, stage, self.terms.unit)
        values = self.reference.values[pointer.source]
        expected = self.expected
        if (dim := ties.unordered(self.reference.tape, self.view)) is not None:
            # Pair the k-th largest of ours with the k-th largest of theirs, wherever each stands.
            ranks = pointer.follow(values, self.actual)[0].argsort(dim).argsort(dim)
            expected = expected.gather(dim, pointer.follow(values, expected)[0].argsort(dim)).gather(dim, ranks)
        (chosen, possible), (right, _) = pointer.follow(values, self.actual), pointer.follow(values, expected)
        low, high = (
            [pointer.follow(end, index)[0] for index in (self.actual, expected)] for end in (spread.low, spread.high)
        )
        near = (low[0] <= high[1]) & (low[1] <= high[0])
        if values.is_floating_point():
            for overflows in (spread.plus, spread.minus):
                near |= pointer.follow(overflows, self.actual)[0] & pointer.follow(overflows, expected)[0]
            # A NaN that rounding may bring about would win.
            near |= pointer.follow(spread.nan & ~values.isnan(), self.actual)[0]
        return (possible & (near | same(chosen, right))) | (possible.all() & (self.actual == expected))
