"""Each backend proves that it ran, says why it cannot, and is handed the layouts that were drawn."""

import functools
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import difftest
from difftest import corpus
from difftest.backends import Compiled, Eager, Job, Onnx, registry
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, ScalarRef, Step
from difftest.core.leeway import Leeway
from difftest.engine.lab import Lab
from difftest.engine.tickets import Ticket
from difftest.strategies import catalogue
from difftest.strategies.draw import Scope

aten, CPU = torch.ops.aten, torch.device("cpu")
TRACES = Path(__file__).parents[3] / "shared" / "traces"


def explore(backend, ops, count, records=None, scope=None):
    records = records or corpus.load()
    scope = scope or Scope(dtypes=(torch.float32,), gradients=False)
    lab = Lab(backend, CPU, Leeway(), lambda op: catalogue.generator(op, records, scope))
    return [result for _, result in lab.examine([Ticket(op, i) for op in ops for i in range(count)], False, None)]


def counting(graphs, change=lambda out: out):
    def compiler(graph, examples):
        graphs.append(graph)
        return lambda *args: [change(out) for out in graph(*args)]

    return compiler


def test_many_cases_share_one_compilation_and_every_one_goes_through_it():
    graphs = []
    results = explore(Compiled(backend=counting(graphs, lambda out: out + 1)), ["aten.tanh.default"], 20)
    assert len(graphs) == 1
    assert sum(bool(result.failures) for result in results) >= 15


def test_a_fall_back_to_eager_is_never_a_pass():
    with torch.compiler.set_stance("force_eager"):
        verdict = difftest.compare(aten.neg.default, torch.ones(2), backend=Compiled(backend="eager"))
    assert verdict.status == "unsupported" and "in eager" in verdict.message


def test_one_dynamic_build_serves_many_sizes():
    graphs = []
    results = explore(Compiled(backend=counting(graphs), dynamic=True), ["aten.tanh.default"], 6)
    assert len(graphs) <= 4
    assert sum(len(result.judged) for result in results) > 40
    assert not any(result.failures for result in results)


@pytest.mark.slow
def test_a_float_that_one_case_had_fixed_is_a_symbol_for_the_next():
    from torch._dynamo.symbolic_convert import TensorifyState

    def after_building(op):
        x = Input("x", torch.float32, (3,), (1,), 0, 0)
        case = Case((Call(op, (InputRef(0), ScalarRef(0))),), (Step((x,), (0.5,)),))
        build = Compiled(backend="aot_eager", dynamic=True).build_alone(Job(case, list), CPU)
        build.run({0: [torch.ones(3), 0.5]})
        return set(TensorifyState.force_specializations)

    if not after_building("aten.leaky_relu.default"):
        pytest.skip("this torch remembers none")
    assert not after_building("aten.mul.Tensor")


@pytest.mark.slow
def test_a_case_meets_nothing_that_another_left_in_the_caches():
    x = Input("x", torch.float32, (3,), (1,), 0, 0)
    calls = (
        Call("aten.mul.Tensor", (InputRef(0), ScalarRef(0))),
        Call("aten.add.Tensor", (ResultRef(0), InputRef(0)), (("alpha", ScalarRef(0)),)),
    )
    for factor in (2.0, 5.0):
        build = Compiled(dynamic=True).build_alone(Job(Case(calls, (Step((x,), (factor,)),)), list), CPU)
        assert build.run({0: [torch.ones(3), factor]})[0].tolist() == [2 * factor] * 3


