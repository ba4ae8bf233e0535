"""The one place where numbers are compared: a tensor against its reference."""

import torch

from difftest.core import dtypes, tensors
from difftest.core.verdict import Evidence
from difftest.oracles.base import Check
from difftest.oracles.budget.comparison import PASS, Assessment, Comparison, same
from difftest.oracles.budget.floats import Floats
from difftest.oracles.budget.integers import Integers
from difftest.semantics.baseline import Subject
from difftest.semantics.replay import rounded


def assess(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    """`actual` has eager's dtype and shape."""
    reference = check.baseline.reference
    view = check.baseline.views.get(subject)
    if view is None:  # a Python number, which is on no tape
        return _number(check, subject, actual)
    if not actual.numel():
        return PASS
    if reference.spoilt(view):
        return Assessment("undecided", f"{check.label(subject)} depends on random numbers")
    leeway = check.leeway
    if leeway.oracle or (dtypes.inexact(view.dtype) and (leeway.rtol is not None or leeway.atol is not None)):
        return _users_own(check, subject, actual)
    # Most results are the reference correctly rounded, which is far quicker to see than any budget.
    if not (check.explain or leeway.strict) and tensors.same_bits(actual, reference.values[view].to(actual.dtype)):
        return PASS
    return (Floats if dtypes.inexact(view.dtype) else Integers)(check, subject, actual).assess()


def _number(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    expected = subject.of(check.baseline.eager, check.values)
    if expected is None or same(actual, expected).all():
        return PASS
    if check.baseline.tape.entries and dtypes.inexact(expected.dtype):
        return Assessment("undecided", f"{check.label(subject)} is a Python number, for which there is no budget")
    message = f"{check.label(subject)} is {actual.tolist()}, expected {expected.tolist()}"
    return Assessment("fail", message, evidence=Evidence("equal", subject.kind, subject.position))


def _users_own(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    """The user's oracle or flat tolerance, still against the float64 reference."""
    found, leeway = Comparison(check, subject, actual), check.leeway
    if leeway.oracle:
        try:
            said = leeway.oracle(actual, found.reference.values[found.view].to(actual.dtype))
            if said is None or bool(said):
                return PASS
            why = "it returned False"
        except AssertionError as complaint:
            why = " ".join(str(complaint).split())[:200]
        asked = Evidence("oracle", subject.kind, subject.position)
        return Assessment("fail", f"your oracle rejects {check.label(subject)}: {why}", evidence=asked)
    budget = (leeway.atol or 0.0) + (leeway.rtol or 0.0) * found.expected.abs().nan_to_num(0.0, 0.0)
    error = (found.actual - found.expected).abs()
    wrong = ~((error <= budget) | same(found.actual, rounded(found.expected, actual.dtype.to_real())))
    if not wrong.any() or not (wrong := wrong & ~found.reference.open[found.view]).any():
        return PASS
    message, evidence = found.failure(wrong, (error / budget).nan_to_num(1e300, 1e300))
    at = evidence["element"]
    return Assessment("fail", message, not error[at].isfinite(), Evidence(**evidence, tolerance=float(budget[at])))
