"""The layout of the upstream gradients that a backend's backward gets. A check's seed says which it is.

Eager's backward always gets dense or expanded ones, so that a fault of its own with strides stays out of the reference.
"""

import torch

from difftest.core import strides
from difftest.core.runtime import tensors

NAME = "upstream"  # in `clobbers=`
# In a model, a `transpose`, a `cat` or a slice after the call gives its backward one of these.
_LAYOUTS = ("", "", "transposed", "transposed", "made of padded rows", "stepped", "unaligned")
# Seeds below this, which are all that campaigns draw, leave the gradient as it is.
_SEEDS_A_LAYOUT = 6 << 32


def in_any_layout(seed: int, choice: int) -> int:
    """A seed of 32 bits, extended to ask for the layout that `choice` picks."""
    return seed + choice % len(_LAYOUTS) * _SEEDS_A_LAYOUT


def alike(seed: int, number: int) -> int:
    """The `number`th seed whose gradients are expanded or laid out as this one's are."""
    return max(seed, 0) // _SEEDS_A_LAYOUT * _SEEDS_A_LAYOUT + seed % 6 + 6 * number


def layout(gradient: torch.Tensor, seed: int) -> str:
    """How `laid_out` lays this gradient out, in words. It is empty if that changes nothing."""
    if not gradient.numel() or 0 in gradient.stride() or not gradient.dim():
        return ""
    return _LAYOUTS[max(seed, 0) // _SEEDS_A_LAYOUT % len(_LAYOUTS)]


def laid_out(gradient: torch.Tensor, seed: int) -> torch.Tensor:
    """A copy of eager's upstream gradient, which a backward can overwrite without spoiling the original."""
    sizes, name = tuple(gradient.shape), layout(gradient, seed)
    steps, offset = gradient.stride(), int(name == "unaligned")
    if name == "transposed":
        dims = range(len(sizes))
        # Attention swaps heads and tokens, which leaves the last dimension in place.
        swapped = [*dims[:-3], *dims[-3:-1][::-1], dims[-1]] if len(sizes) > 2 and seed % 2 else dims[::-1]
        steps = strides.dense(sizes, swapped)
    elif name == "made of padded rows":
        steps = strides.dense((*sizes[:-1], sizes[-1] + 3))
    elif name == "stepped":
        steps = tuple(2 * step for step in strides.dense(sizes))
    memory = gradient.new_zeros(strides.extent(sizes, steps, offset))
    copy = memory.as_strided(sizes, steps, offset)
    tensors.write(copy, gradient)
    return copy
