"""Findings made by hand from a real call."""

import pytest

from difftest.core.finding import Analysis, Finding, Observation, Sample
from difftest.core.verdict import fail
from difftest.semantics import features, operators
from difftest.strategies import examples


@pytest.fixture
def finding_of():
    """Makes a finding of one call. Keywords set its analysis."""

    def make(op, *args, backend="compiled", tracker="pytorch/pytorch", verdict=None, **analysis):
        case, values = examples.case_of(op, args, {})
        if verdict is None:
            verdict = fail("value", "output is 3, expected 2", question="close", actual=3.0, expected=2.0)
        seen = features.of_check(case, values)
        environment = {"torch": "2.0", "onnxruntime": "1.2", "platform": "Linux x86_64"}
        observed = Observation(
            (op,), operators.stem(op), verdict, seen, case, Sample(values), 1, {"tracker": tracker}, environment
        )
        return Finding("id", backend, observed, Analysis(confirmed=True, reduced=True, **analysis))

    return make
