import math

import pytest
import torch

import difftest
from difftest.semantics.unspecified import ties

tensor, inf = torch.tensor, math.inf
# The first element of each result is open, and the second is not.
OPEN = {
    "a cast out of range": (lambda x: x.char(), tensor([300.0, 3.0])),
    "signed overflow": (torch.neg, tensor([-128, 5]).char()),
    "a partial sum": (lambda x: x.sum(1), tensor([[3e38, -3e38], [1, 2]])),
    "a partial product": (lambda x: x.prod(1), tensor([[1e30, 1e30, 1e-30], [1, 2, 3]])),
    "the root of minus infinity": (lambda x: x.pow(0.5), tensor([-inf, 4])),
    "the sign of a NaN": (torch.signbit, tensor([math.nan, -1])),
    "a tie that is used": (lambda x: x.argmax(1) + 1, tensor([[2.0, 2], [1, 2]])),
}


@pytest.mark.parametrize("name", OPEN)
def test_only_the_unspecified_element_is_open(taped, name):
    reference, view = taped(*OPEN[name])
    assert reference.open[view].tolist() == [True, False]


def test_randomness_reaches_only_what_is_computed_from_it(taped):
    reference, view = taped(lambda x: torch.cat([x + torch.rand(1), x]), torch.ones(1))
    assert reference.random[view].tolist() == [True, False]


def test_a_pointer_is_followed_and_may_not_repeat_an_index(taped):
    values = tensor([5.0, 7, 7, 1])
    reference, view = taped(lambda x: x.topk(2).indices, values)
    pointer = ties.pointer(reference.tape, view)
    assert [part.tolist() for part in pointer.follow(values, tensor([2, 1]))] == [[7, 7], [True, True]]
    assert not pointer.follow(values, tensor([2, 2]))[1].any()
    assert pointer.follow(values, tensor([1, 4]))[1].tolist() == [True, False]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
@pytest.mark.parametrize(("wrong", "status"), [(0, "pass"), (1, "fail")])
def test_a_tie_between_neighbours_in_a_long_tensor_is_free_in_every_dtype(dtype, wrong, status):
    x = torch.arange(400).view(100, 4).to(dtype)
    x[70, 2] = x[70, 3]

    def like(x):
        return x.argmax(1) + 1

    def last_of_equals(x):
        found = 4 - x.flip(1).argmax(1)
        found[0] += wrong
        return found

    assert difftest.compare(last_of_equals, x, like=like, search=False).status == status
