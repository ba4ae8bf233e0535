"""Views that keep every element, and questions about a tensor's sizes and strides."""

import itertools
import math
import operator

import torch

from difftest.core.case import Input
from difftest.core.strides import Shape
from difftest.strategies import layouts, operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule


@rule("alias detach view_as_real sym_numel sym_storage_offset")
def whole(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self"))}


@rule("sym_size.int sym_stride.int")
def along_dim(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1)
    return {"self": d.tensor("self", shape), "dim": d.dim("dim", len(shape))}


@rule("sym_is_contiguous")
def is_contiguous(d: Draw) -> Arguments:
    formats = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    return whole(d) | {"memory_format": d.pick("memory_format", formats)}


@rule("_local_scalar_dense")
def item(d: Draw) -> Arguments:
    return {"self": d.tensor("self", (1,) * d.integer("rank", 0, 3))}


@rule("view _unsafe_view reshape")
def reshape(d: Draw) -> Arguments:
    """The new sizes come from splitting one dimension and merging neighbours."""
    groups: list[Shape] = [(size,) for size in d.shape("self")]
    if isinstance(recorded := d.recorded.get("size", d.recorded.get("shape")), tuple):
        d.recorded["splits"] = len(recorded) > len(groups)
        if d.choices.faithful:
            _follow_reshape(d, [size for (size,) in groups], recorded)
    if groups and d.flag("splits", 60):
        dim = d.integer("split dim", 0, len(groups) - 1)
        (whole,), factor = groups[dim], d.size("factor", low=1, recorded=d.recorded.get("factor"))
        if d.bound or d.choices.faithful:  # the tensor is there already, so the factor must divide it
            factor = min((n for n in range(1, whole + 1) if not whole % n), key=lambda n: abs(n - factor), default=1)
            whole //= factor
        groups[dim] = (whole, factor)
    source = d.tensor("self", [math.prod(group) for group in groups])
    sizes: list[int] = []
    for dim, (first, *rest) in enumerate(groups):
        if dim and d.flag(f"merges {dim}", 45) and (d.stem == "reshape" or _mergeable(d[source], dim)):
            sizes[-1] *= first
        else:
            sizes.append(first)
        sizes += rest
    if d.flag("drops ones", 30):
        sizes = [size for size in sizes if size != 1]
    if d.flag("adds a one", 20):
        sizes.insert(d.integer("place of the one", 0, len(sizes)), 1)
    if sizes and 0 not in sizes and d.flag("infers a size", 35):
        sizes[d.integer("inferred dim", 0, len(sizes) - 1)] = -1
    return {"self": source, "size" if d.has("size") else "shape": sizes}


def _follow_reshape(d: Draw, old: list[int], asked: tuple[int, ...]) -> None:
    """Read off a record which dimension it splits and which it merges."""
    rest = math.prod(old) // max(abs(math.prod(asked)), 1)
    new = [rest if size == -1 else size for size in asked]
    before, after = (list(itertools.accumulate(sizes, operator.mul)) for sizes in (old, new))
    cuts = [(dim, end // cut) for dim, end in enumerate(before) for cut in after if end // (old[dim] or 1) < cut < end]
    d.recorded["splits"] = bool(cuts)
    d.recorded |= {"split dim": cuts[0][0], "factor": cuts[0][1]} if cuts else {}
    d.recorded |= {f"merges {dim}": before[dim - 1] not in after for dim in range(1, len(old))}


def _mergeable(item: Input, dim: int) -> bool:
    """Whether one stride can walk the dimensions on both sides of the start of `dim`."""
    outer = [index for index in range(dim) if item.sizes[index] != 1]
    inner = [index for index in range(dim, len(item.sizes)) if item.sizes[index] != 1]
    if not (outer and inner and item.elements):
        return True
    return item.strides[outer[-1]] == item.strides[inner[0]] * item.sizes[inner[0]]


@rule("flatten.using_ints")
def flatten(d: Draw) -> Arguments:
    shape = d.shape("self")
    ends = [d.dim(name, len(shape)) for name in ("start_dim", "end_dim")]
    start, end = sorted(ends, key=lambda dim: dim % max(len(shape), 1))
    return {"self": d.tensor("self", shape), "start_dim": start, "end_dim": end}


@rule("expand broadcast_to")
def expand(d: Draw) -> Arguments:
    target = operands.sizes_argument(d, "size")
    shape = d.broadcast("self", target)
    if shape and d.flag("grows", 70):
        shape = operands.resized(shape, d.integer("grown dim", 0, len(shape) - 1), 1)
    sizes = list(target)
    for dim in range(-len(shape), 0):
        if d.flag(f"keeps {dim}", 15):
            sizes[dim] = -1
    return {"self": d.tensor("self", shape), "size": sizes}


@rule("permute")
def permute(d: Draw) -> Arguments:
    shape = d.shape("self")
    rank, recorded = len(shape), d.recorded.get("dims")
    if isinstance(recorded, tuple):
        d.recorded.update({f"dims {index}": dim % len(recorded) for index, dim in enumerate(recorded)})
    order: list[int] = []
    for index in range(rank):
        order.append(d.pick(f"dims {index}", [dim for dim in range(rank) if dim not in order]))
    dims = [dim - rank if d.flag(f"dims {index} from end", 15) else dim for index, dim in enumerate(order)]
    return {"self": d.tensor("self", shape), "dims": dims}


@rule("t transpose.int transpose_")
def transpose(d: Draw) -> Arguments:
    shape = d.shape("self", max_rank=2 if d.stem == "t" else 5)
    dims = {name: d.dim(name, len(shape)) for name in ("dim0", "dim1") if d.has(name)}
    return {"self": d.tensor("self", shape), **dims}


@rule("squeeze squeeze.dim squeeze.dims squeeze_.dim")
def squeeze(d: Draw) -> Arguments:
    shape = d.shape("self")
    one = d.has("dim") and operands.kind(d, "dim") == "int"
    dims = (d.dim("dim", len(shape)),) if one else d.dims("dim", len(shape), least=0)
    for index, dim in enumerate(dims):
        if not d.flag(f"dim {index} stays", 25):
            shape = operands.resized(shape, dim, 1)
    return {"self": d.tensor("self", shape), "dim": dims[0] if one else dims}


@rule("unsqueeze unsqueeze_")
def unsqueeze(d: Draw) -> Arguments:
    shape = d.shape("self")
    return {"self": d.tensor("self", shape), "dim": d.dim("dim", len(shape) + 1)}


@rule("view_as_complex")
def view_as_complex(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1)
    return {"self": d.tensor("self", (*shape[:-1], 2), allowed=layouts.CONTIGUOUS)}
