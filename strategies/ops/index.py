"""Reading and writing through indices and masks. `semantics.validity` brings the indices within range."""

import math
from collections.abc import Collection, Sequence

import torch

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.core.record import TensorSpec
from difftest.core.strides import Shape
from difftest.strategies import layouts, operands
from difftest.strategies.draw import UNBOUNDED, Arguments, Draw
from difftest.strategies.rules import rule


def _index_dtype(d: Draw) -> torch.dtype:
    return torch.int32 if d.flag("indices are int32", 15) else torch.int64


def _layouts(unique: bool) -> Collection[str]:
    return layouts.DISTINCT if unique else layouts.ANY


def _count(d: Draw, length: int, unique: bool, recorded: int | None) -> int:
    """How many indices into `length` elements."""
    d.scale_room(max(length, 1))
    return d.size("index count", high=length if unique or not length else UNBOUNDED, recorded=recorded)


@rule("""
    gather gather.out scatter.src scatter.value scatter_.src scatter_.value
    scatter_add scatter_add_ scatter_reduce.two
""")
def elementwise(d: Draw) -> Arguments:
    """An index for each element. Along the other dimensions the index may be smaller than both tensors."""
    shape = d.shape("self")
    dim = d.dim("dim", len(shape))
    unique = d.stem == "scatter" and d.has("src")
    sizes = shape
    if shape:
        if d.flag("index is smaller", 25):
            sizes = tuple(d.integer(f"index size {i}", min(n, 1), n) for i, n in enumerate(shape))
        sizes = operands.resized(sizes, dim, _count(d, shape[dim], unique, d.recorded_size("index", dim)))
    named: Arguments = {
        "self": d.tensor("self", shape),
        "dim": dim,
        "index": d.tensor("index", sizes, _index_dtype(d), _layouts(unique)),
        "sparse_grad": False,
    }
    if d.has("src"):
        if sizes and d.flag("src is larger", 20):
            larger = d.dim("larger dim", len(sizes))
            sizes = operands.resized(sizes, larger, sizes[larger] + 1)
        named["src"] = d.tensor("src", sizes)
    if d.has("value"):
        named["value"] = operands.storable(d, "value")
    if d.has("reduce"):
        ordered = () if d.dtype.is_complex else ("amax", "amin")
        named["reduce"] = d.pick("reduce", ("sum", "prod", *ordered, *["mean"] * (d.dtype is not torch.bool)))
    return named


@rule("index_select index_select.out index_add index_add_ index_copy index_copy_ index_fill.int_Scalar")
def slicewise(d: Draw) -> Arguments:
    """An index for each slice along one dimension."""
    shape = d.shape("self")
    dim = d.dim("dim", len(shape))
    unique = d.stem == "index_copy"
    shape = operands.filled(shape, (dim,)) if d.stem == "index_select" else shape
    count = _count(d, shape[dim], unique, d.recorded_size("index", 0)) if shape else 1
    sizes = () if count == 1 and d.flag("index has rank 0", 30) else (count,)
    dtype = _index_dtype(d) if d.stem in ("index_select", "index_add") else torch.int64
    named: Arguments = {
        "self": d.tensor("self", shape),
        "dim": dim,
        "index": d.tensor("index", sizes, dtype, _layouts(unique)),
    }
    if d.has("source"):
        named["source"] = d.tensor("source", operands.resized(shape, dim, count))
    if d.has("alpha"):
        named["alpha"] = operands.storable(d, "alpha", finite=True, usual=1)
    if d.has("value"):
        named["value"] = operands.storable(d, "value")
    return named


@rule("take")
def take(d: Draw) -> Arguments:
    shape = d.shape("self", low=1)
    d.scale_room(math.prod(shape))
    return {"self": d.tensor("self", shape), "index": d.tensor("index", d.shape("index"), torch.int64)}


@rule("index.Tensor index_put index_put_ _index_put_impl_")
def advanced(d: Draw) -> Arguments:
    """`x[i]`, `x[:, i, j]`, `x[i, :, j]` and `x[:, mask]`."""
    shape = d.shape("self", min_rank=1)
    recorded = d.recorded.get("indices", ())
    specs = {dim: spec for dim, spec in enumerate(recorded) if isinstance(spec, TensorSpec)}
    if specs:
        d.recorded["by mask"] = any(spec.dtype is torch.bool for spec in specs.values())
        d.recorded["first indexed"], d.recorded["index"] = min(specs), specs[min(specs)]
        d.recorded.update({f"indexes {dim}": dim in specs for dim in range(len(shape))})
    first = d.pick("first indexed", (0, *range(len(shape))))
    accumulate = d.has("accumulate") and d.dtype not in dtypes.FLOAT8 and d.flag("accumulate")
    indices: list[InputRef | None] = [None] * first
    if d.flag("by mask", 25):
        end = first + d.integer("mask rank", 1, len(shape) - first)
        source = d.tensor("self", shape)
        indices.append(d.tensor(f"indices{first}", shape[first:end], torch.bool))
        result = (*shape[:first], 1, *shape[end:])  # how many are selected depends on the values
    else:
        dims = [first, *(dim for dim in range(first + 1, len(shape)) if d.flag(f"indexes {dim}", 40))]
        shape = operands.filled(shape, dims)
        source = d.tensor("self", shape)
        unique = d.has("values") and not accumulate
        joint, each = _index_shapes(d, {dim: shape[dim] for dim in dims}, unique)
        for dim in range(first, dims[-1] + 1):
            name = f"indices{dim}"
            indices.append(d.tensor(name, each[dim], _index_dtype(d), _layouts(unique)) if dim in dims else None)
        rest = [size for dim, size in enumerate(shape) if dim not in dims]
        place = first if dims[-1] - first < len(dims) else 0  # indices that are apart move to the front
        result = (*rest[:place], *joint, *rest[place:])
    named: Arguments = {"self": source, "indices": indices, "accumulate": accumulate}
    return named | ({"values": d.tensor("values", d.broadcast("values", result))} if d.has("values") else {})


def _index_shapes(d: Draw, lengths: dict[int, int], unique: bool) -> tuple[Sequence[int], dict[int, Shape]]:
    """What the indices broadcast to, and the sizes of the one for each dimension."""
    places = math.prod(lengths.values())
    d.scale_room(places)
    if len(lengths) > 1 and d.flag("indices form a grid", 25):
        joint = tuple(d.size(f"grid {dim}", high=n if unique else UNBOUNDED) for dim, n in lengths.items())
        return joint, {dim: (joint[i], *[1] * (len(joint) - 1 - i)) for i, dim in enumerate(lengths)}
    joint = d.shape("index", max_rank=3)
    if unique:
        joint = operands.at_most(joint, places)
        return joint, dict.fromkeys(lengths, joint)
    return joint, {dim: d.broadcast(f"indices{dim}", joint) if i else joint for i, dim in enumerate(lengths)}


@rule("nonzero")
def nonzero(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self"))}


@rule("masked_select masked_scatter")
def masked(d: Draw) -> Arguments:
    shape = operands.joint_shape(d, ("self", "mask"))
    short = d.has("source") and d.flag("source is short", 25)
    named = {
        "self": operands.leading(d, "self", shape),
        "mask": d.tensor("mask", d.broadcast("mask", shape), torch.bool, _layouts(short)),
    }
    if d.has("source"):
        named["source"] = d.tensor("source", (math.prod(shape) // 2,) if short else shape)
    return named
