"""Programs about memory, whole patterns and formulas: what they reach, and what a planted fault is cut down to."""

import contextlib
import math
import random
from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from difftest import corpus
from difftest.backends import Backend, Script, Traits
from difftest.core.case import PROGRAMS, Formula, ResultRef, ScalarRef
from difftest.core.runtime import tensors
from difftest.core.text import source
from difftest.core.tolerances import Tolerances
from difftest.engine.execution.trials import Trial
from difftest.engine.reduce.passes import calls, signature
from difftest.engine.reduce.reducer import Reducer
from difftest.engine.sampling.sampler import CaseKey, Mode
from difftest.engine.storage import cases
from difftest.engine.triage import investigation
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import InProcess
from difftest.repro import description
from difftest.semantics import custom_operators, exactness, operators
from difftest.strategies import rules
from difftest.strategies.choices import Choices, Rejected
from difftest.strategies.draw import Scope
from difftest.strategies.program import rewrites, variations
from difftest.strategies.program.growth import Growth
from difftest.strategies.program.programs import Programs, is_exact
from difftest.strategies.program.sketch import Sketch
from difftest.strategies.program.wiring import Link, Size
from difftest.strategies.tensor import distinct, values

pytestmark = pytest.mark.filterwarnings("ignore")


def generator(kind, most=8):
    programs = Programs(Scope(gradients=False), corpus.load(), most)
    programs.kinds = [kind]
    return programs


def draws(programs, count):
    found = []
    for seed in range(count):
        with contextlib.suppress(Rejected):
            found.append(programs.draw(random.Random(seed).randrange))
    return found


@pytest.fixture(scope="module")
def memory():
    return draws(generator("memory"), 160)


def whole_numbers(case):
    return distinct.fill(case, 0)


def test_programs_about_memory_are_exact_and_mostly_write(memory):
    assert len(memory) >= 155 and all(is_exact(drawn) and 2 <= len(drawn.case.calls) <= 8 for drawn in memory)
    assert sum(exactness.holds(drawn.case, whole_numbers(drawn.case)) for drawn in memory) >= 0.9 * len(memory)
    assert sum(any("_." in op for op in drawn.case.ops) for drawn in memory) >= 0.8 * len(memory)


def test_no_two_elements_of_the_inputs_are_alike(memory):
    case = next(
        case
        for case in (drawn.case for drawn in memory)
        if len(case.inputs) == 2 and {(item.dtype, item.is_dense) for item in case.inputs} == {(torch.float32, True)}
        if not case.writes_with_overlap
    )
    every = torch.cat([value.flatten() for value in whole_numbers(case)])
    assert len(every.unique()) == len(every)


def writes_through_computed_index(case):
    writes = (call for call in case.calls if call.target == "aten.index_put_.default")
    return any(isinstance(index, ResultRef) for call in writes for index in call.args[1])


@pytest.mark.parametrize(
    "has",
    [
        lambda case: case.writes_with_overlap,
        writes_through_computed_index,
        lambda case: any(map(operators.reshapes_in_place, case.ops)),
        lambda case: any(map(custom_operators.is_custom, case.ops)),
        lambda case: any("_foreach" in op for op in case.ops),
        lambda case: {"aten.slice_scatter.default", "aten.copy_.default"} <= set(case.ops),
        *(lambda case, op=op: f"aten.{op}" in case.ops for op in ("view.dtype", "as_strided.default")),
        lambda case: "aten._local_scalar_dense.default" in case.ops,
        lambda case: {"aten.nonzero.default", "aten.masked_select.default"} & set(case.ops),
    ],
)
def test_each_way_to_meet_memory_is_drawn_replayed_and_stored(memory, has):
    drawn = next(drawn for drawn in memory if has(drawn.case))
    assert generator("memory").replay(drawn.answers).case == drawn.case
    assert cases.decode(cases.encode(drawn.case), False, None) == drawn.case


def written(pattern, seed, change=None):
    choices, growth = Choices(random.Random(seed).randrange), Growth(Scope())
    sketch = Sketch(growth, rules.table(), 20)
    pattern(rewrites.Writer(sketch, choices, torch.float32, square=True))
    if change:
        variations.Variations(sketch, choices).change(change)
    sketch.flush()
    return growth.case()


@pytest.mark.parametrize("pattern", dict.fromkeys(rewrites.PATTERNS), ids=lambda pattern: pattern.__name__)
def test_every_pattern_runs_as_it_is_written(pattern):
    assert all(len(written(pattern, seed).calls) >= 2 for seed in range(3))


@pytest.mark.parametrize("change", dict.fromkeys(variations.KINDS))
def test_each_kind_of_change_keeps_the_pattern_and_changes_it(change):
    changed = 0
    for seed in range(6):
        with contextlib.suppress(Rejected):
            plain, case = written(rewrites.layers.layer_norm, seed), written(rewrites.layers.layer_norm, seed, change)
            assert (Counter(plain.ops) - Counter(case.ops)).total() <= 1 and len(case.calls) <= len(plain.calls) + 1
            changed += case != plain
    assert changed >= 3


def test_a_formula_means_in_source_what_it_means_at_each_step():
    programs, signs, scalars = generator("pattern", 4), set(), 0
    for seed, drawn in enumerate(draws(programs, 120)):
        case = programs.extend(drawn, random.Random(seed), 2, wild=True).case
        function = source.function([case], "cpu", operators.callee)
        for index, step in enumerate(case.steps):
            given = whole_numbers(case.at(index))
            ours = function(*tensors.place(step.inputs, given).tensors, *step.scalars)[0]
            theirs = operators.execute(case.at(index), tensors.place(step.inputs, given).tensors, tensors.CPU)
            assert all(map(tensors.same_bits, tensors.flatten(ours), tensors.flatten(theirs)))
        inside = [leaf for call in case.calls for leaf in call.leaves() if isinstance(leaf, Formula)]
        for formula in inside:
            signs.add(formula.sign)
            scalars += isinstance(formula.left, ScalarRef)
            inside += [side for side in (formula.left, formula.right) if isinstance(side, Formula)]
        assert cases.decode(cases.encode(case), False, None) == case
    assert signs >= {"%", "**", "round", "//"} and signs & {"min", "max"} and signs & {"<", "<=", ">", "==", "!="}
    assert scalars


