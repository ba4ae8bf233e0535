"""Dtypes: their names, groups and rounding units."""

import functools

import torch

from difftest.core.errors import unknown
from difftest.core.text import spellings

# Each group lists its plainest member first, which is where shrinking ends.
FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
COMPLEX = (torch.complex64, torch.complex128)
FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
REALS = (*FLOATS, *INTEGERS, torch.bool)
ALL = (*REALS, *COMPLEX, *FLOAT8)


def name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def parse(text: str | torch.dtype) -> torch.dtype:
    """The dtype that a user named, as `float16`, `torch.half`, `FP16` or the like."""
    if isinstance(text, torch.dtype):
        return text
    found = vars(torch).get(spellings.dtype(str(text)))
    if not isinstance(found, torch.dtype):
        names = [name(dtype) for dtype in ALL]
        raise unknown("dtype", str(text), names, f"Choose from {', '.join(names)}.")
    return found


def inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


@functools.cache
def wide(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which the reference holds such values."""
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The real dtype in which an honest kernel computes: float32 for everything narrower."""
    return torch.float64 if dtype in (torch.float64, torch.complex128) else torch.float32


@functools.cache
def limits(dtype: torch.dtype) -> torch.finfo:
    return torch.finfo(dtype)


@functools.cache
def unit(dtype: torch.dtype) -> float:
    """The largest relative error of one rounding: half an ulp of 1."""
    return limits(dtype).eps / 2


@functools.cache
def smallest(dtype: torch.dtype) -> float:
    """The smallest positive subnormal."""
    return limits(dtype).tiny * limits(dtype).eps
