"""Reading and writing through indices and masks. `semantics.validity` brings the indices within range."""

import math
from collections.abc import Collection, Sequence

import torch

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.core.record import TensorSpec
from difftest.core.strides import Shape
from difftest.strategies import operands
from difftest.strategies.draw import UNBOUNDED, Arguments, Draw
from difftest.strategies.ops import pointwise
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_INT32 = 15  # percent of index tensors

rule("nonzero")(pointwise.unary)
minor("argwhere")(pointwise.unary)


def _layouts(unique: bool) -> Collection[str]:
    return layouts.DISTINCT if unique else layouts.ANY


def _count(d: Draw, length: int, unique: bool, recorded: int | None) -> int:
    """How many indices into `length` elements."""
    d.scale_room(max(length, 1))
    return d.size("index count", high=length if unique or not length else UNBOUNDED, recorded=recorded)


@rule("gather gather.out scatter_add scatter_add_ scatter_reduce.two")
@rule("scatter.src scatter.value scatter_.src scatter_.value", overwrites=True)
def elementwise(d: Draw, overwrites: bool = False) -> Arguments:
    """An index for each element. Along the other dimensions the index may be smaller than both tensors."""
    shape = d.shape("self")
    dim = d.dim("dim", len(shape))
    unique = overwrites and d.has("src")
    sizes = shape
    if shape:
        if d.flag("index is smaller", 25):
            sizes = tuple(d.integer(f"index size {i}", min(n, 1), n) for i, n in enumerate(shape))
        sizes = operands.resized(sizes, dim, _count(d, shape[dim], unique, d.recorded_size("index", dim)))
    named: Arguments = {
        "self": d.tensor("self", shape),
        "dim": dim,
        "index": d.tensor("index", sizes, operands.index_dtype(d, _INT32), _layouts(unique)),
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
        mean = () if d.dtype is torch.bool else ("mean",)
        named["reduce"] = d.pick("reduce", ("sum", "prod", *ordered, *mean))
    return named


@rule("index_fill.int_Scalar")
@rule("index_copy index_copy_", unique=True)
@rule("index_reduce", takes_int32=True)
@rule("index_add index_add_", takes_int32=True)
@rule("index_select index_select.out", takes_int32=True, nonempty=True)
def slicewise(d: Draw, unique: bool = False, takes_int32: bool = False, nonempty: bool = False) -> Arguments:
    """An index for each slice along one dimension."""
    shape = d.shape("self")
    dim = d.dim("dim", len(shape))
    shape = operands.filled(shape, (dim,)) if nonempty else shape
    count = _count(d, shape[dim], unique, d.recorded_size("index", 0)) if shape else 1
    sizes = () if count == 1 and d.flag("index has rank 0", 30) else (count,)
    dtype = operands.index_dtype(d, _INT32) if takes_int32 else torch.int64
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
    if d.has("reduce"):
        named["reduce"] = d.pick("reduce", ("prod", "mean", "amax", "amin"))
    return named


@rule("take")
def take(d: Draw) -> Arguments:
    shape = d.shape("self", low=1)
    d.scale_room(math.prod(shape))
    return {"self": d.tensor("self", shape), "index": d.any_tensor("index", torch.int64)}


@minor("put")
def put(d: Draw) -> Arguments:
    shape, unique = d.shape("self", low=1), not d.flag("accumulate")
    d.scale_room(math.prod(shape))
    sizes = d.shape("index")
    sizes = operands.at_most(sizes, math.prod(shape)) if unique else sizes
    named = {"self": d.tensor("self", shape), "index": d.tensor("index", sizes, torch.int64, _layouts(unique))}
    return named | {"source": d.tensor("source", sizes), "accumulate": not unique}


@minor("take_along_dim")
def take_along_dim(d: Draw) -> Arguments:
    if not d.present("dim", 80):
        shape = d.shape("self", low=1)
        d.scale_room(math.prod(shape))
        # Eager views both as flat.
        indices = d.tensor("indices", d.shape("indices"), torch.int64, layouts.CONTIGUOUS)
        return {"self": d.tensor("self", shape, allowed=layouts.CONTIGUOUS), "indices": indices, "dim": None}
    shape = d.shape("self", min_rank=1)
    dim = d.dim("dim", len(shape))
    sizes = [1 if d.flag(f"index is 1 at {at}", 20) else size for at, size in enumerate(shape)]
    indices = d.tensor("indices", operands.resized(sizes, dim, _count(d, shape[dim], False, None)), torch.int64)
    return {"self": d.tensor("self", shape), "indices": indices, "dim": dim}


@minor("_unsafe_masked_index _unsafe_masked_index_put_accumulate")
def masked_index(d: Draw) -> Arguments:
    """How decompositions pad and pool: where the mask is false, an index is not used."""
    shape = d.shape("self", 1, 3, low=1)
    d.scale_room(shape[0])
    sizes = d.shape("indices0", 1, 2)
    result = (*sizes, *shape[1:])
    named: Arguments = {
        "self": d.tensor("self", shape),
        "mask": d.tensor("mask", d.broadcast("mask", result), torch.bool),
        "indices": [d.tensor("indices0", sizes, operands.index_dtype(d, _INT32))],
    }
    return named | ({"fill": operands.storable(d, "fill")} if d.has("fill") else {"values": d.tensor("values", result)})


@minor("nonzero_static")
def nonzero_static(d: Draw) -> Arguments:
    source = d.any_tensor("self")
    size = d.integer("size", 0, d[source].elements + 2)
    return {"self": source, "size": size, "fill_value": d.pick("fill_value", (-1, -1, 0, 7, -(2**40)))}


@rule("one_hot")
def one_hot(d: Draw) -> Arguments:
    """With -1 classes, the largest value tells their number."""
    classes = d.size("num_classes", low=1) if d.present("num_classes", 85) else -1
    return {"self": d.tensor("self", d.shape("self", max_rank=3, low=int(classes < 0))), "num_classes": classes}


@minor("segment_reduce")
def segment_reduce(d: Draw) -> Arguments:
    shape = d.shape("data", 1, 3)
    axis = d.integer("axis", 0, len(shape) - 1)
    shape = operands.filled(shape, range(axis + 1)[:-1] or (axis,))
    name = d.pick("segments by", ("lengths", "offsets"))
    count = d.size("segments", 1, shape[axis] + 2) + (name == "offsets")
    named: Arguments = dict.fromkeys(("lengths", "indices", "offsets"))
    named[name] = d.tensor(name, (*shape[:axis], count), operands.index_dtype(d), layouts.DISTINCT)
    named["reduce"] = d.pick("reduce", ("sum", "mean", "max", "min", "prod"))
    return named | {"data": d.tensor("data", shape), "axis": axis}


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
            dtype = operands.index_dtype(d, _INT32) if dim in dims else None
            indices.append(d.tensor(f"indices{dim}", each[dim], dtype, _layouts(unique)) if dim in dims else None)
        rest = [size for dim, size in enumerate(shape) if dim not in dims]
        place = first if dims[-1] - first < len(dims) else 0  # indices that are apart move to the front
        result = (*rest[:place], *joint, *rest[place:])
    named: Arguments = {"self": source, "indices": indices, "accumulate": accumulate}
    return named | ({"values": d.tensor("values", d.broadcast("values", result))} if d.has("values") else {})


def _index_shapes(d: Draw, lengths: dict[int, int], unique: bool) -> tuple[Sequence[int], dict[int, Shape]]:
    """The shape that the index tensors broadcast to, and the shape of each by its dimension."""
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
