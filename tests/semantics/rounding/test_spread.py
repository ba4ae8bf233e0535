import itertools

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from difftest.semantics.bounds import LAST_STAGE
from difftest.semantics.rounding.perturbation import Perturbation, Style

EPS = torch.finfo(torch.float32).eps


def width(reference, view, stage=LAST_STAGE, unit=0.0):
    """The spread of a result of one element, relative to its size."""
    spread = reference.spread(view, stage, unit)
    return float((spread.high - spread.low) / reference.values[view].abs())


def test_an_exact_operator_has_no_spread(taped):
    assert width(*taped(torch.relu, torch.tensor([0.3]))) == 0


def test_one_multiplication_spreads_by_a_few_ulps(taped):
    assert EPS < width(*taped(torch.mul, torch.tensor([0.3]), torch.tensor([0.7]))) < 8 * EPS


def test_the_spread_grows_with_the_length_of_a_sum_and_with_the_unit(taped):
    short, long = (taped(torch.sum, torch.ones(length)) for length in (4, 4000))
    assert 50 * width(*short) < width(*long) < width(*short, unit=2.0**-8)


def test_only_the_formula_shows_cancellation_inside_an_operator(taped):
    reference, view = taped(F.gelu, torch.tensor([-4.0]))
    widths = [width(reference, view, stage) for stage in range(LAST_STAGE + 1)]
    assert all(earlier <= later for earlier, later in itertools.pairwise(widths))
    assert widths[-1] > 100 * widths[2] > 0


def test_a_formula_that_squares_a_length_is_given_up_before_it_takes_the_memory(taped):
    class Largest(TorchDispatchMode):
        elements = 0

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            self.elements = max(self.elements, result.numel() if torch.is_tensor(result) else 0)
            return result

    reference, view = taped(lambda x: x.cumsum(0), torch.ones(3000))
    with Largest() as largest:
        spread = reference.spread(view, LAST_STAGE)
    assert 3000 <= largest.elements < 3000**2 and 0 < float(spread.high[-1] - spread.low[-1]) < 3


def test_a_perturbation_is_seeded_bounded_and_never_negligible():
    ones = torch.ones(100, dtype=torch.float64)
    first, again, other = (Perturbation(Style("random", seed=seed)).move(ones, 0.25) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert 0.125 <= (first - 1).abs().min() <= (first - 1).abs().max() <= 0.25
