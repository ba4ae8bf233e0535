"""Real and complex numbers against their reference, under the error budget."""

import math
from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.text import numbers
from difftest.core.verdict import Accuracy
from difftest.oracles.budget import distances
from difftest.oracles.budget.comparison import UNDEFINED, VAGUE, Assessment, Comparison, typical
from difftest.semantics.bounds import LAST_STAGE, Spread, by_part
from difftest.semantics.reference.replay import rounded, same, widen

# Every computed element may be off by this many times the dtype's epsilon, relative to its size. Vendors'
# float32 and float64 functions are documented to within a few ulps; narrower results are rounded from those.
LAST_PLACES = {8: 4.0, 4: 4.0, 2: 1.0, 1: 0.5}
# The budget is this many times the spread that the replays showed, since they are only a sample.
GAIN = 2.0
# Where eager itself is over budget, the budget grows to twice eager's error, but by no more than this factor.
EAGER_CAP = 8.0
# Formulas for one gradient cancel in different places, so each element may also be off by this many
# roundings of the largest gradient, or of the largest upstream gradient.
GRADIENT_ROUNDINGS = 8.0
# A gradient elsewhere in the tensor counts for at most this many times those in the element's own slices, so that one
# huge sample does not excuse the others.
GRADIENT_CONTRAST = 16.0
# A right element that is within this share of its size is no gross error, however wide its budget.
_NEAR = 1 / 16
# A slice of eager's result with this many elements is not accurate throughout by luck.
_BEYOND_LUCK = 8
# An element over its budget by less than this factor, by its size in bytes, is neither passed nor accused. The
# budget is an estimate, and nobody mends a kernel for an error that is twice what rounding explains.
DOUBT = {4: 4.0, 2: 1.5, 1: 1.0}
# In a program, a result that rounding alone moves by this many times its size is beyond what a few replays bound.
CHAOS = 2.0
_OPEN_FROM = 2  # the stage from which it is worth looking for undefined elements


