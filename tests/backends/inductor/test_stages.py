"""Builds that stop before code generation, what they reach, and the site of a fault that is planted in Inductor."""

import uuid
from dataclasses import replace

import pytest
import torch

from difftest.backends import Compiled, Job
from difftest.backends.inductor import rewrites, stages
from difftest.backends.inductor.rewrites import LOWERINGS, PATTERNS
from difftest.core.case import PROGRAMS, Call, Case, InputRef, ResultRef, Step
from difftest.core.context.data import Context
from difftest.core.finding import Sample
from difftest.core.runtime import tensors
from difftest.core.summary import Rewrite
from difftest.core.tolerances import Tolerances
from difftest.engine.execution.trials import Trial
from difftest.engine.triage import investigation
from difftest.engine.workers.executor import Executor
from difftest.strategies.generators import Drawn

pytestmark = pytest.mark.slow
aten, CPU = torch.ops.aten, torch.device("cpu")
X = torch.tensor([[0.5, -1.0, 2.0], [3.0, 0.25, -2.0]])
PAIR = Rewrite(PATTERNS, "joint_graph.pointless_permute_pair")
AOT_EAGER, GRAPH_PASSES = 0, 1


def chain(*calls):
    """Each call is an operator and its further arguments, and reads the result of the one before."""
    inputs, _ = tensors.describe([("x", X)])
    reads = [InputRef(0), *map(ResultRef, range(len(calls)))]
    made = tuple(Call(f"aten.{op}", (read, *rest)) for read, (op, *rest) in zip(reads, calls, strict=False))
    return Case(made, (Step(tuple(inputs)),))


THERE_AND_BACK = chain(("exp.default",), ("permute.default", (1, 0)), ("permute.default", (1, 0)), ("cos.default",))
RESHAPED = chain(("exp.default",), ("view.default", (3, 2)), ("cos.default",))


def results(cases, stage=None, alone=False):
    trials = [Trial.of(Drawn(PROGRAMS, case), [Sample((X,))]) for case in cases]
    found = dict(Executor(Compiled(), CPU, Tolerances()).examine(trials, alone, None, stage))
    return [found[index] for index in range(len(cases))]


def site(case, blame, stage):
    (failure,) = results([case], stage)[0].failures
    finding = investigation.draft("compiled", failure).with_analysis(blame=blame)
    return Executor(Compiled(), CPU, Tolerances()).site(finding)


@pytest.fixture
def no_code(monkeypatch):
    from torch._inductor.graph import GraphLowering

    monkeypatch.setattr(GraphLowering, "run", lambda *_: 1 / 0)


@pytest.fixture
def bad_pattern(monkeypatch):
    """The pattern that drops two permutations which cancel now takes a root."""
    from torch._inductor.fx_passes import joint_graph

    def rooting(match, arg, **_):
        match.replace_by_example(torch.sqrt, [arg])

    (entry,) = (entry for entry in rewrites._entries() if rewrites._pattern(entry) == PAIR and entry.handler)
    rooting.__name__, rooting.__module__ = "pointless_permute_pair", joint_graph.__name__
    monkeypatch.setattr(entry, "handler", rooting)


def test_a_pattern_counts_for_the_case_that_it_changed_and_no_other(no_code):
    plain, permuted = results([RESHAPED, THERE_AND_BACK], GRAPH_PASSES)
    assert plain.counts == permuted.counts == {"pass": 1}
    # `pointless_view` matches any view, and leaves this one alone.
    assert (plain.reached, permuted.reached) == (set(), {PAIR})


def test_a_stage_shows_the_faults_before_it_and_none_after(no_code, bad_pattern):
    assert results([THERE_AND_BACK], AOT_EAGER)[0].last.status == "pass"
    assert results([THERE_AND_BACK], GRAPH_PASSES)[0].last.kind == "value"
    assert "division by zero" in results([THERE_AND_BACK], GRAPH_PASSES, alone=True)[0].last.message


def test_a_pattern_that_needs_generated_code_is_deferred(no_code):
    split = Call("aten.split_with_sizes.default", (InputRef(0), (1, 2), 1))
    join = Call("aten.cat.default", ((ResultRef(0, 0), ResultRef(0, 1)), 1))
    rejoined = Case((split, join, Call("aten.cos.default", (ResultRef(1),))), RESHAPED.steps)
    assert [(r.deferred, r.reached) for r in results([RESHAPED, rejoined], GRAPH_PASSES)] == [
        (False, set()),
        (True, set()),
    ]


def test_a_write_to_a_list_runs_without_generated_code(no_code):
    written = Call("aten._foreach_add_.Scalar", ((InputRef(0),), 2))
    case = Case((written, Call("aten.roll.default", (InputRef(0), (1,)))), RESHAPED.steps)
    assert results([case], GRAPH_PASSES)[0].last.status == "pass"


