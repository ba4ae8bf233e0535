"""Integers and bools against their reference."""

from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.oracles.budget.comparison import VAGUE, Assessment, Comparison, typical
from difftest.semantics.bounds import LAST_STAGE, Spread
from difftest.semantics.reference.replay import same
from difftest.semantics.unspecified import ties

# A range of this width is narrow whatever the values: two steps either way, as for a resampled byte.
_FEW_STEPS = 4


class Integers(Comparison):
    """Demands exact integers, unless they come from rounded floats or point at one of several equal values."""

    def widened(self, tensor: torch.Tensor) -> torch.Tensor:
        # A bool's byte may hold anything, where a kernel left it unwritten.
        return tensor.view(torch.uint8).long() if tensor.dtype is torch.bool else tensor.long()

    def assess(self) -> Assessment:
        self.expected = self.expected.long()
        differs = self.actual != self.expected
        if not differs.any():
            return self.conclude(differs)
        tape = self.reference.tape
        pointer = ties.pointer(tape, self.view) if self.view.dtype is torch.int64 else None
        resamples = any(entry.properties.interpolates or entry.properties.nearest for entry in tape.entries)
        rounds = resamples or any(map(dtypes.inexact, tape.dtypes))
        for stage in range(LAST_STAGE + 1 if rounds else 1):
            spread = self.spread(stage)
            if pointer:
                right, vague = self._points_right(pointer, stage), torch.tensor(False)
            else:
                right, vague = (self.actual >= spread.low) & (self.actual <= spread.high), differs & self._vague(spread)
            if right.all():
                return self.conclude(vague, VAGUE)
        open_ = self.reference.open[self.view]
        if pointer:
            unknown = self.reference.open[pointer.source] | self.reference.random.get(pointer.source, False)
            open_ = open_ | pointer.reached(unknown).reshape(open_.shape)
        elif self.check.chained:
            # An integer that rounding could have changed may wrap or jump in a later call, past both ends seen.
            open_ = open_ | (spread.low != spread.high)
        wrong, unjudged = ~right & ~open_, ~right | vague
        if not wrong.any():
            return self.conclude(unjudged)
        if not self.check.traits.is_eager and not (wrong := wrong & (self.actual != self.eager())).any():
            return self.conclude(unjudged, "it agrees with eager, and eager does not with the reference", suspect=True)
        settled = self.left_out is None and not (open_.any() or pointer) and bool((spread.low == spread.high).all())
        message, evidence = self.failure(wrong, wrong.double() * 2)
        if pointer:
            message += ", and not because of a tie"
        return Assessment("fail", message, evidence=replace(evidence, whole=0.0 if settled else None))

    def _vague(self, spread: Spread) -> torch.Tensor:
        """The elements whose range is so wide that lying in it shows nothing."""
        width = spread.high.double() - spread.low.double()
        if self.view.dtype is torch.bool:
            return width > 0
        return width > (typical(self.expected) / 2).clamp(min=_FEW_STEPS)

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
