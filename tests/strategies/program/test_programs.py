"""Programs and dynamic cases: valid by construction, and reaching what compilers rewrite."""

import contextlib
import random

import pytest
import torch

from difftest import corpus
from difftest.core.case import Call, Case, Formula, Input, InputRef, ResultRef, ScalarRef, SizeRef, Step
from difftest.core.runtime import tensors
from difftest.core.text import source
from difftest.semantics import operators
from difftest.strategies import symbols
from difftest.strategies.choices import Rejected
from difftest.strategies.draw import Scope
from difftest.strategies.program import idioms, wiring
from difftest.strategies.program.patterns import kind_of
from difftest.strategies.program.programs import Programs
from difftest.strategies.tensor import values


@pytest.fixture(scope="module")
def programs():
    generator = Programs(Scope(), corpus.load(), 12)
    generator.kinds = ["calls", "calls", "calls", "calls", "subgraph"]
    return generator


@pytest.fixture(scope="module")
def drawn(programs):
    found = []
    for seed in range(150):
        with contextlib.suppress(Rejected):
            found.append(programs.draw(random.Random(seed).randrange))
    return found


def results(case):
    held = tensors.place(case.inputs, values.fill(case, values.Recipe("ordinary", 99))).tensors
    return tensors.flatten(operators.execute(case, held, tensors.CPU))


def chains(case):
    """The kinds along each path of three calls or fewer."""
    paths = []
    for call in case.calls:
        feeders = {leaf.call for leaf in call.leaves() if isinstance(leaf, ResultRef)}
        own = (kind_of(call.target),)
        paths.append({own, *(path[-2:] + own for feeder in feeders for path in paths[feeder])})
    return set().union(*paths)


def test_programs_run_and_stay_mostly_finite_on_other_values(drawn):
    finite = []
    for program in drawn:
        with contextlib.suppress(RuntimeError):  # an integer division by a computed zero
            finite.append(all(bool(result.isfinite().all()) for result in results(program.case)))
    assert len(finite) >= 145 and sum(finite) >= 0.85 * len(finite)
    assert (
        min(len(program.case.calls) for program in drawn) == 2
        and 10 <= max(len(program.case.calls) for program in drawn) <= 12
    )


def test_the_answers_give_the_program_again(programs, drawn):
    assert all(programs.replay(program.answers).case == program.case for program in drawn[:60])


@pytest.mark.parametrize(
    "chain",
    [
        ("view", "pointwise", "reduction"),
        ("product", "pointwise"),
        ("pointwise", "activation"),
        ("product", "norm"),
        ("view", "write"),
        ("constant", "pointwise"),
        ("cast", "reduction"),
    ],
)
def test_what_compilers_rewrite_is_reached(drawn, chain):
    assert any(chain in chains(program.case) for program in drawn)


def test_every_idiom_can_be_drawn_and_names_only_real_operators(programs):
    assert programs.patterns.idioms == list(idioms.IDIOMS)
    stems = {operators.stem(op) for op in programs.patterns.ops}
    assert {stem for group in idioms.GROUPS.values() for stem in group.split()} <= stems


@pytest.mark.parametrize("idiom", [("pad", "conv"), ("conv", "batchnorm"), ("split", "join"), ("matmul", "transpose")])
def test_an_idiom_s_calls_mostly_come_to_feed_each_other(idiom):
    generator = Programs(Scope(), corpus.load(), 2)
    generator.kinds, generator.patterns.idioms = ["calls"], [idiom]
    first, second = (idioms.GROUPS[group].split() for group in idiom)
    cases = [generator.draw(random.Random(seed).randrange).case for seed in range(40)]
    fed = [case for case in cases if any(isinstance(leaf, ResultRef) for leaf in case.calls[1].leaves())]
    assert sum(operators.stem(c.ops[0]) in first and operators.stem(c.ops[1]) in second for c in fed) >= 10