def test_only_programs_that_write_or_break_the_graph_stop_at_aot_eager():
    assert stages.AOT_EAGER.suits(replace(RESHAPED, context=Context(breaks=(0,))))
    assert stages.AOT_EAGER.suits(chain(("exp.default",), ("cos_.default",)))
    assert not stages.AOT_EAGER.suits(RESHAPED)
    assert not Compiled(backend="aot_eager").stages() and not Compiled(dynamic=True).stages()


def test_what_could_be_reached_leaves_out_other_devices_and_what_never_arrives(no_code):
    with stages.GRAPH_PASSES.entered():
        Compiled().build([Job(RESHAPED, lambda: [X.clone()])], CPU)
    on_cpu, on_gpu = (rewrites.registered(torch.device(name)) for name in ("cpu", "cuda"))
    assert {PAIR, Rewrite(PATTERNS, "fuse_attention._sfdp_pattern_1"), Rewrite(LOWERINGS, "cos")} <= on_cpu
    assert Rewrite(PATTERNS, "post_grad.unfuse_bias_add_to_pointwise") in on_gpu - on_cpu
    assert not {Rewrite(LOWERINGS, "cos_"), Rewrite(LOWERINGS, "linalg_qr")} & on_cpu


def test_the_site_of_a_wrong_pattern_is_found_without_generating_code(no_code, bad_pattern):
    assert site(THERE_AND_BACK, "Inductor", GRAPH_PASSES) == "the pattern joint_graph.pointless_permute_pair"


def test_the_site_of_a_wrong_pass(no_code, monkeypatch):
    from torch._inductor.fx_passes import post_grad

    def sine_for_cosine(graph):
        for node in graph.find_nodes(op="call_function", target=aten.cos.default):
            node.target = aten.sin.default

    monkeypatch.setattr(post_grad, "remove_assert_ops", sine_for_cosine)
    assert site(RESHAPED, "Inductor", GRAPH_PASSES) == "the pass remove_assert_ops"


def test_the_site_of_a_wrong_decomposition(no_code, monkeypatch):
    from torch._inductor import decomposition

    monkeypatch.setitem(decomposition.select_decomp_table(), aten.hardswish.default, torch.relu)
    case = chain(("silu.default",), ("hardswish.default",))
    assert site(case, "Inductor's decompositions", GRAPH_PASSES) == "the decomposition of aten.hardswish"


def test_the_site_of_a_wrong_lowering_is_not_its_neighbour(monkeypatch):
    from torch._inductor.lowering import lowerings

    monkeypatch.setitem(lowerings, aten.cos.default, lowerings[aten.sin.default])
    case = chain(("exp.default",), ("cos.default",))
    (result,) = results([case])
    assert result.reached == {Rewrite(LOWERINGS, "exp"), Rewrite(LOWERINGS, "cos")}
    finding = investigation.draft("compiled", result.failures[0]).with_analysis(blame="Inductor")
    assert Executor(Compiled(), CPU, Tolerances()).site(finding) == "the lowering of cos"


def located(case, suspects=()):
    (failure,) = results([case], GRAPH_PASSES)[0].failures
    return Executor(Compiled(), CPU, Tolerances()).locate(investigation.draft("compiled", failure), suspects)


def test_a_program_that_is_not_reduced_is_placed_at_its_pattern(no_code, bad_pattern):
    assert located(THERE_AND_BACK) == "the pattern joint_graph.pointless_permute_pair"


@pytest.mark.parametrize(
    ("call", "given"),
    [(("softmax.int", 0), ", given softmax's dim"), (("softmax.int", -1), ""), (("unsqueeze.default", 0), "")],
)
def test_a_patterns_site_names_the_unusual_arguments(no_code, bad_pattern, call, given):
    case = chain(("exp.default",), ("permute.default", (1, 0)), ("permute.default", (1, 0)), call)
    assert located(case) == f"the pattern joint_graph.pointless_permute_pair{given}"


def test_a_pass_does_not_explain_a_gross_failure_that_is_not_reduced(no_code, monkeypatch):
    from torch._inductor.fx_passes import post_grad

    def sine_for_cosine(graph):
        for node in graph.find_nodes(op="call_function", target=aten.cos.default):
            node.target = aten.sin.default

    monkeypatch.setattr(post_grad, "remove_assert_ops", sine_for_cosine)
    assert located(RESHAPED, ["the pass remove_assert_ops"]) == ""


def test_only_a_batchs_own_library_is_built_without_debug_tables(monkeypatch):
    from torch._inductor import cpp_builder

    commands, run = [], cpp_builder.run_compile_cmd
    monkeypatch.setattr(cpp_builder, "run_compile_cmd", lambda line, cwd: (commands.append(line), run(line, cwd)))
    # A number that no cache has met, so that the compiler runs.
    case = chain(("mul.Tensor", 1 + uuid.uuid4().int % 10**9 / 10**9), ("cos.default",))
    for alone in (False, True):
        commands.clear()
        assert results([case], alone=alone)[0].last.status == "pass"
        assert sum("-g0" in line for line in commands) == (not alone) and commands
