import math
from types import SimpleNamespace

import pytest
import torch

from difftest.core.case import Call, Case
from difftest.semantics import validity

tensor = torch.tensor


def repaired(stem, **arguments):
    """The arguments after the repair, which a second repair must leave as they are."""
    named = SimpleNamespace(**arguments)
    validity.REPAIRS[stem](named)
    once = repr(named)
    validity.REPAIRS[stem](named)
    assert repr(named) == once
    return named


def test_no_integer_is_divided_by_zero_but_a_float_may_be():
    assert repaired("fmod", self=tensor([4, 4]), other=tensor([0, 3])).other.tolist() == [1, 3]
    assert repaired("fmod", self=tensor([4.0]), other=tensor([0.0])).other.tolist() == [0]


def test_a_scatter_gets_distinct_indices_within_its_tensor():
    index = repaired("scatter", self=torch.zeros(4), dim=0, index=tensor([1, 1, 9]), src=torch.ones(3)).index.tolist()
    assert len(set(index)) == 3 and set(index) <= {0, 1, 2, 3}


def test_a_cast_gets_values_that_its_dtype_holds():
    source = repaired("_to_copy", self=tensor([math.nan, 1000, -7.5]), dtype=torch.int8).self
    assert source.abs().max() < 128 and source[2] == -7.5


def test_a_backward_gets_a_result_that_its_forward_could_give():
    output = repaired("_softmax_backward_data", output=tensor([[3.0, -1], [0.25, 0.75]]), dim=1).output
    torch.testing.assert_close(output.sum(1), torch.ones(2))
    assert output[1].tolist() == [0.25, 0.75]


@pytest.mark.parametrize(("step", "set_aside"), [(0.1, True), (0.25, False), (0.3, False)])
def test_a_range_whose_length_depends_on_rounding_is_set_aside(step, set_aside):
    case = Case.single(Call("aten.arange.start_step", (0, 1, step)), ())
    assert (validity.set_aside(case, (), may_crash=False) is not None) == set_aside
