"""Which of the exporter's rules and of the runtime's transformers a build reports."""

import pytest
import torch

from difftest.backends import Job, Onnx
from difftest.backends.onnx.rewrites import RULES, TRANSFORMERS
from difftest.core.case import Call, Case, InputRef, ResultRef, Step
from difftest.core.runtime import tensors
from difftest.core.summary import Rewrite

X, CPU = torch.ones(3, 3), torch.device("cpu")


def job(*calls):
    inputs, _ = tensors.describe([("x", X)])
    return Job(Case(calls, (Step(tuple(inputs)),)), lambda: [X])


@pytest.mark.slow
def test_each_case_of_a_batch_has_its_own_rewrites(capfd):
    x, last = InputRef(0), ResultRef(0)
    jobs = [
        job(Call("aten.cos.default", (x,))),
        job(Call("aten.relu.default", (x,)), Call("aten.relu.default", (last,))),
        job(Call("aten.mm.default", (x, x)), Call("aten.mul.Scalar", (last, 3.0))),
    ]
    backend = Onnx()
    reached = backend.build(jobs, CPU).reached
    assert reached[0] == set()
    assert [rewrite.kind for rewrite in reached[1]] == [RULES]
    assert Rewrite(TRANSFORMERS, "MatMulScaleFusion") in reached[2]
    assert {*reached[1], *reached[2]} < set(backend.rewrites(CPU))
    assert "GraphTransformer" not in capfd.readouterr().err
