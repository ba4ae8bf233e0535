"""A write between forward and backward, and a random mask: honest backends pass, and faulty ones beside them fail."""

import pytest
import torch

from difftest.backends import Backend, Traits
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step
from difftest.core.context.data import Context, Kind
from difftest.core.tolerances import Tolerances
from difftest.engine.execution.batch_runner import BatchRunner
from difftest.engine.execution.heartbeat import Heartbeat
from difftest.engine.execution.trials import Trial
from difftest.strategies.generators import Drawn
from difftest.strategies.tensor.values import Recipe

STEPS = (Step((Input("x0", torch.float32, (64,), (1,), 0, 0, requires_grad=True),)),)
SINE = Call("aten.sin.default", (InputRef(0),))
TWO_CALLS = Case((SINE, Call("aten.neg.default", (ResultRef(0),))), STEPS, context=Context(late_writes=True))
MASKING = (Call("aten.rand_like.default", (ResultRef(0),)), Call("aten.mul.Tensor", (ResultRef(0), ResultRef(1))))
MASKED = Case((SINE, *MASKING), STEPS, (ResultRef(2), ResultRef(1)), context=Context(draws=(1,), masking=(1, 2)))


def verdict(case, function):
    class Given(Backend):
        traits = Traits(batch=2, contexts=frozenset(Kind))

        def build_one(self, job, device):
            return function

    runner = BatchRunner(Given(), torch.device("cpu"), Tolerances(), Heartbeat())
    ((_, result),) = runner.examine([Trial.of(Drawn("programs", case), [Recipe("ordinary", 1)])])
    return result.last


def negated_sine(save):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.read = save(context, x)
            return -x.sin()

        @staticmethod
        def backward(context, upstream):
            return -upstream * context.read().cos()

    return Function.apply


def checked(context, x):
    context.save_for_backward(x)
    return lambda: context.saved_tensors[0]


@pytest.mark.parametrize("save", [checked, lambda context, x: x.clone().clone], ids=["raises", "keeps a copy"])
def test_a_backward_may_raise_or_stay_right_after_a_write(save):
    assert verdict(TWO_CALLS, negated_sine(save)).status == "pass"


def test_a_backward_that_reads_what_was_written_since_fails():
    stale = negated_sine(lambda context, x: x.detach)
    found = verdict(TWO_CALLS, stale)
    assert (found.kind, found.evidence.late_write) == ("gradient", ("input", 0))
    assert found.message.startswith("after x0 is overwritten, the backward raises nothing")
    assert verdict(Case(TWO_CALLS.calls, STEPS), stale).status == "pass"


def test_a_program_is_judged_on_the_numbers_that_the_backend_drew():
    def masked(x, wrong=0.0):
        mask = torch.rand_like(x)
        return x.sin() * mask + wrong * (torch.arange(64) == 7), mask

    honest = verdict(MASKED, masked)
    assert (honest.status, honest.excused) == ("pass", 0)
    assert verdict(MASKED, lambda x: masked(x, 0.01)).evidence.element == (7,)


def test_a_backward_with_a_mask_of_its_own_fails():
    def masked(x):
        mask, other = torch.rand_like(x), x.sin() * torch.rand_like(x)
        return other - other.detach() + x.sin().detach() * mask, mask

    assert verdict(MASKED, masked).kind == "gradient"
