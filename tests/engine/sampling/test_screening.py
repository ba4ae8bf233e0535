"""Screening picks the cases that are built. The faults are planted in Inductor's own tables."""

import random

import pytest
import torch

from difftest.backends import Compiled
from difftest.backends.errors import DidNotRun
from difftest.core.runtime import internals
from difftest.core.tolerances import Tolerances
from difftest.core.triggers import Trigger
from difftest.engine.sampling.sampler import CaseKey, Mode
from difftest.engine.sampling.screening import Screener
from difftest.engine.workers.executor import Executor
from difftest.strategies import examples
from difftest.strategies.generators import Drawn

pytestmark = pytest.mark.slow
aten = torch.ops.aten
X = torch.randn(2, 3, 7, 6, generator=torch.Generator().manual_seed(0))
INDEX = torch.tensor([5, -1, 0, 5])


@pytest.fixture
def lowerings():
    Compiled().prepare(X.device)
    from torch._inductor import lowering

    before = dict(lowering.lowerings)
    yield lowering.lowerings
    lowering.lowerings.update(before)


@pytest.mark.parametrize(
    ("op", "args"),
    [
        (aten.add.Tensor, (X.transpose(2, 3), X[0, 0, :, 0])),
        (aten.mul.Tensor, (X.half(), 3)),
        (aten.amax.default, (X[..., ::2], [1, 2])),
        (aten.argmin.default, (X.flatten(1), 1)),
        (aten.avg_pool2d.default, (X, [3, 2], [2, 2], [1, 0])),
        (aten.constant_pad_nd.default, (X, [1, -2], 5.0)),
        (aten.gather.default, (X[0, 0, 0], 0, INDEX.abs())),
        (aten.index.Tensor, (X, [None, None, INDEX])),
    ],
    ids=str,
)
def test_lowered_loops_give_what_eager_gives(lowerings, op, args):
    from difftest.backends.inductor import loops

    run = loops.lower(op, args, {})
    given = [leaf for leaf in internals.tree_leaves(args) if isinstance(leaf, torch.Tensor)]
    torch.testing.assert_close(run(given), op(*args))


def test_a_call_that_is_handed_to_aten_is_not_screened():
    with pytest.raises(DidNotRun):
        Compiled().imitation()(lambda: torch.linalg.cholesky_ex(torch.empty(0, 0)))


def forget_negative_alpha(lowerings):
    right = lowerings[aten.sub.Tensor]
    lowerings[aten.sub.Tensor] = lambda a, b, alpha=1: right(a, b, alpha=abs(alpha))


def chosen(executor, count):
    return list(executor.choose([CaseKey("aten.sub.Tensor", index, Mode.OPEN) for index in range(count)]))


def test_the_first_build_is_of_a_case_that_shows_the_fault(lowerings):
    assert not chosen(Executor(Compiled(), X.device, Tolerances()), 1)[0].suspect
    forget_negative_alpha(lowerings)
    executor = Executor(Compiled(), X.device, Tolerances())
    (case_key,) = chosen(executor, 1)
    (trial,) = executor.trials([case_key])
    assert dict(trial.drawn.case.calls[0].kwargs)["alpha"] < 0
    assert (0, case_key.suspect) in trial.checks


def test_with_no_time_to_screen_a_case_is_still_chosen(lowerings):
    forget_negative_alpha(lowerings)
    (case_key,) = Executor(Compiled(), X.device, Tolerances()).choose([CaseKey("aten.sub.Tensor", 0, Mode.OPEN)], 0.0)
    assert not case_key.suspect and not case_key.unsettled


def test_what_a_finding_explains_is_passed_over(lowerings):
    forget_negative_alpha(lowerings)
    executor = Executor(Compiled(), X.device, Tolerances())
    (executor.avoid({"sub": [(Trigger("argument alpha", "in", ("negative", "a negative fraction")),)]}))
    assert not chosen(executor, 1)[0].suspect


def suspects(op, *args):
    case, _ = examples.case_of(op, args, {})
    return Screener(Compiled().imitation(), Tolerances()).suspects(Drawn(op, case), random.Random(0))


def test_a_wrong_backward_is_seen_through_its_forward(lowerings):
    x = X.clone().requires_grad_()
    assert not suspects("aten.avg_pool2d.default", x, [2, 2])
    right = lowerings[aten.avg_pool2d_backward.default]
    lowerings[aten.avg_pool2d_backward.default] = lambda *args: right(*args[:-1], 1)
    assert suspects("aten.avg_pool2d.default", x, [2, 2])
