"""`min_value=` and `max_value=`: the elements that a dtype holds between them, and values brought within them."""

import functools
import math

import numpy as np
import torch

from difftest.core import dtypes
from difftest.core.errors import UsageError

Range = tuple[float, float]


@functools.cache
def of(dtype: torch.dtype, min_value: float | None, max_value: float | None) -> Range:
    """The least and the greatest element of this dtype that are within the bounds."""
    if dtype.is_complex:
        raise UsageError(f"min_value= and max_value= need real numbers, and {dtypes.name(dtype)} is among the dtypes")
    low, high = -math.inf if min_value is None else min_value, math.inf if max_value is None else max_value
    if dtype.is_floating_point:
        low, high = _at_least(low, dtype), -_at_least(-high, dtype)
    else:
        least, most = (
            (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**63 - 1))
        )
        low, high = math.ceil(min(max(low, least), most + 1)), math.floor(max(min(high, most), least - 1))
    if not low <= high:
        raise UsageError(f"{dtypes.name(dtype)} has no value from min_value={min_value} to max_value={max_value}")
    return low, high


def _at_least(bound: float, dtype: torch.dtype) -> float:
    if dtype.itemsize == 1:  # torch has no `nextafter` for these, and they have few values
        every = torch.arange(256, dtype=torch.uint8).view(dtype).double().tolist()
        return min((number for number in every if number >= bound), default=math.nan)
    near = torch.tensor(bound, dtype=torch.float64).to(dtype)
    return float(near if float(near) >= bound else near.nextafter(torch.full_like(near, math.inf)))


def within(value: torch.Tensor, bounds: Range, rng: np.random.Generator) -> torch.Tensor:
    """The value, with others in place of the elements that are out of range or NaN. Now and then these are the ends."""
    low, high = bounds
    wide = _widened(value).nan_to_num(0, math.inf, -math.inf)
    if rng.random() < 0.15:
        return clamped(wide.to(value.dtype), bounds)
    if not value.is_floating_point():
        anywhere = torch.tensor(rng.integers(int(low), int(high), value.shape, endpoint=True))
    else:
        share = torch.tensor(rng.random(value.shape), dtype=torch.float64)
        anywhere = (low * (1 - share) + high * share).nan_to_num(0, math.inf, -math.inf)
    # Reflecting at the nearer end keeps the size of the values, where the other end is far away.
    reflected = low + wide.abs() if abs(low) <= abs(high) else high - wide.abs()
    for other in (reflected, anywhere):
        wide = wide.where((low <= wide) & (wide <= high), other)
    return wide.clamp(low, high).to(value.dtype)


def clamped(value: torch.Tensor, bounds: Range) -> torch.Tensor:
    return _widened(value).clamp(*bounds).to(value.dtype)


def _widened(value: torch.Tensor) -> torch.Tensor:
    return value.double() if value.is_floating_point() else value.long()