def stale_reads(fn):
    """A compiler that reads a view as it was when it was taken, whatever was written to its base since."""

    class Mode(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op is torch.ops.aten.clone.default:
                args = (self.before.get(id(args[0]), (None, args[0]))[1],)
            result = op(*args, **(kwargs or {}))
            if op.is_view and torch.is_tensor(result):
                self.before[id(result)] = result, result.clone()
            return result

    def tested(*args):
        with Mode() as mode:
            mode.before = {}
            return fn(*args)

    return tested


def careless_attention(fn):
    """A compiler that takes every softmax of scaled scores to be along the last dimension."""

    class Mode(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op is torch.ops.aten._softmax.default and self.seen[-1:] == ["div"] and "bmm" in self.seen:
                args = (args[0], -1, False)
            self.seen.append(op.overloadpacket.__name__)
            return op(*args, **(kwargs or {}))

    def tested(*args):
        with Mode() as mode:
            mode.seen = []
            return fn(*args)

    return tested


class Planted(Backend):
    name = "planted"
    traits = Traits(batch=8, value_sets=1)

    def __init__(self, fault):
        self._fault = fault

    def build_one(self, job, device):
        return self._fault(job.function(device))

    def script(self, case, device, single):
        lines = [*source.copy_of(self._fault), f"tested = {self._fault.__name__}(fn)"]
        return Script(lines, ["from torch.utils._python_dispatch import TorchDispatchMode"])


class RemainderAsInC(Backend):
    name = "remainder"
    traits = Traits(batch=8, value_sets=1, dynamic=True)

    def build_one(self, job, device):
        def in_c(leaf):
            if not isinstance(leaf, Formula):
                return leaf
            left, right = in_c(leaf.left), in_c(leaf.right)
            if leaf.sign == "%" and isinstance(right, int) and right < 0:
                return Formula("%", left, -right)
            return Formula(leaf.sign, left, right)

        case = replace(job.case, calls=tuple(call.map(in_c) for call in job.case.calls))
        function = source.function([case], "cpu", operators.callee)
        return lambda *arguments: function(*arguments)[0]

    def script(self, case, device, single):
        return Script(["tested = fn"])


def reduced(backend, programs, items=None):
    """The first failure, after the reducer's passes, with its reproducer."""
    executor = Executor(backend, tensors.CPU, Tolerances(), lambda op: programs)
    client = ExecutorClient(InProcess(lambda: {"planted": executor}), "planted")
    items = items or (CaseKey(PROGRAMS, n, Mode.OPEN, 0) for n in range(400))
    results = (result for item in items for _, result in client.examine([item]))
    failure = next(failure for result in results for failure in result.failures if failure.verdict.kind != "error")
    reducer = Reducer(client, failure, math.inf)
    calls.fewest(reducer)
    signature.simplest(reducer)
    return investigation.with_reproducer(client, investigation.draft("planted", reducer.best), try_out=False)


def run_reproducer(finding):
    exec(finding.analysis.files["repro.py"], {"inf": math.inf})


def test_a_stale_read_is_cut_down_to_a_view_a_write_and_a_read():
    finding = reduced(Planted(stale_reads), generator("memory", 5))
    case = finding.observed.case
    assert len(case.calls) == 3 and case.ops[-1] == "aten.clone.default" and case.elements <= 4
    with pytest.raises(AssertionError):
        run_reproducer(finding)


def test_a_careless_rewrite_is_met_and_cut_down(monkeypatch):
    monkeypatch.setattr(rewrites, "PATTERNS", [rewrites.attention.attention])
    monkeypatch.setattr(variations, "KINDS", ["dim"])
    finding = reduced(Planted(careless_attention), generator("pattern"))
    case = finding.observed.case
    assert [operators.stem(op) for op in case.ops] == ["matmul", "div", "softmax"] and case.elements <= 16
    with pytest.raises(AssertionError):
        run_reproducer(finding)


def test_a_wrong_formula_is_cut_down_to_its_own_arithmetic():
    programs, growth = generator("pattern"), Growth(Scope())
    sketch = Sketch(growth, rules.table(), 3)
    (sketch.input((5, 7), torch.float32).sin() * 2).sum([0])
    sketch.flush()
    first, product, last = growth.wiring
    size = Size(Link(0, "self"), 1, 7, symbolic=True)
    formula = Formula("max", Formula("%", Formula("*", size, size), -5), -9)
    product = replace(product, arguments=tuple((dict(product.arguments) | {"other": formula}).items()))
    answers = {name: choice.value for name, choice in growth.made.items()} | {"wiring": (first, product, last)}
    finding = reduced(RemainderAsInC(), programs, [Trial.of(programs.replay((answers,)), [values.Recipe()])])
    (call,) = finding.observed.case.calls
    (formula,) = (leaf for leaf in call.leaves() if isinstance(leaf, Formula))
    assert formula.sign == "%" and ".shape[" in (script := finding.analysis.files["repro.py"].decode())
    assert "% -5" in script and "max(" not in script
    assert "% -5" in description.calls(finding)[0]
    run_reproducer(finding)
