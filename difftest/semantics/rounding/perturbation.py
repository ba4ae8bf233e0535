"""Changes to numbers that are the size of a few roundings."""

import functools
import random
from dataclasses import dataclass

import torch

from difftest.core import dtypes

# Each operand and result moves by up to this many roundings.
ROUNDINGS = 2.0
# A library's exp, erf or tanh is good to about four ulps of the dtype in which it computes.
LIBRARY_ROUNDINGS = 8.0
# The reference is no more exact than a float64 backend, and a change of one rounding would be rounded away.
_FLOAT64_UNIT = 4 * dtypes.unit(torch.float64)
_NOISE = 1 << 17


@dataclass(frozen=True, slots=True)
class Style:
    """How one replay departs from the reference."""

    # "random": each number moves its own way. "scaled": all away from zero. "shifted": all upwards.
    # "narrow": operands and results are rounded to their dtypes, and tiny operands of sums are lost.
    # "formula": the steps of PyTorch's own decomposition of each operator move, and may overflow.
    # "stepwise": those steps are really rounded, where random moves might have cancelled.
    pattern: str
    sign: int = 1
    seed: int = 0


@functools.cache
def _noise(sign: int) -> torch.Tensor:
    """A pool of noise, drawn once because drawing is slow. No number in it is near zero, so no replay is wasted."""
    flat = torch.rand(_NOISE, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) - 0.5
    return (flat + 0.5 * flat.sign()) * sign


class Perturbation:
    """Moves the numbers of one `Rounding` replay. `least` is a coarser rounding unit that the user has allowed."""

    def __init__(self, style: Style, least: float = 0.0) -> None:
        self.style, self.least, self.rng = style, least, random.Random(style.seed)

    def unit(self, dtype: torch.dtype) -> float:
        return max(dtypes.unit(dtype), _FLOAT64_UNIT, self.least)

    def share(self, dtype: torch.dtype, correctly_rounded: bool = False) -> float:
        """How far the result of one pointwise step may move."""
        library = 0.0 if correctly_rounded else LIBRARY_ROUNDINGS * dtypes.unit(dtypes.accumulator(dtype))
        return max(ROUNDINGS * self.unit(dtype), library)

    def noise(self, like: torch.Tensor) -> torch.Tensor:
        """Real numbers from -1 to 1, to be scaled by each element's magnitude."""
        if self.style.pattern == "shifted":
            return like.real.sign() * self.style.sign
        if self.style.pattern == "scaled":
            return torch.full((), float(self.style.sign))
        pool, count = _noise(self.style.sign), like.numel()
        if count > _NOISE // 2:
            pool = pool.repeat(count // _NOISE + 2)
        start = self.rng.randrange(_NOISE // 2)
        return pool[start : start + count].view(like.shape)

    def move(self, tensor: torch.Tensor, share: float, floor: float = 0.0) -> torch.Tensor:
        if tensor.is_complex():
            return torch.complex(self.move(tensor.real, share, floor), self.move(tensor.imag, share, floor))
        noise = self.noise(tensor)
        moved = tensor * (noise * share).add_(1)
        return moved.addcmul_(noise, tensor.sign(), value=floor) if floor else moved
