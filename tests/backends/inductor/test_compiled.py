"""`compiled` proves that it ran, shares one build among many cases, and keeps those cases apart."""

from types import SimpleNamespace

import pytest
import torch

import difftest
from difftest.backends import Compiled, Job
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, ScalarRef, Step

aten, CPU = torch.ops.aten, torch.device("cpu")


def counting(graphs, change=lambda out: out):
    def compiler(graph, examples):
        graphs.append(graph)
        return lambda *args: [change(out) for out in graph(*args)]

    return compiler


def test_many_cases_share_one_compilation_and_every_one_goes_through_it(explore):
    graphs = []
    results = explore(Compiled(backend=counting(graphs, lambda out: out + 1)), ["aten.tanh.default"], 20)
    assert len(graphs) == 1
    assert sum(bool(result.failures) for result in results) >= 15


def test_a_fall_back_to_eager_is_never_a_pass():
    with torch.compiler.set_stance("force_eager"):
        verdict = difftest.compare(aten.neg.default, torch.ones(2), backend=Compiled(backend="eager"))
    assert verdict.status == "unsupported" and "in eager" in verdict.message


def test_one_dynamic_build_serves_many_sizes(explore):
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

    assert after_building("aten.leaky_relu.default")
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
    backend, finding = Compiled(dynamic=True), SimpleNamespace(observed=SimpleNamespace(case=case), kind="value")
    assert [name[:19] for name, _ in backend.layers()[:2] if backend.suspects(name, finding)] == expected


def test_a_case_that_breaks_the_build_does_not_spoil_the_others(explore):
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
def test_an_operator_that_inductor_hands_back_is_reported_as_such(explore):
    results = explore(Compiled(), ["aten.kthvalue.default", "aten.neg.default"], 2)
    assert {result.op for result in results if "handed to ATen" in result.notes} == {"aten.kthvalue.default"}
