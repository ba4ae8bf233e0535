"""A smaller case keeps the values around the element that was wrong."""

import pytest
import torch

from difftest.core.runtime import tensors
from difftest.engine.reduce import carrying


@pytest.mark.parametrize(("last", "kept"), [(False, [5, 6, 7]), (True, [4, 5, 6])])
def test_the_wrong_element_stays_in_the_middle_or_at_the_end(last, kept):
    (item,), _ = tensors.describe([("x", torch.zeros(3))])
    assert carrying._fit(torch.arange(10.0), item, (6,), last).tolist() == kept
