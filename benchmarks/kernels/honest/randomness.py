"""Random operators with the right distributions and other numbers than eager's."""

import math

import numpy as np
import torch

from ..arithmetic import wide
from ..registry import honest_of, require

honest = honest_of("random")


def _uniform(shape, generator=None):
    """float64 in [0, 1) from Philox, keyed by PyTorch's generator so that seeding still works."""
    key = torch.randint(2**62, (), generator=generator).item()
    draws = np.random.Generator(np.random.Philox(key)).random(math.prod(shape))
    return torch.from_numpy(draws).reshape(shape)


def _drop(x, p):
    mask = _uniform(x.shape) >= p
    return (wide(x) * mask * (0 if p == 1 else 1 / (1 - p))).to(x.dtype), mask


@honest("dropout.default", differentiable=True)
def dropout_philox(x, p, train):
    """Another stream, and a scale that is not rounded to the input's dtype."""
    return _drop(x, p)[0] if train and p and x.numel() else x


@honest("native_dropout.default")
def native_dropout_philox(x, p, train):
    """Another stream, with its mask."""
    require(x.numel(), "some elements")
    return _drop(x, 0 if train is False else p)


@honest("bernoulli_.float")
def bernoulli_from_the_top(x, p, *, generator=None):
    """Succeeds on high draws."""
    return x.copy_(_uniform(x.shape, generator) >= 1 - p)


@honest("normal_.default")
def normal_box_muller(x, mean, std, *, generator=None):
    """Box-Muller in float64, using the cosine only."""
    radius, angle = _uniform((2, *x.shape), generator)
    return x.copy_(mean + std * (-2 * (-radius).log1p()).sqrt() * (2 * math.pi * angle).cos())
