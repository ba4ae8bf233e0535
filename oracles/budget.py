"""The one place where numbers are compared: a tensor against its reference, under the error budget."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.core import dtypes, tensors
from difftest.core.leeway import Terms
from difftest.core.verdict import Accuracy, Evidence
from difftest.oracles.base import Check
from difftest.semantics import cancellation, ties
from difftest.semantics.baseline import Subject
from difftest.semantics.reference import LAST_STAGE, Spread, real
from difftest.semantics.replay import rounded, widen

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
_OPEN_FROM = 2  # the stage from which it is worth looking for undefined elements
_PROFILE = 64  # how many points of error along the tensor a failure keeps, for the report's picture


@dataclass(frozen=True, slots=True)
class Assessment:
    """`status` is "pass", "fail" or "undecided"."""

    status: str
    message: str = ""
    nonfinite: bool = False
    evidence: Evidence = field(default=Evidence())
    accuracy: Accuracy | None = None
    used: float = 0.0


_PASS = Assessment("pass")


def assess(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    """`actual` has eager's dtype and shape."""
    reference = check.baseline.reference
    view = check.baseline.views.get(subject)
    if view is None:  # a Python number, which is on no tape
        return _number(check, subject, actual)
    if not actual.numel():
        return _PASS
    if reference.spoilt(view):
        return Assessment("undecided", f"{check.label(subject)} depends on random numbers")
    leeway = check.leeway
    if leeway.oracle or (dtypes.inexact(view.dtype) and (leeway.rtol is not None or leeway.atol is not None)):
        return _users_own(check, subject, actual)
    # Most results are the reference correctly rounded, which is far quicker to see than any budget.
    if not (check.explain or leeway.strict) and tensors.same_bits(actual, reference.values[view].to(actual.dtype)):
        return _PASS
    return (_Floats if dtypes.inexact(view.dtype) else _Integers)(check, subject, actual).assess()


class _Comparison:
    def __init__(self, check: Check, subject: Subject, actual: torch.Tensor) -> None:
        self.check, self.subject = check, subject
        self.reference = check.baseline.reference
        self.view = check.baseline.views[subject]
        self.terms = _terms(check, subject)
        self.expected = real(self.reference.values[self.view])
        self.actual = self.prepare(actual)

    def prepare(self, tensor: torch.Tensor) -> torch.Tensor:
        found = self.widened(tensor)
        tape = self.reference.tape
        if (dim := ties.unordered(tape, self.view)) is None or ties.pointer(tape, self.view):
            return found
        return found.sort(dim).values.gather(dim, self.expected.argsort(dim).argsort(dim))

    def widened(self, tensor: torch.Tensor) -> torch.Tensor:
        return real(widen(tensor))

    def eager(self) -> torch.Tensor:
        found = self.subject.of(self.check.baseline.eager, self.check.values)
        return self.expected if found is None else self.prepare(found)

    def spread(self, stage: int) -> Spread:
        return self.reference.spread(self.view, stage, self.terms.unit)

    def undecided(self, why: str) -> Assessment:
        return Assessment("undecided", f"{self.check.label(self.subject)}: {why}")

    def failure(self, wrong: torch.Tensor, badness: torch.Tensor, **evidence: Any) -> tuple[str, dict[str, Any]]:
        """The message about the worst wrong element, and the fields of its evidence."""
        flat = int(badness.masked_fill(~wrong, -1).argmax())
        element = tuple(int(i) for i in torch.unravel_index(torch.tensor(flat), wrong.shape)) if wrong.dim() else ()
        expected, actual = self.expected[element].item(), self.actual[element].item()
        where = f"[{', '.join(map(str, element))}]" if wrong.numel() > 1 else ""
        count = f" ({int(wrong.sum())} of {wrong.numel()} elements are wrong)" if wrong.numel() > 1 else ""
        message = f"{self.check.label(self.subject)}{where} is {_show(actual)}, expected {_show(expected)}{count}"
        pooled = torch.nn.functional.adaptive_max_pool1d(badness.reshape(1, -1).double(), min(_PROFILE, wrong.numel()))
        return message, {
            "question": "close",
            "subject": self.subject.kind,
            "position": self.subject.position,
            "element": element,
            "expected": expected,
            "actual": actual,
            "sizes": tuple(wrong.shape),
            "errors": tuple(round(min(value, 1e9), 3) for value in pooled[0].tolist()),
            **evidence,
        }


