"""Small whole numbers, no two alike, on which any element that goes to the wrong place shows."""

import itertools

import numpy as np
import torch

from difftest.core.case import Case, Input, Values
from difftest.semantics import validity

# The class of values for programs that are compared exactly. No other case is given it.
DISTINCT = "distinct"
# The largest magnitudes, by an element's bytes. A narrow dtype repeats sooner, to keep room for sums and products.
_MOST = {1: 11, 2: 60}
_MOST_WIDE = 999
_NEGATIVE = 0.25


def elements(item: Input, rng: np.random.Generator, first: int = 1) -> torch.Tensor:
    """Dense values for one input, with the magnitudes from `first` on in any order."""
    if item.dtype is torch.bool:
        return torch.from_numpy(rng.random(item.elements) < 0.5).view(item.sizes)
    magnitudes = (first - 1 + rng.permutation(item.elements)) % _MOST.get(item.dtype.itemsize, _MOST_WIDE) + 1
    negative = (rng.random(item.elements) < _NEGATIVE) & item.dtype.is_signed
    return torch.from_numpy(np.where(negative, -magnitudes, magnitudes)).view(item.sizes).to(item.dtype)


def fill(case: Case, seed: int) -> Values:
    """Valid values for a static case. Each input goes on from where the one before it ended."""
    rng = np.random.default_rng(seed)
    firsts = itertools.accumulate((item.elements for item in case.inputs), initial=1)
    pairs = zip(case.inputs, firsts, strict=False)
    return validity.conform(case, tuple(elements(item, rng, first) for item, first in pairs))
