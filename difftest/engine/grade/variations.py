"""Other values and layouts for a problem's own inputs.

A problem may promise a triangular or symmetric matrix without saying so. Values are therefore not drawn afresh: each
is a function of the one that the problem gave, and zeros stay.
"""

from collections.abc import Callable
from typing import Any

import torch

Variation = Callable[[torch.Tensor], torch.Tensor]


def _is_free(x: torch.Tensor) -> bool:
    """Whether a tensor may hold any numbers, as against labels, probabilities or a mask."""
    if not x.is_floating_point() or x.numel() < 2 or not x.isfinite().all() or torch.equal(x, x.round()):
        return False
    sums = (x.double().sum(dim) for dim in range(x.dim()))
    return not (x.min() >= 0 and any(bool(((total - 1).abs() < 0.01).all()) for total in sums))


def _of_values(change: Variation) -> Variation:
    """`change` is given values with a mean of 0 and a deviation of 1."""

    def vary(x: torch.Tensor) -> torch.Tensor:
        if not _is_free(x):
            return x
        given = x.double()[x != 0]
        standard = (x.double() - given.mean()) / (given.std(correction=0) or 1)
        return change(standard).to(x.dtype).where(x != 0, x)

    return vary


def _shifted(x: torch.Tensor) -> torch.Tensor:
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)


# By the words that describe them in a grade.
VALUES: dict[str, Variation] = {
    "values of both signs": _of_values(lambda x: x * 2),
    "negative values": _of_values(lambda x: -x.abs() - 0.5),
    "large values": _of_values(lambda x: x * 64),
    "small values": _of_values(lambda x: x / 1024),
    "values far from zero": _of_values(lambda x: x + 128),
    "equal values": _of_values(torch.round),
}
LAYOUTS: dict[str, Variation] = {
    "transposed inputs": lambda x: x.mT.contiguous().mT if x.dim() > 1 else x,
    "channels-last inputs": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 3 else x,
    "stepped inputs": lambda x: torch.stack([x, x], -1)[..., 0],
    "inputs at an offset": _shifted,
}


def applied(variation: Variation, inputs: list[Any]) -> list[Any] | None:
    """None if the variation changes no input."""
    changed = [variation(item) if isinstance(item, torch.Tensor) else item for item in inputs]
    return None if all(new is old for new, old in zip(changed, inputs, strict=True)) else changed