@pytest.mark.parametrize("threads", [1, 4])
def test_a_reproducer_has_one_thread_if_its_finding_had(threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    case = Case.single(Call("aten.neg.default", (InputRef(0),)), [Input("x", torch.float32, (3,), (1,), 0, 0)])
    assert ("torch.set_num_threads(1)" in Compiled().script(case, CPU, single=True).lines) == (threads == 1)


@pytest.mark.parametrize(
    ("dtype", "steps", "expected"),
    [(torch.float16, 1, ["Inductor's skipping"]), (torch.float32, 1, []), (torch.float16, 2, ["the compiler's cach"])],
)
def test_only_a_16_bit_program_is_put_down_to_casts_and_only_a_sequence_to_caches(dtype, steps, expected):
    calls = Call("aten.exp.default", (InputRef(0),)), Call("aten.cos.default", (ResultRef(0),))
    case = Case(calls, (Step((Input("x", dtype, (3,), (1,), 0, 0),)),) * steps)
    backend, finding = Compiled(dynamic=True), SimpleNamespace(case=case, kind="value")
    assert [name[:19] for name, _ in backend.layers()[:2] if backend.suspects(name, finding)] == expected


def test_a_case_that_breaks_the_build_does_not_spoil_the_others():
    def picky(graph, examples):
        if "sqrt" in graph.code:
            raise ValueError("no roots today")
        return graph

    results = explore(Compiled(backend=picky), ["aten.neg.default", "aten.sqrt.default", "aten.abs.default"], 2)
    assert sorted((result.op, result.last.kind or result.last.status) for result in results) == [
        *[("aten.abs.default", "pass")] * 2,
        *[("aten.neg.default", "pass")] * 2,
        *[("aten.sqrt.default", "error")] * 2,
    ]


@pytest.mark.slow
def test_an_operator_that_inductor_hands_back_is_reported_as_such():
    results = explore(Compiled(), ["aten.kthvalue.default", "aten.neg.default"], 2)
    assert {result.op for result in results if "handed to ATen" in result.notes} == {"aten.kthvalue.default"}


@pytest.mark.slow
def test_onnx_sorts_what_it_lacks_from_what_it_has_in_one_batch():
    results = explore(Onnx(), ["aten.lgamma.default", "aten.neg.default", "aten.relu_.default"], 2)
    statuses = {(result.op, result.last.status) for result in results}
    assert statuses == {
        ("aten.lgamma.default", "unsupported"),
        ("aten.neg.default", "pass"),
        ("aten.relu_.default", "pass"),
    }
    assert not any(kind == "layouts" for result in results for kind, _ in result.exercised)


@pytest.mark.slow
def test_a_dynamic_onnx_model_serves_many_sizes():
    results = explore(Onnx(dynamic=True), ["aten.neg.default"], 3)
    assert max(len(result.judged) for result in results) > 5 and not any(result.failures for result in results)


@pytest.mark.skipif(not TRACES.exists(), reason="the public traces are absent")
@pytest.mark.parametrize("name", ["eager", "compiled", "compiled-dynamic", "kernels"])
def test_zero_strides_from_the_traces_reach_every_backend_that_has_strides(name, monkeypatch):
    from difftest.strategies import layouts

    # With no layout drawn at random, a zero stride can come only from a record.
    monkeypatch.setattr(layouts, "draw", lambda *_: layouts.Layout())
    op, seen = "aten.div.Scalar", []
    backend = registry.coerce({op: torch.div} if name == "kernels" else name + ":aot_eager" * (name != "eager"))
    build = backend.build

    def watched(jobs, device):
        made = build(jobs, device)
        run = made.run
        made.run = lambda given: seen.extend(args[0] for args in given.values()) or run(given)
        return made

    monkeypatch.setattr(backend, "build", watched)
    results = explore(backend, [op], 16, traces())
    assert any(0 in x.stride() and x.numel() > 1 for x in seen)
    assert any(("layouts", "zero-stride") in result.exercised for result in results)


@functools.cache
def traces():
    return corpus.load([TRACES / "timm_train"])


@pytest.mark.parametrize(
    ("backend", "variables", "device", "message"),
    [
        (Compiled(), {"CXX": "/nowhere/c++"}, "cpu", "needs a C.. compiler.*apt install"),
        (Compiled(), {"TORCHDYNAMO_DISABLE": "1"}, "cpu", "unset TORCHDYNAMO_DISABLE"),
        (Onnx(providers=["NoSuchExecutionProvider"]), {}, "cpu", "has no NoSuchExecutionProvider"),
        (Eager(), {}, "cuda:99", "not available"),
    ],
)
def test_one_that_cannot_run_says_why(backend, variables, device, message, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(difftest.UsageError, match=message):
        difftest.check(aten.neg.default, backend=backend, device=device)
