"""Pools of scalar arguments. The simplest comes first, and repeats make a value likelier."""

import math

import torch

from difftest.core import dtypes

WHOLE = (1, 1, 0, 0, 2, 2, -1, 3, -2, -3, 5, 7, 100)
FRACTIONS = (0.5, 0.5, 1.0, 0.0, 2.0, -0.5, -1.0, 0.1, 1.5, 2.5, -2.5, 3.0, 1 / 3, 6.0, 1e-3, 1e-8, 1e4)
NONFINITE = (math.inf, -math.inf, math.inf, -math.inf, math.nan)
EPSILONS = (1e-5, 1e-5, 1e-6, 1e-12, 1e-3, 0.1, 1.0)
PROBABILITIES = (0.5, 0.1, 0.25, 0.9, 0.0, 1.0)


def pool(dtype: torch.dtype, finite: bool = False, promoting: bool = False) -> tuple[bool | int | float, ...]:
    """Scalars that fit `dtype`. With `promoting`, also floats that turn an integer result into a float."""
    if dtypes.inexact(dtype):
        return (*WHOLE, *FRACTIONS, *(() if finite or dtype in dtypes.FLOAT8 else NONFINITE))
    if dtype is torch.bool:
        return (True, False, *((1, 2, 0.5) if promoting else ()))
    ends = torch.iinfo(dtype)
    large = [value for value in (ends.max, 2**24 + 1, 2**53 + 1) if value <= ends.max]
    return (
        *(value for value in WHOLE if value >= ends.min),
        *large,
        *large[1:] * 2,
        *(FRACTIONS[:6] if promoting else ()),
    )
