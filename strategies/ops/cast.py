"""Copies and casts."""

import torch

from difftest.core import dtypes
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts


def _target(d: Draw, name: str) -> torch.dtype:
    # From complex to real drops the imaginary part, with a warning that says not to.
    return d.other_dtype(name, dtypes.COMPLEX if d.dtype.is_complex else (*dtypes.ALL, *dtypes.FLOAT8), 90)


@rule("clone lift_fresh_copy _to_copy type_as")
@minor("chalf")
@rule("to.dtype", needs_dtype=True)
def convert(d: Draw, needs_dtype: bool = False) -> Arguments:
    named: Arguments = {"self": d.any_tensor("self")}
    if d.has("dtype"):
        named["dtype"] = _target(d, "dtype") if needs_dtype or d.present("dtype", 90) else None
    if d.has("other"):
        named["other"] = d.tensor("other", (1,), _target(d, "other"))
    return named


@rule("contiguous")
def contiguous(d: Draw) -> Arguments:
    shape = d.shape("self")
    return {"self": d.tensor("self", shape), "memory_format": operands.memory_format(d, shape)}


@rule("copy copy_")
def copy(d: Draw) -> Arguments:
    shape = d.shape("self")
    sources = [dtype for dtype in dtypes.ALL if d.dtype.is_complex or not dtype.is_complex]
    # The functional form writes into a copy with the same strides.
    return {
        "self": d.tensor("self", shape, allowed=layouts.DISTINCT if d.written else layouts.DISTINCT - {"far"}),
        "src": d.tensor("src", d.broadcast("src", shape), d.other_dtype("src", sources, 50)),
    }


@rule("view.dtype")
def reinterpret(d: Draw) -> Arguments:
    # Most bytes are not a valid bool.
    dtype = d.other_dtype("dtype", [dtype for dtype in dtypes.ALL if dtype is not torch.bool], 95)
    if dtype.itemsize == d.dtype.itemsize:
        return {"self": d.any_tensor("self"), "dtype": dtype}
    ratio = max(dtype.itemsize // d.dtype.itemsize, 1)
    d.scale_room(1 / max(ratio, d.dtype.itemsize // dtype.itemsize))
    *rows, columns = d.shape("self", min_rank=1)
    shape = (*rows, max(columns, 1) * ratio)
    return {"self": d.tensor("self", shape, allowed=layouts.CONTIGUOUS), "dtype": dtype}
