"""A module's weights are constants of the exported model, and of its reproducer's."""

from dataclasses import replace

import pytest
import torch

from difftest.backends import Job, Onnx
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step
from difftest.core.context.data import Context
from difftest.core.text import source

pytestmark = pytest.mark.slow
pytest.importorskip("onnxruntime")


def test_weights_are_folded_into_the_model():
    cpu, backend = torch.device("cpu"), Onnx()
    inputs = tuple(Input(name, torch.float32, (2, 2), (2, 1), 0, at) for at, name in enumerate(("x0", "w0")))
    calls = (Call("aten.t.default", (InputRef(1),)), Call("aten.mm.default", (InputRef(0), ResultRef(0))))
    case = replace(Case(calls, (Step(inputs),)), context=Context(parameters=(1,)))
    x, w = torch.eye(2), torch.arange(4.0).view(2, 2)
    job = Job(case, lambda: [x, w])
    for built in (backend.build([job], cpu), backend.build_alone(job, cpu)):
        assert torch.equal(built.run({0: [x, torch.zeros(2, 2)]})[0][0], w.t())
    scope = {"torch": torch, "inputs": lambda: (x, torch.nn.Parameter(w))}
    exec("\n".join([*source.definition(case, "fn", "cpu"), *backend.script(case, cpu, True).lines]), scope)
    assert torch.equal(scope["tested"](2 * x, None), 2 * w.t())
    assert len(scope["program"].model_proto.graph.input) == 1
