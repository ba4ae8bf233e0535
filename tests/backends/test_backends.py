"""Each backend says why it cannot run, and is handed the layouts that were drawn."""

import pytest
import torch

import difftest
from difftest.backends import Compiled, Eager, Onnx, registry

aten = torch.ops.aten


@pytest.mark.parametrize("name", ["eager", "compiled:aot_eager", "compiled-dynamic:aot_eager", "kernels"])
def test_zero_strides_from_the_corpus_reach_every_backend_that_has_strides(name, explore, monkeypatch):
    from difftest.strategies.tensor import layouts

    # With no layout drawn at random, a zero stride can come only from a record.
    monkeypatch.setattr(layouts, "draw", lambda *_: layouts.Layout())
    op, seen = "aten.div.Scalar", []
    backend = registry.coerce({op: torch.div} if name == "kernels" else name)
    build = backend.build

    def watched(jobs, device):
        made = build(jobs, device)
        run = made.run
        made.run = lambda given: seen.extend(args[0] for args in given.values()) or run(given)
        return made

    monkeypatch.setattr(backend, "build", watched)
    results = explore(backend, [op], 16)
    assert any(0 in x.stride() and x.numel() > 1 for x in seen)
    assert any(("layouts", "zero-stride") in result.exercised for result in results)


@pytest.mark.parametrize(
    ("backend", "variables", "device", "message"),
    [
        (Compiled(), {"CXX": "/nowhere/c++"}, "cpu", "needs a C.. compiler.*apt install"),
        (Compiled(), {"TORCHDYNAMO_DISABLE": "1"}, "cpu", "unset TORCHDYNAMO_DISABLE"),
        (Onnx(providers=["NoSuchExecutionProvider"]), {}, "cpu", "has no NoSuchExecutionProvider"),
        (Eager(), {}, "cuda:99", "not available"),
    ],
)
def test_a_backend_that_cannot_run_says_why(backend, variables, device, message, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(difftest.UsageError, match=message):
        difftest.check(aten.neg.default, backend=backend, device=device)
