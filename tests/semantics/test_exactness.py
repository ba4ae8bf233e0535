"""Programs on whole numbers are compared exactly, and only writes that have no one meaning are left out."""

import pytest
import torch

from difftest.backends import Backend, Script, Traits
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step
from difftest.core.finding import Sample
from difftest.core.runtime import tensors
from difftest.core.tolerances import Tolerances
from difftest.engine.execution.batch_runner import BatchRunner
from difftest.engine.execution.heartbeat import Heartbeat
from difftest.engine.execution.trials import Trial
from difftest.semantics import exactness, operators
from difftest.semantics.unspecified import overlaps
from difftest.strategies.generators import Drawn

X, Y = InputRef(0), InputRef(1)


class Spoiling(Backend):
    """Eager, with `error` added to the last element of its result."""

    name = "spoiling"
    traits = Traits(batch=2)

    def __init__(self, error):
        self._error = error

    def build_one(self, job, device):
        def run(*arguments):
            result = job.function(device)(*arguments)
            if self._error:
                result[-1] += self._error
            return result

        return run

    def script(self, case, device, single):
        return Script([])


def program(calls, *values):
    inputs = tuple(Input(f"x{i}", v.dtype, tuple(v.shape), v.stride(), 0, i) for i, v in enumerate(values))
    return Case(tuple(Call(f"aten.{op}", tuple(args)) for op, *args in calls), (Step(inputs),)), values


def status(case, values, error=0):
    trial = Trial.of(Drawn("programs", case), [Sample(values)])
    ((_, result),) = BatchRunner(Spoiling(error), tensors.CPU, Tolerances(), Heartbeat()).examine([trial])
    return result.last.status


def doubled_plus_one(x):
    return program([("mul.Tensor", X, 2), ("add.Tensor", ResultRef(0), 1)], x)


def test_whole_numbers_get_no_budget():
    whole = torch.tensor([3.0, 80.0], dtype=torch.bfloat16)
    assert status(*doubled_plus_one(whole)) == "pass"
    assert status(*doubled_plus_one(whole), error=1) == "fail"
    assert status(*doubled_plus_one(whole + torch.tensor([0.5, 0]).bfloat16()), error=1) == "pass"


@pytest.mark.parametrize(
    ("x", "exact"),
    [
        (torch.tensor([1000.0]), True),
        (torch.tensor([2.0**23]), False),
        (torch.tensor([200.0], dtype=torch.bfloat16), False),
        (torch.tensor([100], dtype=torch.int8), False),
        (torch.tensor([torch.inf]), False),
    ],
    ids=str,
)
def test_a_program_is_exact_only_while_its_dtype_holds_every_number(x, exact):
    assert exactness.holds(*doubled_plus_one(x)) is exact


def test_a_write_through_a_view_of_another_dtype_is_judged():
    calls = [("view.dtype", X, torch.int32), ("add_.Tensor", ResultRef(0), 2**23), ("neg.default", X)]
    case, values = program(calls, torch.tensor([1.0, 3.0]))
    assert (status(case, values), status(case, values, error=1)) == ("pass", "fail")
    assert status(case, (torch.tensor([1.1, 3.0]),)) == "undecided"


def test_computed_indices_may_repeat_if_they_bring_the_same_value():
    calls = [("arange.default", 4), ("remainder.Scalar", ResultRef(0), 2), ("index_put.default", X, (ResultRef(1),), Y)]
    case, values = program(calls, torch.zeros(3), torch.tensor([5.0, 6, 5, 6]))
    assert (status(case, values), status(case, values, error=1)) == ("pass", "fail")
    assert status(case, (values[0], torch.tensor([5.0, 6, 7, 6]))) == "undecided"


@pytest.mark.parametrize(
    ("op", "arguments", "defined"),
    [
        ("aten.copy_.default", lambda x: (x[::2], x[1::2]), True),
        ("aten.copy_.default", lambda x: (x[1:], x[:-1]), False),
        ("aten.add_.Tensor", lambda x: (x[:], x[:]), True),
        ("aten.add_.Tensor", lambda x: (x.view(2, 2), x.view(2, 2).t()), False),
        ("aten.add_.Tensor", lambda x: (x.unfold(0, 2, 1), 1), False),
        ("aten.add_.Tensor", lambda x: (x[:1], x.view(torch.int16)[1:2]), False),
        ("aten.add_.Tensor", lambda x: (x[:1], x.view(torch.int16)[2:3]), True),
        ("aten._foreach_add_.Scalar", lambda x: ([x[:2], x[2:]], 1), True),
        ("aten._foreach_add_.Scalar", lambda x: ([x, x], 1), False),
        ("aten.scatter.src", lambda x: (x, 0, torch.tensor([1, 1]), torch.ones(3)), True),
        ("aten.index_copy.default", lambda x: (x, 0, torch.tensor([1, 1]), x[:2]), False),
    ],
)
def test_which_writes_have_one_meaning(op, arguments, defined):
    assert (not overlaps.collision(op, operators.bind(op, arguments(torch.arange(4.0)), {}))) is defined
