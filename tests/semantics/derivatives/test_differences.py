import pytest
import torch

from difftest.core.case import Function
from difftest.core.runtime.tensors import CPU
from difftest.semantics.derivatives.claims import Claim
from difftest.semantics.derivatives.differences import Forward, NoDifferences
from difftest.semantics.reference.tape import Tape
from difftest.strategies import examples


def forward_of(function, x):
    case, values = examples.case_of(Function.of(function), (x,), {})
    return Forward(case, values, Tape(CPU), [0])


def gradient_claim(function, x):
    forward = forward_of(function, x)
    return Claim(forward, (x,), [0], [], 0, torch.ones_like(forward.here))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("method", ["quickly", "carefully"])
def test_the_error_estimate_is_small_and_holds(order, method):
    x = torch.linspace(-3, 3, 50)
    found = getattr(forward_of(torch.sin, x), method)([{0: torch.ones(50, dtype=torch.float64)}] * order)
    exact = x.double().cos() if order == 1 else -x.double().sin()
    assert ((found.value - exact).abs() <= 8 * found.error).all()
    assert found.error.max() < 1e-4


def test_the_error_at_a_kink_is_as_large_as_the_kink_and_a_smaller_step_gets_past_a_near_one():
    forward = forward_of(torch.abs, torch.tensor([0.0, 1e-3, 1.0]))
    along = [{0: torch.ones(3, dtype=torch.float64)}]
    assert (forward.quickly(along).error > 0.01).tolist() == [True, True, False]
    assert (forward.carefully(along).error > 0.01).tolist() == [True, False, False]


def test_a_fine_staircase_is_not_taken_for_a_slope():
    forward = forward_of(lambda x: x.round(decimals=6), torch.tensor([0.3337771], dtype=torch.float64))
    found = forward.carefully([{0: torch.ones(1, dtype=torch.float64)}])
    assert found.value.abs() <= 8 * found.error


def test_the_forward_keeps_the_epsilon_of_the_tested_dtype_and_casts_do_not_round():
    x = torch.tensor([1e-4, -2e-4])
    forward = forward_of(lambda x: torch.rms_norm(x, [2]).half(), x)
    torch.testing.assert_close(forward.here, torch.rms_norm(x.double(), [2], eps=torch.finfo(torch.float32).eps))


def test_random_numbers_have_no_differences():
    with pytest.raises(NoDifferences, match="random"):
        forward_of(lambda x: x * torch.rand_like(x), torch.ones(3))


@pytest.mark.parametrize("wrong", [1.001, 0.0, torch.nan])
def test_one_wrong_element_of_a_gradient_is_found_among_many(wrong):
    x = torch.linspace(-1, 1, 300, dtype=torch.float64)
    claim, gradient = gradient_claim(lambda x: x.exp().sum(), x), x.exp()
    assert claim.answer(gradient).confirmed == 1
    gradient[217] *= wrong
    found = claim.answer(gradient).wrong
    assert (found.index, found.expected) == (217, pytest.approx(float(x[217].exp())))


def test_ties_that_are_straight_along_every_line_are_excused_and_a_wrong_element_beside_them_is_not():
    x = torch.tensor([[1.0, 1, 1], [1, 2, 3]], dtype=torch.float64)
    claim = gradient_claim(lambda x: x.median(1).values, x)
    assert claim._wrong_alone(0, torch.tensor([1.0, 0, 0, 0, 1, 0]).double(), torch.zeros(6)) is None
    assert claim._wrong_alone(4, torch.tensor([1.0, 0, 0, 0, 2, 0]).double(), torch.zeros(6)).expected == pytest.approx(
        1
    )
