"""The one place where numbers are compared: a tensor against its reference."""

from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.runtime import tensors
from difftest.core.verdict import Evidence
from difftest.oracles.base import Check
from difftest.oracles.budget import deep, exact
from difftest.oracles.budget.comparison import PASS, Assessment, Comparison
from difftest.oracles.budget.floats import Floats
from difftest.oracles.budget.integers import Integers
from difftest.semantics import exactness
from difftest.semantics.baseline import Subject
from difftest.semantics.reference.replay import rounded, same
from difftest.semantics.unspecified import freedoms


def assess(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    """Compare one tensor, which is known to have eager's dtype and shape, with its reference."""
    tolerances = check.tolerances
    flat = tolerances.flat
    # Eager is not compared with itself, and gradients come from an upstream that is not whole.
    plain = not (check.traits.is_eager or tolerances.oracle or flat or tolerances.strict or subject.kind == "gradient")
    if plain and check.baseline.exact:
        return exact.assess(check, subject, actual)
    if exactness.is_needed(check.case):
        why = "can be judged only against eager, on whole numbers that its dtypes hold"
        return Assessment("undecided", f"{check.label(subject)} {why}", excused=1.0)
    reference = check.baseline.reference
    view = check.baseline.views.get(subject)
    if view is None:  # a Python number that no tensor of the tape holds
        return _number(check, subject, actual)
    if not actual.numel():
        return PASS
    left_out, why = _left_out(check, subject)
    if left_out is not None and left_out.all():
        return Assessment("undecided", f"{check.label(subject)} {why}", excused=1.0)
    if tolerances.oracle or (flat and dtypes.inexact(view.dtype)):
        return _users_own(Comparison(check, subject, actual, left_out), actual)
    # Most results are the reference correctly rounded, which is far quicker to see than any budget.
    quick = left_out is None and not (check.explain or tolerances.strict)
    if quick and tensors.same_bits(actual, reference.values[view].to(actual.dtype)):
        return PASS
    if not dtypes.inexact(view.dtype):
        return Integers(check, subject, actual, left_out).assess()
    return (deep.Deep if deep.applies(check) else Floats)(check, subject, actual, left_out).assess()


def limits(check: Check, subject: Subject, actual: torch.Tensor) -> torch.Tensor:
    """How far rounding may move each real element of a tensor, for holding it to another value than the reference's."""
    tolerances, found = check.tolerances, Floats(check, subject, actual, None)
    if not tolerances.flat:
        return found.furthest()
    return (tolerances.atol or 0.0) + (tolerances.rtol or 0.0) * found.actual.abs().nan_to_num(0.0, 0.0)


def _left_out(check: Check, subject: Subject) -> tuple[torch.Tensor | None, str]:
    """The elements for which the reference holds nothing of use, if there are any, and why."""
    baseline, view = check.baseline, check.baseline.views[subject]
    mask, why = baseline.reference.random.get(view), "depends on random numbers"
    if mask is None and (dropped := freedoms.dropped_nonfinite(check.case, check.values)) is not None:
        mask, why = dropped if dtypes.inexact(view.dtype) else None, "is a dropped NaN, which may become 0 or stay"
    return (mask if mask is not None and mask.any() else None), why


def _number(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    expected = subject.of(check.baseline.eager, check.values)
    if expected is None or same(actual, expected).all():
        return PASS
    if check.baseline.tape.entries and dtypes.inexact(expected.dtype):
        message = f"{check.label(subject)} was computed in Python, where there is no budget"
        return Assessment("undecided", message, excused=1.0, suspect=True)
    message = f"{check.label(subject)} is {actual.tolist()}, expected {expected.tolist()}"
    return Assessment("fail", message, evidence=Evidence("equal", subject.kind, subject.position))


def _users_own(found: Comparison, actual: torch.Tensor) -> Assessment:
    """The user's oracle or flat tolerance, still against the float64 reference."""
    check, subject, tolerances = found.check, found.subject, found.check.tolerances
    if tolerances.oracle:
        expected = found.reference.values[found.view].to(actual.dtype)
        if found.left_out is not None:
            expected = torch.where(found.left_out[..., 0] if actual.is_complex() else found.left_out, actual, expected)
        try:
            said = tolerances.oracle(actual, expected)
            if said is None or bool(said):
                return found.conclude(torch.tensor(False))
            why = "it returned False"
        except AssertionError as complaint:
            why = " ".join(str(complaint).split())[:200]
        asked = Evidence("oracle", subject.kind, subject.position)
        return Assessment("fail", f"your oracle rejects {check.label(subject)}: {why}", evidence=asked)
    budget = (tolerances.atol or 0.0) + (tolerances.rtol or 0.0) * found.expected.abs().nan_to_num(0.0, 0.0)
    error = (found.actual - found.expected).abs()
    outside = ~((error <= budget) | same(found.actual, rounded(found.expected, actual.dtype.to_real())))
    if not outside.any() or not (wrong := outside & ~found.unspecified()).any():
        return found.conclude(outside)
    message, evidence = found.failure(wrong, (error / budget).nan_to_num(1e300, 1e300))
    at = evidence.element
    return Assessment("fail", message, not error[at].isfinite(), replace(evidence, tolerance=float(budget[at])))