class _Integers(_Comparison):
    """Exact, unless the integers come from rounded floats or point at one of several equal values."""

    def widened(self, tensor: torch.Tensor) -> torch.Tensor:
        # A bool's byte may hold anything, where a kernel left it unwritten.
        return tensor.view(torch.uint8).long() if tensor.dtype is torch.bool else tensor.long()

    def assess(self) -> Assessment:
        self.expected = self.expected.long()
        right = self.actual == self.expected
        if right.all():
            return _PASS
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
                return _PASS
        open_ = self.reference.open[self.view]
        wrong = ~right & ~open_
        if not wrong.any():
            return self.undecided("PyTorch does not define it") if open_.all() else _PASS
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
        return (possible & (near | _same(chosen, right))) | (possible.all() & (self.actual == expected))


class _Floats(_Comparison):
    def assess(self) -> Assessment:
        dtype = self.view.dtype.to_real()
        self.limits = dtypes.limits(dtype)
        self.allowance = self._allowance(self.expected, dtype)
        error = (self.actual - self.expected).abs()
        used = float((error / self.allowance).max())
        if used <= 1 and not (self.check.explain or self.check.leeway.strict):
            return Assessment("pass", used=used)
        close = (error <= self.allowance) | _same(self.actual, rounded(self.expected, dtype))
        right, excused, budget = close, torch.zeros_like(close), self.allowance
        if self.terms.finite:  # nothing is asked of it once the answer leaves the dtype's range
            excused |= ~(self.expected.abs() <= self.limits.max)
        for stage in range(1, LAST_STAGE + 1):
            if (right | excused).all():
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
            _same(self.actual, eager) | (error <= budget * min(worst, 1e6)),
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
            eagers = float((self.eager() - self.expected).abs()[at] / ulp)
            message += f"; off by {float(error[at] / ulp):.3g} ulps, eager by {eagers:.2g}, budget {float(budget[at] / ulp):.2g}"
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
            same = excused | _same(tensor, rounded(self.expected, dtype)) & ~tensor.isfinite()
            return float(
                ((tensor - self.expected).abs() / ulp).masked_fill(same, 0).nan_to_num(math.inf, math.inf).max()
            )

        label = self.check.label(self.subject)
        return Accuracy(label, worst(self.actual), worst(self.eager()), float((budget / ulp).max()))


def _terms(check: Check, subject: Subject) -> Terms:
    dtype = check.baseline.views[subject].dtype
    if not dtypes.inexact(dtype):
        dtype = next((item.dtype for item in check.case.inputs if dtypes.inexact(item.dtype)), dtype)
    return check.leeway.terms(dtype, subject.kind == "gradient")


def _same(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def _show(number: float) -> str:
    return f"{number:.9g}" if isinstance(number, float) else str(number)


def _number(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    expected = subject.of(check.baseline.eager, check.values)
    if expected is None or _same(actual, expected).all():
        return _PASS
    if check.baseline.tape.entries and dtypes.inexact(expected.dtype):
        return Assessment("undecided", f"{check.label(subject)} is a Python number, for which there is no budget")
    message = f"{check.label(subject)} is {actual.tolist()}, expected {expected.tolist()}"
    return Assessment("fail", message, evidence=Evidence("equal", subject.kind, subject.position))


def _users_own(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    """The user's oracle or flat tolerance, still against the float64 reference."""
    found, leeway = _Comparison(check, subject, actual), check.leeway
    if leeway.oracle:
        try:
            said = leeway.oracle(actual, found.reference.values[found.view].to(actual.dtype))
            if said is None or bool(said):
                return _PASS
            why = "it returned False"
        except AssertionError as complaint:
            why = " ".join(str(complaint).split())[:200]
        asked = Evidence("oracle", subject.kind, subject.position)
        return Assessment("fail", f"your oracle rejects {check.label(subject)}: {why}", evidence=asked)
    budget = (leeway.atol or 0.0) + (leeway.rtol or 0.0) * found.expected.abs().nan_to_num(0.0, 0.0)
    error = (found.actual - found.expected).abs()
    wrong = ~((error <= budget) | _same(found.actual, rounded(found.expected, actual.dtype.to_real())))
    if not wrong.any() or not (wrong := wrong & ~found.reference.open[found.view]).any():
        return _PASS
    message, evidence = found.failure(wrong, (error / budget).nan_to_num(1e300, 1e300))
    at = evidence["element"]
    return Assessment("fail", message, not error[at].isfinite(), Evidence(**evidence, tolerance=float(budget[at])))