class Floats(Comparison):
    """Sorts the elements into right, excused, doubtful and wrong, with no more replays than that takes."""

    def assess(self) -> Assessment:
        dtype = self._begin()
        self.error = error = (self.actual - self.expected).abs()
        used = float((error / self.allowance).max())
        plain = self.left_out is None and not self.is_derivative
        if used <= 1 and plain and not (self.check.explain or self.check.tolerances.strict):
            return Assessment("pass", used=used)
        self.held = rounded(self.expected, dtype)  # the reference as the dtype would hold it
        close = (error <= self.allowance) | same(self.actual, self.held)
        right, excused, budget = close, torch.zeros_like(close), self.allowance
        # With finite values only, a result past the range is excused. In float8, it may saturate or not.
        if self.terms.finite or (dtype in dtypes.FLOAT8 and not self.reference.exact):
            excused |= ~(self.expected.abs() <= self.limits.max)
        if self.check.traits.is_eager and dtype is torch.float16:
            overflowed = ~close & self.expected.isfinite() & ~self.actual.isfinite()
            if overflowed.any():
                excused |= overflowed & by_part(self.reference.beyond_float16[self.view], self.view)
        for stage in range(1, LAST_STAGE + 1):
            if (right | excused).all():
                break
            if self._only_as_bad_as_eager(right):
                excused |= ~right
                break
            right, budget = self._within(self.actual, self.spread(stage))
            right |= close
            if stage == _OPEN_FROM and not right.all():
                excused |= self.unspecified()
                if not self.check.traits.is_eager:
                    excused |= self.reference.unsteady[self.view]
        beyond = torch.zeros_like(close)
        if not (right | excused).all() and not self.check.traits.is_eager:
            right, budget, beyond = self._with_eagers_error(right, budget, excused)
        ratio = (error / budget).nan_to_num(0.0, 0.0).where(right, 0.0)
        accuracy = self._accuracy(budget, excused) if self.check.explain else None
        doubtful = ~right & (error <= budget * DOUBT[min(dtype.itemsize, 4)])
        if self.check.chained:
            moved = (budget - self.allowance) / self.expected.abs()
            doubtful |= ~right & error.isfinite() & (moved > CHAOS)
            if not (right | excused).all():
                # Beside a pole, which eager's own rounding has reached, no size is too large.
                doubtful |= ~right & (moved > 1) & (self.eager() == self.actual.sign() * math.inf)
                # Replays that fall on both sides of a function's domain do not bound it at the edge.
                doubtful |= ~right & self.expected.isnan() & self.spread(LAST_STAGE).high.isfinite()
        wrong = ~(right | excused | beyond | doubtful)
        if wrong.any():
            return self._failure(wrong, budget, excused | beyond | (right & ~(error <= budget) & ~close))
        if "zeros" in self.check.tolerances.strict and (failure := self._signed_zeros()):
            return failure
        unjudged = ~self._judged(right, budget)
        if (beyond & ~right & ~excused).any():
            found = self.conclude(unjudged, "it is far from the reference, but so is eager", suspect=True)
        elif (doubtful & ~excused).any():
            found = self.conclude(unjudged, "it is over its budget, but too little to accuse it", suspect=True)
        else:
            mostly_excused = (unjudged & excused).sum() >= (unjudged & ~excused).sum()
            found = self.conclude(unjudged, UNDEFINED if mostly_excused else VAGUE)
        return replace(found, accuracy=accuracy, used=min(float(ratio.max()), 1.0))

    def _begin(self) -> torch.dtype:
        self.dtype = self.view.dtype.to_real()
        self.limits = dtypes.limits(self.dtype)
        self.allowance = self._allowance(self.expected)
        return self.dtype

    def furthest(self) -> torch.Tensor:
        """How far off each element may be without being accused. It is infinite for one that is excused."""
        doubt = DOUBT[min(self._begin().itemsize, 4)]
        spread = self.spread(LAST_STAGE)
        _, budget = self._within(self.actual, spread)
        # Where rounding alone makes the formula overflow, it is not to blame for that.
        overflows = (spread.nan | spread.plus | spread.minus) & self.expected.isfinite()
        overflows |= self.expected.abs().nan_to_num(0.0, 0.0) + budget > self.limits.max
        return (budget * doubt).nan_to_num(0.0).masked_fill(self.reference.open[self.view] | overflows, math.inf)

    def _judged(self, right: torch.Tensor, budget: torch.Tensor) -> torch.Tensor:
        """The elements that are near the reference, or within a budget that a gross error would leave."""
        found = (self.error <= self._last_places(self.expected)) | same(self.actual, self.held)
        if found.all():
            return found
        # A number that is within its allowance needed no replay, whatever its neighbours needed.
        needed = torch.where(self.error <= self.allowance, self.allowance, budget)
        size = typical(self.expected)
        return found | (right & ~self.actual.isnan() & ((needed < size / 2) | (self.error < size * _NEAR)))

    def _only_as_bad_as_eager(self, right: torch.Tensor) -> bool:
        """Whether most elements are right and the rest could never be accused, so that more replays are wasted."""
        if self.check.traits.is_eager or self.check.explain or 2 * int(right.sum()) < right.numel():
            return False
        eager = self.eager()
        no_worse = same(self.actual, eager) | (self.error <= (eager - self.expected).abs().nan_to_num(0.0, 0.0))
        return bool((right | no_worse).all())

    def _allowance(self, centre: torch.Tensor) -> torch.Tensor:
        """The part of the budget that needs no replay. Never zero, and tiny where `centre` is not finite."""
        found = self._last_places(centre)
        if not self.is_derivative or (self.reference.exact and not self.terms.unit):
            return found
        upstreams = (widen(g.cpu()).abs() for g in self.check.baseline.eager.upstream.values() if g.numel())
        upstream = max((float(g.max()) for g in upstreams), default=float(bool(self.check.case.transform)))
        size = centre.abs().nan_to_num(0.0, 0.0)
        largest = (GRADIENT_CONTRAST * largest_nearby(size).clamp(min=upstream)).clamp(max=float(size.max()))
        unit = max(dtypes.unit(self.dtype), self.terms.unit)
        return found + GRADIENT_ROUNDINGS * unit * largest.clamp(min=upstream) * self.terms.slack

    def _last_places(self, centre: torch.Tensor) -> torch.Tensor:
        size = centre.abs().nan_to_num(0.0, 0.0)
        terms, floor = self.terms, dtypes.smallest(self.dtype)
        if self.view.dtype.is_complex and not self.reference.exact:
            size = size.amax(-1, keepdim=True).expand_as(size)
        if terms.no_subnormals:
            floor = self.limits.tiny
        elif self.reference.exact and not terms.unit:
            held = rounded(centre, self.dtype)
            return ((held - centre).abs().nan_to_num(0.0, 0.0) * 1.02 * terms.slack).clamp(min=math.ulp(0.0))
        elif not self.reference.keeps_subnormals:
            floor = max(2 * floor, dtypes.limits(dtypes.accumulator(self.dtype)).tiny)
        share = max(LAST_PLACES[self.dtype.itemsize] * self.limits.eps, 2 * terms.unit)
        return (size * share + floor) * terms.slack

    def _within(self, got: torch.Tensor, spread: Spread) -> tuple[torch.Tensor, torch.Tensor]:
        """Which elements honest rounding explains, and each one's budget."""
        finite = self.expected.isfinite()
        centre = self.expected if finite.all() else self.expected.where(finite, spread.low / 2 + spread.high / 2)
        allowance = self.allowance if finite.all() else self._allowance(centre)
        reach = torch.maximum(spread.high - centre, centre - spread.low).nan_to_num(0.0, neginf=0.0)
        budget = reach * (GAIN * self.terms.slack) + allowance
        right = ((got - centre).abs() <= budget) | (got.isnan() & spread.nan)
        right |= (got == math.inf) & (spread.plus | (centre + budget > self.limits.max))
        right |= (got == -math.inf) & (spread.minus | (centre - budget < -self.limits.max))
        return right, budget

    def _with_eagers_error(
        self, right: torch.Tensor, budget: torch.Tensor, excused: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Adds the elements that are no worse than eager, and says which of those are past the cap."""
        eager = self.eager()
        good, eagers_budget = self._within(eager, self.spread(LAST_STAGE))
        excess = ((eager - self.expected).abs() / eagers_budget).nan_to_num(0.0, 0.0)
        # Whether one element of eager happens to be accurate is luck, so the worst element near it counts instead.
        worst = 2 * largest_nearby(excess.masked_fill(good | excused | self.reference.exact, 0), _BEYOND_LUCK)
        grown = budget * worst.clamp(1.0, EAGER_CAP)
        no_worse = same(self.actual, eager) | (self.error <= budget * worst.clamp(max=1e6))
        return right | (self.error <= grown), grown, no_worse

    def _failure(
        self, wrong: torch.Tensor, budget: torch.Tensor, free: torch.Tensor, stage: int = LAST_STAGE
    ) -> Assessment:
        free = free if self.left_out is None else free | self.left_out
        odd = wrong & ~(self.actual.isfinite() & self.held.isfinite())
        ratio = (self.error / budget).nan_to_num(1e300, 1e300).where(wrong | self.error.isfinite(), 0.0)
        message, evidence = self.failure(wrong, ratio)
        at = evidence.element
        spread = self.spread(stage)
        widest = float(budget.max())
        settled = not free.any() and not ((spread.nan | spread.plus | spread.minus) & self.held.isfinite()).any()
        whole = widest if settled and not float(self.error[at]) <= 2 * widest else None
        accuracy = self._accuracy(budget, free)
        if not odd[at] and not self.reference.exact:
            message += f"; off by {numbers.error(float(self.error[at]), evidence.expected)}"
            if not self.check.traits.is_eager:
                message += f", eager by {float((self.eager() - self.expected).abs()[at]):.2g}"
            message += f", rounding explains {float(budget[at]):.2g}"
        found = replace(evidence, tolerance=float(budget[at]), whole=whole)
        return Assessment("fail", message, bool(odd[at]), found, accuracy)

    def _signed_zeros(self) -> Assessment | None:
        eager = self.eager()
        wrong = (self.actual == 0) & (eager == 0) & (self.actual.signbit() != eager.signbit())
        if not wrong.any():
            return None
        self.expected = eager
        message, evidence = self.failure(wrong, wrong.double() * 2, question="signs")
        return Assessment("fail", message, evidence=evidence)

    def _ulp(self) -> torch.Tensor:
        size = self.expected.abs().nan_to_num(0.0, 0.0).clamp(min=self.limits.tiny)
        return torch.exp2(size.log2().floor()) * self.limits.eps

    def _accuracy(self, budget: torch.Tensor, excused: torch.Tensor) -> Accuracy:
        # Errors are in ulps of a typical element. Otherwise an element that cancelled to nearly zero would swamp them.
        finite = self.expected.abs().nan_to_num(0.0, 0.0)
        ulp = self._ulp().clamp(min=float(finite.median()) * self.limits.eps / 2)

        def worst(tensor: torch.Tensor) -> float:
            agrees = excused | same(tensor, self.held) & ~tensor.isfinite()
            ulps = ((tensor - self.expected).abs() / ulp).masked_fill(agrees, 0)
            return float(ulps.nan_to_num(math.inf, math.inf).max())

        widest = float((budget / ulp).masked_fill(~self.expected.isfinite(), 0).max())
        # The budget is rounded so that an exact operator's reads 0.
        found = Accuracy(self.check.label(self.subject), worst(self.actual), worst(self.eager()), round(widest, 6))
        if not self.check.explain:
            return found
        sides = (self.expected.where(excused, side) if excused.any() else side for side in (self.actual, self.eager()))
        backend, eager = (distances.between(side, self.expected) for side in sides)
        return replace(found, backend=backend, eager=eager)


def largest_nearby(sizes: torch.Tensor, fewest: int = 1) -> torch.Tensor:
    """For each element, the least of the maxima of the slices that hold it: its sample, its channel, and so on.

    Slices of fewer than `fewest` elements do not count.
    """
    found = sizes.max()
    for dim, length in enumerate(sizes.shape):
        if sizes.numel() >= fewest * length:
            others = [other for other in range(sizes.dim()) if other != dim]
            found = torch.minimum(found, sizes.amax(others, keepdim=True) if others else sizes)
    return found