def test_results_are_shared_and_several_are_returned(drawn):
    def shares(case):
        read = [leaf for call in case.calls for leaf in set(call.leaves()) if isinstance(leaf, ResultRef)]
        return len(set(read)) < len(read)

    assert sum(shares(program.case) for program in drawn) >= 20
    assert sum(len(program.case.outputs) > 1 for program in drawn) >= 30
    assert any(
        call.target == "aten.mul.Tensor" and call.args[1] == 1 for program in drawn for call in program.case.calls
    )


def test_a_call_that_loses_its_feeder_gets_an_input_of_the_same_sizes(programs, drawn):
    kept = 0
    for program in drawn[:40]:
        nodes = program.answers[0]["wiring"]
        last = programs.replay(({**program.answers[0], "wiring": wiring.only(nodes, {nodes[-1].number})},))
        kept += last is not None and {i.sizes for i in last.case.inputs} == {i.sizes for i in program.parts[-1].inputs}
    assert kept >= 38


def test_only_the_chosen_operators_are_called():
    ops = ["aten.mm.default", "aten.relu.default"]
    generator = Programs(Scope(dtypes=(torch.float16,)), corpus.load(), 3, ops)
    cases = [generator.draw(random.Random(seed).randrange).case for seed in range(10)]
    assert {op for case in cases for op in case.ops} == set(ops)
    assert {item.dtype for case in cases for item in case.inputs} == {torch.float16}


def test_a_piece_of_a_model_gets_answers_that_make_it_again(programs):
    x, weight = Input("a", torch.float32, (5, 12), (12, 1), 0, 0), Input("b", torch.float32, (24, 12), (12, 1), 0, 1)
    calls = (
        Call("aten.linear.default", (InputRef(0), InputRef(1))),
        Call("aten.view.default", (ResultRef(0), (5, 3, 8))),
        Call("aten.softmax.int", (ResultRef(1), -1)),
    )
    near = programs.replay(programs.nearest(Case(calls, (Step((x, weight)),))).answers).case
    assert near.calls == calls and [item.sizes for item in near.inputs] == [(5, 12), (24, 12)]


def attention_steps():
    def step(batch, heads, size, scale):
        x = Input("x", torch.float32, (batch, heads * size, 3), (heads * size * 3, 3, 1), 0, 0)
        y = Input("y", torch.float32, (batch, heads, size), (heads * size, size, 1), 0, 1)
        return Step((x, y), (batch * 3, scale, scale + 0.5))

    call = Call("aten.add.Tensor", (InputRef(0), tuple(map(ScalarRef, range(3)))))
    return Case((call,), (step(2, 3, 5, 2.0), step(7, 2, 4, 3.0)))


def test_dimensions_are_named_with_their_ties_and_products():
    case = symbols.name_dimensions(attention_steps())
    names = {(dimension.index, dimension.dim): dimension.name for dimension in case.dimensions}
    assert names[0, 0] == names[1, 0] and not case.is_dynamic(0, 2)
    assert sorted(names[0, 1].split(" * ")) == sorted([names[1, 1], names[1, 2]])


def test_numbers_that_follow_from_others_are_worked_out_in_the_function():
    before = attention_steps()
    case = symbols.derive_numbers(before)
    assert case.calls[0].args[1] == (Formula("*", SizeRef(0, 0), 3), ScalarRef(0), Formula("+", ScalarRef(0), 0.5))
    assert "[x.shape[0] * 3, n0, n0 + 0.5]" in source.body(case, "cpu")[0][0]
    assert [case.at(step) for step in (0, 1)] == [before.at(step) for step in (0, 1)]


def test_a_sequence_cut_to_one_step_keeps_its_symbols(programs, drawn):
    extended = (programs.extend(program, random.Random(1), 4, wild=False) for program in drawn)
    whole = next(program for program in extended if program.case.dimensions and program.case.symbolic)
    first = programs.replay(whole.answers[:1]).case
    assert len(first.steps) == 1 and first.dimensions and first.symbolic
    assert first.at(0) == whole.case.at(0)
