"""Small findings and summaries, made by hand so that no test here needs a campaign."""

import json
from collections import Counter

import pytest
import torch

from difftest.core.case import Call, Case, InputRef
from difftest.core.finding import Analysis, Finding, Observation, Sample, Standing
from difftest.core.runtime import tensors
from difftest.core.summary import BackendInfo, Summary, Tally
from difftest.core.triggers import Trigger
from difftest.core.verdict import fail
from difftest.report import data

ENVIRONMENT = {"torch": "2.0", "device": "cpu"}


@pytest.fixture
def finding():
    """Makes a confirmed and reduced finding of one operator. Keywords set its standing."""

    def make(name, kind="value", message="output[1] is 3, expected -2", **standing):
        op = f"aten.{name}.default"
        inputs, values = tensors.describe([("self", torch.tensor([1.0, 2.0]))])
        case = Case.single(Call(op, (InputRef(0),)), inputs)
        verdict = fail(kind, message, question="close", errors=(0.0, 200.0), sizes=(2,))
        observed = Observation((op,), name, verdict, {"dtype": "float32"}, case, Sample(values), 2, {}, ENVIRONMENT)
        triggers = (Trigger("dtype", "in", ("float32",)),)
        analysis = Analysis(confirmed=True, reduced=True, triggers=triggers, blame="Inductor", files={"repro.py": b""})
        return Finding(f"compiled-{name}", "compiled", observed, analysis, Standing(**standing))

    return make


@pytest.fixture
def summary(finding):
    """`abs` has a known finding, `cos` a new one, `neg` passes, `sin` is unsupported, and `tan` was not reached."""
    ops = [f"aten.{name}.default" for name in ("abs", "cos", "neg", "sin", "tan")]
    tallies = [
        Tally(2, 2, counts=Counter({"pass": 1, "fail": 1})),
        Tally(2, 2, counts=Counter({"pass": 3, "fail": 2})),
        Tally(3, 3, counts=Counter({"pass": 1200}), exercised={("dtypes", "float32")}, excused=300.0),
        Tally(1, counts=Counter({"unsupported": 4}), notes=Counter({"unsupported: no kernel": 4})),
    ]
    findings = [finding("abs", known=True), finding("cos", message="<img src=x> a|b `tick`")]
    return Summary(
        settings={"seed": 0, "leeway": {}, "ops": [], "dtypes": [], "layouts": [], "models": [], "excluded_ops": []},
        environment=ENVIRONMENT,
        backends=[BackendInfo("compiled", ops, "torch.compile", [])],
        tallies={(op, "compiled"): tally for op, tally in zip(ops, tallies, strict=False)},
        findings={found.id: found for found in findings},
        histogram=Counter({0: 4, 2: 1200}),
        seconds=65.0,
    )


@pytest.fixture
def report(summary):
    """Gives `report.json` as it is read back, for the summary as it then stands."""
    return lambda: json.loads(json.dumps(data.of_summary(summary)))
