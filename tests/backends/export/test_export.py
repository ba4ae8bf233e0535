"""`export` judges a program both as it is exported and after its decompositions, and tells the two apart."""

import pytest
import torch
from torch.export import ExportedProgram

import difftest
from difftest.backends import registry

pytestmark = pytest.mark.slow
SILU = torch.ops.aten.silu.default


def model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.SiLU(), torch.nn.BatchNorm1d(4)), torch.randn(3, 4)


@pytest.fixture
def wrong_decomposition(monkeypatch):
    usual = ExportedProgram.run_decompositions

    def run_decompositions(program, table=None):
        return usual(program, {SILU: lambda x: x * torch.sigmoid(1.702 * x)} if table is None else table)

    monkeypatch.setattr(ExportedProgram, "run_decompositions", run_decompositions)


def test_a_model_passes_with_its_buffers():
    verdict = difftest.compare(*model(), backend="export")
    assert verdict and any("running_mean" in row.label for row in verdict.accuracy), verdict


def test_a_wrong_decomposition_takes_the_blame(wrong_decomposition, tmp_path):
    assert difftest.compare(*model(), backend="export:as-exported")
    verdict = difftest.compare(*model(), backend="export", out=tmp_path)
    assert verdict.cause.module == "1 (SiLU)" and "torch.export's decompositions" in str(verdict), verdict
    with pytest.raises(AssertionError):
        exec(verdict.cause.reproducer.read_text(), {"__file__": str(verdict.cause.reproducer)})


def test_a_fault_that_the_decompositions_take_away_fails_too(monkeypatch):
    usual, decomposed = ExportedProgram.module, ExportedProgram.run_decompositions

    def run_decompositions(program):  # which would inherit the fault, since it traces `module()`
        monkeypatch.setattr(ExportedProgram, "module", usual)
        return decomposed(program)

    def module(program, **keywords):
        unlifted = usual(program, **keywords)
        for node in unlifted.graph.find_nodes(op="call_function", target=SILU):
            node.target = torch.ops.aten.relu.default
        unlifted.recompile()
        return unlifted

    monkeypatch.setattr(ExportedProgram, "module", module)
    monkeypatch.setattr(ExportedProgram, "run_decompositions", run_decompositions)
    verdict = difftest.compare(SILU, torch.ones(2), backend="export")
    assert verdict.status == "fail" and verdict.message.startswith("only when it is run as exported"), verdict


def test_a_cache_that_is_no_pytree_is_judged_too():
    class Cache:
        def __init__(self, keys):
            self.keys, self.kind = keys, "growing"

    def step(x, cache):
        return {"logits": x.sum(0), "cache": Cache(torch.cat([cache.keys, x.tanh()]))}

    verdict = difftest.compare(step, torch.randn(1, 4), Cache(torch.randn(2, 4)), backend="export")
    assert verdict and [row.label for row in verdict.accuracy] == ["logits", "cache.keys"], verdict


def test_what_export_cannot_trace_is_unsupported():
    verdict = difftest.compare(lambda x: x if x.sum() > 0 else -x, torch.ones(2), backend="export")
    assert verdict.status == "unsupported", verdict


def test_an_unknown_variant_is_named():
    with pytest.raises(difftest.UsageError, match="only export:as-exported"):
        registry.load("export:strict")
