"""Matrix products and distances."""

import functools
import math

import torch

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.core.strides import Shape
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.operands import tensor_names
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_NORMS = (2.0, 2.0, 2.0, 1.0, 1.0, 0.0, 0.5, 1.5, 3.0, math.inf)
# Distances cost the square of the number of points, and `cdist` changes its algorithm past 25 points.
_MOST_POINTS = 65
# Tensor cores need the sizes of an 8-bit product to be multiples of this.
_TILE = 16
# For composite operators, which reach a float8 kernel on only some of their paths.
_NO_FLOAT8 = (*dtypes.REALS, *dtypes.COMPLEX)


def _sizes(d: Draw, first: str, second: str, columns_at: int = -1) -> tuple[int, int, int]:
    """Rows, summed length and columns."""
    length = neural.size_of(d, "summed length", first, -1)
    # Decoding multiplies one row at a time, and kernels and compilers treat that apart.
    single = not (d.bound or d.choices.faithful) and d.flag("one row", 20)
    rows = 1 if single else neural.size_of(d, "rows", first, -2)
    # No one tensor holds all three sizes, and tiled kernels need them all wide at once.
    shared = max(min(rows, length), 1)
    d.scale_room(shared)
    columns = neural.size_of(d, "columns", second, columns_at)
    d.scale_room(1 / shared)
    return rows, length, columns


def _product(d: Draw, left: Shape, right: Shape, result: Shape) -> Arguments:
    """The two factors, and the addend if the operator has one."""
    *addends, first, second = tensor_names(d)
    named = {first: d.tensor(first, left)}
    named[second] = d.twin(second, named[first], right)
    for name in addends:
        # With nothing to sum, eager's `addmv` forgets to broadcast, and returns the addend's shape.
        whole = name in d.written or (d.has("vec") and 0 in left)
        named[name] = d.tensor(name, result if whole else d.broadcast(name, result))
    return named


@rule("mm mm.out addmm addmm_ addmm.out")
@rule("bmm bmm.out baddbmm", batched=True)
def matrices(d: Draw, batched: bool = False) -> Arguments:
    first, second = tensor_names(d)[-2:]
    rows, length, columns = _sizes(d, first, second)
    batch = (neural.size_of(d, "batch", first, 0),) if batched else ()
    return _product(d, (*batch, rows, length), (*batch, length, columns), (*batch, rows, columns))


@rule("mv addmv")
def matrix_and_vector(d: Draw) -> Arguments:
    matrix = tensor_names(d)[-2]
    length, rows = neural.size_of(d, "summed length", matrix, 1), neural.size_of(d, "rows", matrix, 0)
    return _product(d, (rows, length), (length,), (rows,))


@minor("addbmm")
def summed_products(d: Draw) -> Arguments:
    rows, length, columns = _sizes(d, "batch1", "batch2")
    batch = d.size("batch")
    return _product(d, (batch, rows, length), (batch, length, columns), (rows, columns))


@rule("dot outer")
@minor("vdot addr")
def vectors(d: Draw) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    length = neural.size_of(d, "length", "self", 0)
    other = neural.size_of(d, "columns", "vec2", 0) if d.has("vec2") else length
    return _product(d, (length,), (other,), (length, other))


def _batches(d: Draw, first: str, second: str) -> tuple[Shape, Shape]:
    """Leading sizes for two operands, which broadcast together."""
    ranks = [len(spec.sizes) - 2 for name in (first, second) if (spec := d.recorded_tensor(name))]
    if ranks:
        d.recorded["batch dims"] = max(*ranks, 0)
    dims = range(d.pick("batch dims", (0, 0, 1, 1, 1, 2, 2, 3)))
    shape = [neural.size_of(d, f"batch {dim}", first, dim) for dim in dims]
    found = []
    for name in (first, second):
        if (spec := d.recorded_tensor(name)) is not None:
            d.recorded[f"{name} batch lacks dims"] = len(shape) - max(len(spec.sizes) - 2, 0)
        found.append(d.broadcast(f"{name} batch", shape))
    return found[0], found[1]


@rule("matmul matmul.out")
def any_ranks(d: Draw) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    rows, length, columns = _sizes(d, "self", "other")
    left, right = _batches(d, "self", "other")
    for name in ("self", "other"):
        neural.follow_rank(d, f"{name} is a vector", name, 1)
    # For a vector on the left, eager resizes a correct `out` and warns of it.
    left = (length,) if not d.written and d.flag("self is a vector", 15) else (*left, rows, length)
    right = (length,) if d.flag("other is a vector", 15) else (*right, length, columns)
    return _product(d, left, right, ())


