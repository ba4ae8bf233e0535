"""The outputs and gradients of a deep model, each replay of which costs as much as the model does several times over.

Such a tensor has too many elements for a few replays to bound each one, and needs none to: rounding has been mixed
through every layer, so an element's neighbours show its budget as well as further replays of the element would.
"""

import math
from dataclasses import replace

import torch

from difftest.oracles.base import Check
from difftest.oracles.budget.comparison import UNDEFINED, VAGUE, Assessment, typical
from difftest.oracles.budget.floats import CHAOS, DOUBT, GAIN, Floats, largest_nearby
from difftest.semantics.reference.replay import rounded

# A model is deep from this many calls on, if they read this many elements between them.
_CALLS, _ELEMENTS = 48, 1 << 21
# Honest implementations are about as far from float64 as each other.
_AS_EAGER = 8.0
# Eager vouches for an error only while that is under this share of a typical element.
_SMALL = 0.01
_NEIGHBOURS = 64  # the fewest elements whose largest error stands for that of each


def applies(check: Check) -> bool:
    entries = check.baseline.tape.entries
    if not (check.case.own and check.explain and len(entries) >= _CALLS):
        return False
    return sum(view.shape.numel() for entry in entries for view in entry.reads) >= _ELEMENTS


class Deep(Floats):
    """Passes what is as accurate as eager with no replay, and judges the rest with one pair."""

    def assess(self) -> Assessment:
        eager = self.eager()
        special = self.check.tolerances.strict or self.view.dtype.is_complex
        if special or self.left_out is not None or not bool((eager - self.expected).isfinite().all()):
            return super().assess()
        self.held = rounded(self.expected, self._begin())
        self.error = error = (self.actual - self.expected).abs().nan_to_num(math.inf, math.inf)
        eagers, size = largest_nearby((eager - self.expected).abs(), _NEIGHBOURS), typical(self.expected)
        if self.check.traits.is_eager:  # its own error then excuses nothing
            eagers = torch.zeros_like(eagers)
        budget = _AS_EAGER * self.terms.slack * eagers + self.allowance
        if bool((error <= budget).all()):
            vague = _AS_EAGER * eagers >= _SMALL * size
            # Some gradients are nothing but rounding, as that of a bias before a norm is, and no replay would tell.
            if self.subject.kind == "gradient" or 2 * int(vague.sum()) < vague.numel():
                unjudged = ~self._judged(torch.ones_like(vague), budget) if vague.any() else vague
                return self._concluded(self.conclude(unjudged, VAGUE), budget)
        spread = self.spread(1)
        if bool((spread.nan | spread.plus | spread.minus).any()):
            return super().assess()
        reach = torch.maximum(spread.high - self.expected, self.expected - spread.low)
        budget = torch.maximum(GAIN * self.terms.slack * largest_nearby(reach, _NEIGHBOURS) + self.allowance, budget)
        right = error <= budget
        excused = torch.zeros_like(right)
        if not right.all() and self.reference.may_be_open:
            excused = self.unspecified()
        # One pair of replays leaves out the ways of rounding that all lean one way, so it is doubted twice as far.
        near = error <= 2 * DOUBT[min(self.dtype.itemsize, 4)] * budget
        wrong = ~(near | excused | (error.isfinite() & (budget > CHAOS * size)))
        if wrong.any():
            return self._failure(~(right | excused), budget, excused, stage=1)
        unjudged = ~self._judged(right, budget)
        if (right | excused).all():
            return self._concluded(self.conclude(unjudged, UNDEFINED if excused.any() else VAGUE), budget)
        why = "it is over its budget, but too little to accuse it"
        return self._concluded(self.conclude(unjudged, why, suspect=True), budget)

    def _concluded(self, found: Assessment, budget: torch.Tensor) -> Assessment:
        accuracy = self._accuracy(budget, torch.zeros_like(budget, dtype=torch.bool))
        return replace(found, accuracy=accuracy, used=min(float((self.error / budget).max()), 1.0))
