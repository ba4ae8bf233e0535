"""Real and complex numbers against their reference, under the error budget."""

import math

import torch

from difftest.core import dtypes
from difftest.core.verdict import Accuracy, Evidence
from difftest.oracles.budget.comparison import Assessment, Comparison, same
from difftest.semantics import families
from difftest.semantics.families import Family
from difftest.semantics.reference import LAST_STAGE, Spread
from difftest.semantics.replay import rounded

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
# An element over its budget by less than this factor, by its size in bytes, is neither passed nor accused. The
# budget is an estimate, and nobody mends a kernel for an error that is twice what rounding explains.
DOUBT = {4: 4.0, 2: 1.5, 1: 1.0}
# In a program, a result that rounding alone moves by this many times its size is beyond what a few replays bound.
CHAOS = 2.0
_OPEN_FROM = 2  # the stage from which it is worth looking for undefined elements


class Floats(Comparison):
    def assess(self) -> Assessment:
        dtype = self.view.dtype.to_real()
        self.limits = dtypes.limits(dtype)
        self.allowance = self._allowance(self.expected, dtype)
        error = (self.actual - self.expected).abs()
        used = float((error / self.allowance).max())
        if used <= 1 and not (self.check.explain or self.check.leeway.strict):
            return Assessment("pass", used=used)
        close = (error <= self.allowance) | same(self.actual, rounded(self.expected, dtype))
        right, excused, budget = close, torch.zeros_like(close), self.allowance
        # Nothing is asked of it once the answer leaves the range. In float8, saturating and not are both in use.
        if self.terms.finite or (dtype in dtypes.FLOAT8 and not self.reference.exact):
            excused |= ~(self.expected.abs() <= self.limits.max)
        if self.check.traits.is_eager and dtype is torch.float16 and self._may_overflow():
            excused |= self.expected.isfinite() & ~self.actual.isfinite()
        for stage in range(1, LAST_STAGE + 1):
            if (right | excused).all():
                break
            if self._only_as_bad_as_eager(right, error):
                excused |= ~right
                break
            right, budget = self._within(self.actual, self.spread(stage), dtype)
            right |= close
            if stage == _OPEN_FROM and not right.all():
                excused |= self.reference.open[self.view]
                if not self.check.traits.is_eager:
                    excused |= self.reference.unsteady[self.view]
        beyond = torch.zeros_like(close)
        if not (right | excused).all() and not self.check.traits.is_eager:
            right, budget, beyond = self._with_eagers_error(right, budget, excused, dtype)
        ratio = (error / budget).nan_to_num(0.0, 0.0) * right
        accuracy = self._accuracy(budget, excused, dtype) if self.check.explain else None
        doubtful = ~right & (error <= budget * DOUBT[min(dtype.itemsize, 4)])
        if self.check.chained:
            doubtful |= ~right & error.isfinite() & (budget - self.allowance > CHAOS * self.expected.abs())
            # Replays that fall on both sides of a function's domain do not bound it at the edge.
            if not (right | excused).all():
                doubtful |= ~right & self.expected.isnan() & self.spread(LAST_STAGE).high.isfinite()
        wrong = ~(right | excused | beyond | doubtful)
        if wrong.any():
            return self._failure(wrong, error, budget, excused | beyond | (right & ~(error <= budget) & ~close), dtype)
        if "zeros" in self.check.leeway.strict and (failure := self._signed_zeros()):
            return failure
        if (beyond & ~right & ~excused).any():
            status, why = "undecided", "it is far from the reference, but so is eager"
        elif (doubtful & ~excused).any():
            status, why = "undecided", "it is over its budget, but too little to accuse it"
        elif (close | (right & (budget < self.expected.abs().nan_to_num(0.0, 0.0).max() / 2) & ~excused)).any():
            status, why = "pass", ""
        elif excused.all():
            status, why = "undecided", "PyTorch does not define it, or an honest order could overflow"
        else:
            status, why = "undecided", "rounding alone could change it by half"
        message = f"{self.check.label(self.subject)}: {why}" if why else ""
        return Assessment(status, message, accuracy=accuracy, used=min(float(ratio.max()), 1.0))

    def _may_overflow(self) -> bool:
        """PyTorch's note on numerical accuracy lets eager's intermediates leave the range of their dtype."""
        if any(entry.stem in families.PRODUCTS for entry in self.reference.tape.entries):
            return True
        floats = (value.abs().nan_to_num(0.0, 0.0) for value in self.check.values if value.dtype is torch.float16)
        sums = any(entry.family is Family.SUMMING for entry in self.reference.tape.entries)
        return sums and any(bool((value > self.limits.max**0.5 / 4).any()) for value in floats)

    def _only_as_bad_as_eager(self, right: torch.Tensor, error: torch.Tensor) -> bool:
        """Whether most elements are right and the rest could never be accused, so that more replays are wasted."""
        if self.check.traits.is_eager or self.check.explain or 2 * int(right.sum()) < right.numel():
            return False
        eager = self.eager()
        return bool(
            (right | same(self.actual, eager) | (error <= (eager - self.expected).abs().nan_to_num(0.0, 0.0))).all()
        )

    def _allowance(self, centre: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """The part of the budget that needs no replay. Never zero, and tiny where `centre` is not finite."""
        size = centre.abs().nan_to_num(0.0, 0.0)
        terms, floor = self.terms, dtypes.smallest(dtype)
        if self.view.dtype.is_complex and not self.reference.exact:
            size = size.amax(-1, keepdim=True).expand_as(size)
        if terms.no_subnormals:
            floor = self.limits.tiny
        elif self.reference.exact and not terms.unit:
            held = rounded(centre, dtype)
            return ((held - centre).abs().nan_to_num(0.0, 0.0) * 1.02 * terms.slack).clamp(min=math.ulp(0.0))
        elif not self.reference.keeps_subnormals:
            floor = max(2 * floor, dtypes.limits(dtypes.accumulator(dtype)).tiny)
        share = max(LAST_PLACES[dtype.itemsize] * self.limits.eps, 2 * terms.unit)
        if self.subject.kind == "gradient":
            largest = max(
                (float(g.abs().max()) for g in self.check.baseline.eager.upstream.values() if g.numel()),
                default=0.0,
            )
            floor += GRADIENT_ROUNDINGS * max(dtypes.unit(dtype), terms.unit) * max(float(size.max()), largest)
        return (size * share + floor) * terms.slack

    def _within(self, got: torch.Tensor, spread: Spread, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
        """Which elements honest rounding explains, and each one's budget."""
        finite = self.expected.isfinite()
        centre = self.expected if finite.all() else self.expected.where(finite, spread.low / 2 + spread.high / 2)
        allowance = self.allowance if finite.all() else self._allowance(centre, dtype)
        reach = torch.maximum(spread.high - centre, centre - spread.low).nan_to_num(0.0, neginf=0.0)
        budget = reach * (GAIN * self.terms.slack) + allowance
        right = ((got - centre).abs() <= budget) | (got.isnan() & spread.nan)
        right |= (got == math.inf) & (spread.plus | (centre + budget > self.limits.max))
        right |= (got == -math.inf) & (spread.minus | (centre - budget < -self.limits.max))
        return right, budget

    def _with_eagers_error(
        self, right: torch.Tensor, budget: torch.Tensor, excused: torch.Tensor, dtype: torch.dtype
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Adds the elements that are no worse than eager, and says which of those are past the cap."""
        eager = self.eager()
        good, eagers_budget = self._within(eager, self.spread(LAST_STAGE), dtype)
        excess = ((eager - self.expected).abs() / eagers_budget).nan_to_num(0.0, 0.0)
        # Whether one element of eager happens to be accurate is luck, so its worst one speaks for all.
        worst = 0.0 if self.reference.exact else 2 * float(excess.masked_fill(good | excused, 0).max())
        error = (self.actual - self.expected).abs()
        grown = budget * min(max(worst, 1.0), EAGER_CAP)
        return (
            right | (error <= grown),
            grown,
            same(self.actual, eager) | (error <= budget * min(worst, 1e6)),
        )

    def _failure(
        self,
        wrong: torch.Tensor,
        error: torch.Tensor,
        budget: torch.Tensor,
        free: torch.Tensor,
        dtype: torch.dtype,
    ) -> Assessment:
        held = rounded(self.expected, dtype)
        odd = wrong & ~(self.actual.isfinite() & held.isfinite())
        ratio = (error / budget).nan_to_num(1e300, 1e300).where(wrong | error.isfinite(), 0.0)
        message, evidence = self.failure(wrong, ratio)
        at = evidence["element"]
        spread = self.spread(LAST_STAGE)
        widest = float(budget.max())
        settled = not free.any() and not ((spread.nan | spread.plus | spread.minus) & held.isfinite()).any()
        whole = widest if settled and not float(error[at]) <= 2 * widest else None
        accuracy = self._accuracy(budget, free, dtype)
        if not odd[at] and not self.reference.exact:
            ulp = self._ulp(dtype)[at]
            eagers = (self.eager() - self.expected).abs()[at] / ulp
            message += f"; off by {_count(error[at] / ulp)} ulps, eager by {_count(eagers)}"
            message += f", budget {_count(budget[at] / ulp)}"
        found = Evidence(**evidence, tolerance=float(budget[at]), whole=whole)
        return Assessment("fail", message, bool(odd[at]), found, accuracy)

    def _signed_zeros(self) -> Assessment | None:
        eager = self.eager()
        wrong = (self.actual == 0) & (eager == 0) & (self.actual.signbit() != eager.signbit())
        if not wrong.any():
            return None
        self.expected = eager
        message, evidence = self.failure(wrong, wrong.double() * 2, question="signs")
        return Assessment("fail", message, evidence=Evidence(**evidence))

    def _ulp(self, dtype: torch.dtype) -> torch.Tensor:
        size = self.expected.abs().nan_to_num(0.0, 0.0).clamp(min=self.limits.tiny)
        return torch.exp2(size.log2().floor()) * self.limits.eps

    def _accuracy(self, budget: torch.Tensor, excused: torch.Tensor, dtype: torch.dtype) -> Accuracy:
        # In ulps of a typical element, or one that cancelled to nearly zero would swamp the figure.
        finite = self.expected.abs().nan_to_num(0.0, 0.0)
        ulp = self._ulp(dtype).clamp(min=float(finite.median()) * self.limits.eps / 2)

        def worst(tensor: torch.Tensor) -> float:
            agrees = excused | same(tensor, rounded(self.expected, dtype)) & ~tensor.isfinite()
            return float(
                ((tensor - self.expected).abs() / ulp).masked_fill(agrees, 0).nan_to_num(math.inf, math.inf).max()
            )

        label = self.check.label(self.subject)
        return Accuracy(
            label,
            worst(self.actual),
            worst(self.eager()),
            round(float((budget / ulp).masked_fill(~self.expected.isfinite(), 0).max()), 6),  # an exact one reads 0
        )


def _count(ulps: torch.Tensor) -> str:
    return f"{float(ulps):,.0f}" if 10 <= ulps < 1e6 else f"{float(ulps):.2g}"
