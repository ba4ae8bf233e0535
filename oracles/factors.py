"""Are the factors of a matrix valid ones? Signs, pivots and the order of eigenvalues are the backend's to choose.

Where the matrix is an input, its factors are judged by their structure and by what they multiply to. Everything else
that depends on them, such as a gradient, is compared with a reference that makes the backend's own choices.
"""

import math
from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.outcome import Outcome
from difftest.core.verdict import Accuracy, Evidence
from difftest.oracles.base import Check
from difftest.oracles.budget.comparison import MOST_EXCUSED, Assessment
from difftest.oracles.budget.floats import DOUBT
from difftest.semantics import factorisations
from difftest.semantics.baseline import Subject
from difftest.semantics.factorisations import Factorisation
from difftest.semantics.matrices import structure
from difftest.semantics.reference.replay import widen

# Each factor may be off by a matrix's roundings, and a product has up to three factors.
GAIN = 3.0


def given(check: Check, outcome: Outcome) -> Check:
    """The check whose reference follows this outcome's free choices. The outcome must have eager's shapes."""
    baseline = factorisations.following(check.baseline, outcome)
    return check if baseline is check.baseline else replace(check, baseline=baseline)


def assess(check: Check, outcome: Outcome) -> dict[Subject, Assessment]:
    """What stands in place of a comparison with the reference, for each tensor that is a factor."""
    found = {}
    for factorisation in () if check.tolerances.oracle else factorisations.of(check.baseline):
        if factorisation.is_whole:
            first, *others = (shown.subject for shown in factorisation.shown if shown)
            found[first] = _assess(check, outcome, factorisation, first)
            found |= dict.fromkeys(others, replace(found[first], accuracy=None))
    return found


def _assess(check: Check, outcome: Outcome, factorisation: Factorisation, subject: Subject) -> Assessment:
    assert factorisation.source is not None
    entry, matrix = factorisation.entry, check.values[factorisation.source]
    form = structure.of(entry.properties, entry.named)
    assert form is not None
    usable = structure.in_range(structure.read(form, entry.named, widen(matrix)), matrix.dtype, structure.SAFE_ROOT)
    excused, name = 1 - float(usable.double().mean()), check.case.inputs[factorisation.source].name
    name = "the input" if name == "self" else name
    undecided = Assessment("undecided", f"{name} is not finite, or its squares are out of range", excused=excused)
    if not usable.any():
        return undecided

    def worst(of: Outcome) -> dict[str, torch.Tensor]:
        """For each condition, the largest error of each usable matrix."""
        factors = (None if factor is None else factor[usable] for factor in factorisation.factors(of, check.baseline))
        errors = factorisation.errors(widen(matrix)[usable], *factors, **factorisation.options)
        return {claim: e.flatten(1).double().nan_to_num(math.inf, math.inf).amax(1) for claim, e in errors.items()}

    errors, budget, ulp = worst(outcome), _budget(check, matrix), dtypes.limits(matrix.dtype).eps
    limit = budget if check.tolerances.flat else budget * DOUBT[4]
    claim = next((c for c in errors if errors[c].max() > limit), max(errors, key=lambda c: float(errors[c].max())))
    error = float(errors[claim].max())
    if error <= budget and not check.explain:
        return undecided if excused >= MOST_EXCUSED else Assessment("pass", used=error / budget, excused=excused)
    eagers = float(worst(check.baseline.eager)[claim].max())
    accuracy = Accuracy(f"factors of {name}", error / ulp, eagers / ulp, budget / ulp)
    if error <= budget:
        passed = Assessment("pass", used=error / budget, excused=excused)
        return replace(undecided if excused >= MOST_EXCUSED else passed, accuracy=accuracy)
    if error <= limit or (error <= 2 * eagers and not check.traits.is_eager):
        why = "too little to accuse it" if error <= limit else "so is eager"
        message = f"the factors of {name} are over their budget, but {why}"
        return Assessment("undecided", message, accuracy=accuracy, excused=1.0, suspect=True)
    at = tuple(usable.nonzero()[errors[claim].argmax()].tolist())
    message = f"for matrix {list(at)} of {name}, {claim}" if at else claim
    if math.isfinite(error):
        message += f"; off by {error:.2g} in relative terms, eager by {eagers:.2g}, rounding explains {budget:.2g}"
    evidence = Evidence("factors", subject.kind, subject.position, at, claim, error, budget, scale=min(error, 1.0))
    return Assessment("fail", message, evidence=evidence, accuracy=accuracy)


def _budget(check: Check, matrix: torch.Tensor) -> float:
    """The largest honest error, as a share of the matrix's norm."""
    tolerances, terms = check.tolerances, check.tolerances.terms(matrix.dtype)
    if tolerances.flat:
        return max((tolerances.rtol or 0.0) + (tolerances.atol or 0.0), math.ulp(0.0))
    return GAIN * structure.backward_error(matrix.dtype, matrix.shape, terms.unit) * terms.slack
