"""How far a tensor is from its reference, in the figures that a model's owner knows."""

import math

import torch

from difftest.core.layers import Distance

# Numbers beyond this are masks. One of them would swamp every figure, and any two of one sign mean the same.
HUGE = 1e30


def comparable(actual: torch.Tensor, expected: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each element's error and its expected value, flat and in float64. A NaN or infinity that differs is infinite."""
    actual, expected = actual.reshape(-1).double(), expected.reshape(-1).double()
    error = actual - expected
    if float(error.abs().max() + expected.abs().max()) < HUGE:
        return error, expected
    ordinary = expected.abs() < HUGE
    agree = (actual.isnan() & expected.isnan()) | ((actual.abs() >= HUGE) & (actual.sign() == expected.sign()))
    error = error.nan_to_num(math.inf, math.inf, -math.inf).where(ordinary, torch.where(agree, 0.0, math.inf))
    return error, expected.where(ordinary, 0.0)


def noise(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The root mean square of the error, over that of the reference."""
    error, expected = comparable(actual, expected)
    return _share(float(error.norm()), float(expected.norm()))


def between(actual: torch.Tensor, expected: torch.Tensor) -> Distance:
    error, expected = comparable(actual, expected)
    size, largest = expected.abs(), float(error.abs().max())
    if not math.isfinite(largest):
        return Distance(math.inf, math.inf, math.nan, math.inf)
    # An element that cancelled to nearly zero would otherwise have the largest relative error by far.
    typical = float(size[size > 0].median()) if size.any() else 0.0
    relative = float((error.abs() / size.clamp(min=typical)).max()) if typical else _share(largest, 0.0)
    ours, theirs = (torch.nn.functional.normalize(side, dim=0, eps=1e-300) for side in (expected + error, expected))
    # For unit vectors this is one minus their cosine, without the cancellation.
    angle = float((ours - theirs).square().sum()) / 2
    return Distance(largest, relative, angle, _share(float(error.norm()), float(expected.norm())))


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.inf if part else 0.0
