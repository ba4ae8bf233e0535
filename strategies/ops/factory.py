"""Operators that make a tensor from sizes and numbers."""

import math

import torch

from difftest.core import dtypes
from difftest.strategies import operands
from difftest.strategies.choices import Rejected
from difftest.strategies.draw import UNBOUNDED, Arguments, Draw
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_STARTS = (0, 0, 0, 1, 5, -3, 100, 2**24 + 1, 2**53 + 1)
_WHOLE_STEPS = (1, 1, 1, 2, 3, -1, -2, 7)
_STEPS = (*_WHOLE_STEPS, 0.5, 0.1, 1 / 3, -0.25, 1e-3, 2.5)
_INFERRED = {bool: torch.bool, int: torch.int64, float: torch.float32}


def result_dtype(d: Draw, inferred: torch.dtype = torch.float32) -> torch.dtype | None:
    """The main dtype, which may go unsaid where it is what eager infers."""
    return d.dtype if d.dtype is not inferred or d.present("dtype") else None


@rule("zeros ones full empty.memory_format empty_strided")
def sized(d: Draw) -> Arguments:
    named = _sizes(d)
    if d.has("memory_format"):
        named["memory_format"] = operands.memory_format(d, named["size"]) if d.present("memory_format") else None
    if d.has("fill_value"):
        value = operands.storable(d, "fill_value")
        return named | {"fill_value": value, "dtype": result_dtype(d, _INFERRED[type(value)])}
    return named | {"dtype": result_dtype(d)}


@rule("""
    zeros_like ones_like full_like empty_like
    new_zeros new_ones new_full new_empty new_empty_strided
""")
def like(d: Draw) -> Arguments:
    named = _sizes(d) if d.has("size") else {}
    dtype = d.other_dtype("dtype", dtypes.ALL, 80) if d.present("dtype", 50) else None
    if d.has("fill_value"):
        named["fill_value"] = operands.storable(d, "fill_value", dtype)
    return named | {"self": d.any_tensor("self"), "dtype": dtype}


def _sizes(d: Draw) -> Arguments:
    shape = operands.sizes_argument(d, "size")
    allowed = d.scope.layouts & layouts.DISTINCT - {"far", "offset"}
    strides = d.layout("stride", len(shape), allowed).strides(shape) if d.has("stride") else None
    return {"size": shape, "stride": strides}


@minor("empty_permuted")
def empty_permuted(d: Draw) -> Arguments:
    shape = operands.sizes_argument(d, "size")
    order = operands.permutation(d, "physical_layout", len(shape))
    return {"size": shape, "physical_layout": order, "dtype": result_dtype(d)}


@minor("tril_indices triu_indices")
def triangle_indices(d: Draw) -> Arguments:
    rows, columns = d.size("row"), d.size("col")
    return {
        "row": rows,
        "col": columns,
        "offset": operands.diagonal_offset(d, "offset", rows, columns),
        "dtype": d.dtype,
    }


@rule("scalar_tensor")
def scalar_tensor(d: Draw) -> Arguments:
    return {"s": operands.storable(d, "s"), "dtype": result_dtype(d)}


@rule("eye.m")
def eye(d: Draw) -> Arguments:
    return {"n": d.size("n"), "m": d.size("m"), "dtype": result_dtype(d)}


def _progression(d: Draw) -> tuple[int | float, int | float, int]:
    """A start, a step and a count, with every term and the one after within the dtype's range."""
    pools: tuple[tuple[int | float, ...], ...]
    if dtypes.inexact(d.dtype):
        most = dtypes.limits(d.dtype).max
        least, pools = -most, ((*_STARTS[:-2], 0.5, -2.5, 0.1), _STEPS)
    else:
        ends = torch.iinfo(torch.uint8 if d.dtype is torch.bool else d.dtype)
        least, most, pools = ends.min, ends.max, (_STARTS, _WHOLE_STEPS)
    start = d.pick("start", [n for n in pools[0] if least <= n <= most]) if d.has("start") else 0
    step = d.pick("step", pools[1]) if d.has("step") or d.has("steps") else 1
    room = int(min(((most if step > 0 else least) - start) // step, UNBOUNDED))
    return start, step, d.size("count", high=room)


@rule("arange arange.start arange.start_step")
def arange(d: Draw) -> Arguments:
    start, step, count = _progression(d)
    end = start + step * count
    if count and d.flag("end falls between terms", 30):
        end -= step / 2 if dtypes.inexact(d.dtype) else math.trunc(step / 2)
    whole = all(type(number) is int for number in (start, end, step))
    dtype = result_dtype(d, torch.int64 if whole else torch.float32)
    return {"start": start, "end": end, "step": step, "dtype": dtype}


@rule("linspace")
def linspace(d: Draw) -> Arguments:
    if dtypes.inexact(d.dtype):
        ends = {name: operands.storable(d, name, finite=True) for name in ("start", "end")}
        return ends | {"steps": d.size("steps"), "dtype": result_dtype(d)}
    # Whole steps from a small start, or else rounding decides what each term is truncated to.
    start, step, count = _progression(d)
    start = start if start < 2**24 else 0
    return {"start": start, "end": start + step * max(count - 1, 0), "steps": count, "dtype": d.dtype}


@minor("logspace")
def logspace(d: Draw) -> Arguments:
    if not dtypes.inexact(d.dtype):
        raise Rejected("rounding decides what each power is truncated to")
    ends = {name: d.number(name, (0, 1, 2, -1, 0.5, -2.5, 3.0, -6)) for name in ("start", "end")}
    base = d.number("base", (10.0, 10.0, 2.0, math.e, 0.5, 1.0))
    return ends | {"steps": d.size("steps"), "base": base, "dtype": result_dtype(d)}
