"""The table of repairs, and the steps that they share."""

from collections.abc import Callable
from types import SimpleNamespace

import torch

# A repair takes a call's arguments by their schema names, and changes the dense tensors among them in place.
# It leaves valid values as they are, so that reduced and stored cases pass through unchanged.
Repair = Callable[[SimpleNamespace], None]
REPAIRS: dict[str, Repair] = {}


def repairs(stems: str) -> Callable[[Repair], Repair]:
    """Register a repair for every form of these operators (see `operators.stem`)."""

    def register(repair: Repair) -> Repair:
        REPAIRS.update(dict.fromkeys(stems.split(), repair))
        return repair

    return register


def wrap(index: torch.Tensor, size: int, negative: bool = False) -> None:
    """Bring indices within `size`, leaving negative ones where the operator takes them."""
    low = -size if negative else 0
    if size:
        index.copy_(torch.where((index >= low) & (index < size), index, index % size))


def replace(tensor: torch.Tensor, valid: torch.Tensor, otherwise: torch.Tensor) -> None:
    tensor.copy_(torch.where(valid, tensor, otherwise.to(tensor.dtype)))


def probabilities(tensor: torch.Tensor) -> None:
    replace(tensor, (tensor >= 0) & (tensor <= 1), tensor.nan_to_num().sigmoid())