@rule("linear")
def linear(d: Draw) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    rows, length, columns = _sizes(d, "input", "weight", columns_at=0)
    if (spec := d.recorded_tensor("input")) is not None:
        d.recorded["rank"] = len(spec.sizes)
    rank = d.pick("rank", (1, 2, 2, 2, 3, 3, 3, 4))
    batch = [neural.size_of(d, f"batch {dim}", "input", dim) for dim in range(rank - 2)]
    return {
        "input": d.tensor("input", (*batch, rows, length)[-rank:]),
        "weight": d.tensor("weight", (columns, length)),
        "bias": neural.optional(d, "bias", (columns,)),
    }


def _eight_bit_factors(d: Draw, second: torch.dtype) -> tuple[InputRef, InputRef]:
    """Half of the draws suit a GPU: whole tiles, the first factor row-major and the second column-major."""
    rows, length, columns = _sizes(d, "self", "mat2")
    if not d.flag("tiled"):
        return d.tensor("self", (rows, length)), d.tensor("mat2", (length, columns), second)
    length, columns = (-(-max(size, 1) // _TILE) * _TILE for size in (length, columns))
    rows = min(rows, _TILE**2) + _TILE
    first = d.tensor("self", (rows, length), allowed=layouts.CONTIGUOUS)
    return first, d.tensor("mat2", (length, columns), second, allowed={"transposed"})


@rule("_int_mm")
def integer_matrices(d: Draw) -> Arguments:
    return dict(zip(("self", "mat2"), _eight_bit_factors(d, torch.int8), strict=True))


@functools.cache
def _scales_by_row() -> bool:
    """Older releases of torch take one scale for a whole matrix on the CPU."""
    x, scales = torch.ones(2, 2).to(torch.float8_e4m3fn), torch.ones(2, 1)
    try:
        torch.ops.aten._scaled_mm.default(x, x.t(), scales, scales.view(1, 2), out_dtype=torch.float32)
    except RuntimeError:
        return False
    return True


@rule("_scaled_mm")
def scaled_matrices(d: Draw) -> Arguments:
    first, second = _eight_bit_factors(d, d.other_dtype("mat2", dtypes.FLOAT8, 25))
    rows, columns = d[first].sizes[0], d[second].sizes[1]
    whole = d.pick("one scale's sizes", ((), (), (1,)))
    scales = ((rows, 1), (1, columns)) if _scales_by_row() and d.flag("scaled by row", 25) else (whole, whole)
    result = d.pick("out_dtype", (torch.float32, torch.bfloat16, torch.bfloat16, torch.float16, None))
    narrow = result in (torch.bfloat16, torch.float16)
    return {
        "self": first,
        "mat2": second,
        "scale_a": d.tensor("scale_a", scales[0], torch.float32, layouts.CONTIGUOUS),
        "scale_b": d.tensor("scale_b", scales[1], torch.float32, layouts.CONTIGUOUS),
        "bias": neural.optional(d, "bias", (columns,), result, layouts.CONTIGUOUS) if narrow else None,
        # It is documented only for a float8 result.
        "scale_result": None if result else neural.optional(d, "scale_result", (), torch.float32),
        "out_dtype": result,
    }


@rule("cdist _cdist_forward")
def distances_between(d: Draw) -> Arguments:
    length = neural.size_of(d, "summed length", "x1", -1)
    counts = [d.size(f"{name} points", 0, _MOST_POINTS, d.recorded_size(name, -2)) for name in ("x1", "x2")]
    left, right = _batches(d, "x1", "x2")
    first = d.tensor("x1", (*left, counts[0], length))
    return {
        "x1": first,
        "x2": d.twin("x2", first, (*right, counts[1], length)),
        "p": d.pick("p", _NORMS),
        "compute_mode": d.pick("compute_mode", (None, None, 0, 1, 2)),
    }


@rule("pdist", allowed=layouts.ANY)
@rule("_pdist_forward", allowed=layouts.CONTIGUOUS)
def distances_within(d: Draw, allowed: frozenset[str]) -> Arguments:
    # Eager's backward crashes on no points.
    points = d.size("points", 1, _MOST_POINTS, d.recorded_size("self", 0))
    d.scale_room(1 / points)
    shape = (points, neural.size_of(d, "summed length", "self", 1))
    return {"self": d.tensor("self", shape, allowed=allowed), "p": d.pick("p", _NORMS)}
