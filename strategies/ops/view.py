"""Views that keep every element, and questions about a tensor's sizes and strides."""

import itertools
import math
import operator

import torch

from difftest.core.case import Input
from difftest.core.strides import Shape
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts


@rule("alias detach view_as_real sym_numel sym_storage_offset")
@minor("alias_copy conj resolve_conj resolve_neg real imag ravel atleast_1d atleast_2d atleast_3d")
def whole(d: Draw) -> Arguments:
    return {"self": d.any_tensor("self")}


@rule("sym_size.int sym_stride.int", min_rank=1)
@rule("unsqueeze unsqueeze_", new_dims=1)
@minor("unsqueeze_copy", new_dims=1)
def along_dim(d: Draw, min_rank: int = 0, new_dims: int = 0) -> Arguments:
    shape = d.shape("self", min_rank)
    return {"self": d.tensor("self", shape), "dim": d.dim("dim", len(shape) + new_dims)}


@rule("sym_is_contiguous")
def is_contiguous(d: Draw) -> Arguments:
    formats = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    return whole(d) | {"memory_format": d.pick("memory_format", formats)}


@rule("_local_scalar_dense")
@minor("item")
def item(d: Draw) -> Arguments:
    return {"self": d.tensor("self", (1,) * d.integer("rank", 0, 3))}


@rule("view _unsafe_view")
@rule("reshape", may_copy=True)
@minor("view_copy", may_copy=True)
def reshape(d: Draw, may_copy: bool = False) -> Arguments:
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
        if dim and d.flag(f"merges {dim}", 45) and (may_copy or _mergeable(d[source], dim)):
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


@minor("view_as")
@minor("reshape_as", may_copy=True)
def reshape_as(d: Draw, may_copy: bool = False) -> Arguments:
    named = reshape(d, may_copy)
    known = abs(math.prod(named["shape"]))
    sizes = [d[named["self"]].elements // known if size == -1 else size for size in named["shape"]]
    return named | {"other": d.tensor("other", sizes)}


@minor("unflatten.int")
def unflatten(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1, max_rank=4)
    dim = d.dim("dim", len(shape))
    sizes = [shape[dim], *(d.size(f"factor {index}", low=1) for index in range(d.pick("factors", (0, 1, 1, 2))))]
    source = d.tensor("self", operands.resized(shape, dim, math.prod(sizes)))
    if 0 not in sizes and d.flag("infers a size", 35):
        sizes[d.integer("inferred dim", 0, len(sizes) - 1)] = -1
    return {"self": source, "dim": dim, "sizes": sizes}


def _follow_reshape(d: Draw, old: list[int], asked: tuple[int, ...]) -> None:
    """Read off a record which dimension it splits and which it merges."""
    rest = math.prod(old) // max(abs(math.prod(asked)), 1)
    new = [rest if size == -1 else size for size in asked]
    before, after = (list(itertools.accumulate(sizes, operator.mul)) for sizes in (old, new))
    cuts = [(dim, end // cut) for dim, end in enumerate(before) for cut in after if end // (old[dim] or 1) < cut < end]
    d.recorded["splits"] = bool(cuts)
    if cuts:
        d.recorded["split dim"], d.recorded["factor"] = cuts[0]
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
@minor("expand_copy")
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


@minor("expand_as")
def expand_as(d: Draw) -> Arguments:
    shape = d.shape("other")
    return {"self": d.tensor("self", d.broadcast("self", shape)), "other": d.tensor("other", shape)}


@minor("broadcast_tensors")
def broadcast_together(d: Draw) -> Arguments:
    names = [f"tensors{index}" for index in range(operands.list_length(d, "tensors", most=5))]
    shape = operands.sizes_argument(d, "result")
    return {"tensors": [d.tensor(name, d.broadcast(name, shape)) for name in names]}


@minor("movedim.int movedim.intlist")
def movedim(d: Draw) -> Arguments:
    shape = d.shape("self")
    if d.type_of("source") == "int":
        return {"self": d.tensor("self", shape)} | {name: d.dim(name, len(shape)) for name in ("source", "destination")}
    source = d.dims("source", len(shape))
    destination = d.dims("destination", len(shape), least=len(source))[: len(source)]
    return {"self": d.tensor("self", shape), "source": source, "destination": destination}


@minor("mT mH")
def matrix_transpose(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self", min_rank=2))}


@rule("permute")
@minor("permute_copy")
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
@minor("t_copy transpose_copy.int")
def transpose(d: Draw) -> Arguments:
    shape = d.shape("self", max_rank=5 if d.has("dim0") else 2)
    dims = {name: d.dim(name, len(shape)) for name in ("dim0", "dim1") if d.has(name)}
    return {"self": d.tensor("self", shape), **dims}


@rule("squeeze squeeze.dim squeeze.dims squeeze_.dim")
@minor("squeeze_copy.dims")
def squeeze(d: Draw) -> Arguments:
    shape = d.shape("self")
    single = d.has("dim") and d.type_of("dim") == "int"
    dims = (d.dim("dim", len(shape)),) if single else d.dims("dim", len(shape), least=0)
    for index, dim in enumerate(dims):
        if not d.flag(f"dim {index} stays", 25):
            shape = operands.resized(shape, dim, 1)
    return {"self": d.tensor("self", shape), "dim": dims[0] if single else dims}


@rule("view_as_complex")
def view_as_complex(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1)
    return {"self": d.tensor("self", (*shape[:-1], 2), allowed=layouts.CONTIGUOUS)}
