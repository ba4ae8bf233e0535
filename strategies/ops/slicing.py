"""Views of part of a tensor, the operators that write such a part, and their backward operators."""

import math

import torch

from difftest.core import strides
from difftest.core.strides import Shape
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_END = 2**63 - 1  # how Python's `x[1:]` arrives
# Each piece is an output to build and judge.
_MOST_PIECES = 33
# Layouts in which every address from the first element to the last holds an element.
_GAPLESS = frozenset({"contiguous", "transposed", "channels-last", "offset"})
# The `*_scatter` operators copy the whole storage and write into a view with the same strides.
_COPYABLE = layouts.ANY - {"overlapping", "far"}


def _base(d: Draw, min_rank: int = 1) -> Shape:
    if d.has("input_sizes"):
        return operands.sizes_argument(d, "input_sizes", min_rank)
    return d.shape("self", min_rank)


def _operands(d: Draw, shape: Shape, part: Shape) -> Arguments:
    """The tensors of a view, of its `*_scatter`, or of its backward."""
    if d.has("input_sizes"):
        gradient = operands.tensor_names(d)[0]
        return {gradient: d.tensor(gradient, part), "input_sizes": shape}
    if d.has("src"):
        return {"self": d.tensor("self", shape, allowed=_COPYABLE), "src": d.tensor("src", part)}
    return {"self": d.tensor("self", shape)}


@rule("select.int select_scatter select_backward")
def select(d: Draw) -> Arguments:
    shape = _base(d)
    dim = d.dim("dim", len(shape))
    shape = operands.filled(shape, (dim,))
    part = tuple(size for index, size in enumerate(shape) if index != dim % len(shape))
    return _operands(d, shape, part) | {"dim": dim, "index": d.dim("index", shape[dim])}


@rule("slice.Tensor slice_scatter slice_backward")
def slice_(d: Draw) -> Arguments:
    shape = _base(d)
    dim = d.dim("dim", len(shape))
    size = shape[dim]
    first = d.integer("start", 0, max(size - 1, 0))
    last = size - d.integer("left after end", 0, max(size - first - 1, 0))
    if d.flag("bounds cross", 5):
        first, last = last, first
    if d.recorded.get("end") == _END:
        d.recorded["end form"] = "last"
    forms = ("plain", "plain", "plain", "from end", "from end", "outside")
    unset = () if d.has("input_sizes") else ("unset",)
    starts = {"plain": first, "from end": first - size, "outside": -size - 2, "unset": None}
    ends = {"plain": last, "from end": last - size or size, "outside": size + 2, "last": _END, "unset": None}
    start = starts[d.pick("start form", (*forms, *unset))]
    end = ends[d.pick("end form", (*forms, "last", *unset))]
    step = d.pick("step", (1, 1, 1, 1, 2, 2, 3, 7))
    part = operands.resized(shape, dim, len(range(size)[start:end:step]))
    return _operands(d, shape, part) | {"dim": dim, "start": start, "end": end, "step": step}


@rule("narrow")
@minor("narrow_copy")
def narrow(d: Draw) -> Arguments:
    shape = _base(d)
    dim = d.dim("dim", len(shape))
    start = d.dim("start", shape[dim]) if shape[dim] else 0
    most = -start if start < 0 else shape[dim] - start
    length = 0 if not most or d.flag("length is 0", 4) else d.integer("length", 1, most)
    return {"self": d.tensor("self", shape), "dim": dim, "start": start, "length": length}


@rule("diagonal diagonal_scatter")
@minor("diagonal_copy")
def diagonal(d: Draw) -> Arguments:
    shape = _base(d, min_rank=2)
    rank = len(shape)
    dim1 = d.dim("dim1", rank)
    dim2 = d.pick("dim2", [dim for dim in (*range(rank), *range(-rank, 0)) if (dim - dim1) % rank])
    offset = operands.diagonal_offset(d, "offset", shape[dim1], shape[dim2])
    part = torch.empty(shape, device="meta").diagonal(offset, dim1, dim2).shape
    return _operands(d, shape, tuple(part)) | {"offset": offset, "dim1": dim1, "dim2": dim2}


@rule("unfold unfold_backward")
@minor("unfold_copy")
def unfold(d: Draw) -> Arguments:
    name = "dim" if d.has("dim") else "dimension"
    shape = _base(d, min_rank=1 if name == "dim" else 0)
    dim = d.dim(name, len(shape))
    length = operands.length(shape, dim)
    step = d.pick("step", (1, 1, 2, 2, 3, 5, 16))
    # Windows repeat each element size / step times.
    size = 0 if not length or d.flag("size is 0", 3) else d.integer("size", 1, min(length, 4 * step))
    part = (*operands.resized(shape, dim, (length - size) // step + 1), size)
    return _operands(d, shape, part) | {name: dim, "size": size, "step": step}


@rule("split.Tensor chunk unbind.int")
@minor("unsafe_split.Tensor unsafe_chunk unbind_copy.int")
def split(d: Draw) -> Arguments:
    shape = _base(d)
    dim = d.dim("dim", len(shape))
    named: Arguments = {"dim": dim}
    if d.has("split_size"):
        pieces = d.pick("pieces", (1, 2, 2, 3, 3, 4, 5, 9, _MOST_PIECES))
        named["split_size"] = -(-shape[dim] // pieces) + d.pick("split_size excess", (0, 0, 0, 1, 2))
    elif d.has("chunks"):
        named["chunks"] = d.pick("chunks", (1, 2, 2, 3, 3, 4, 5, 9, _MOST_PIECES))
    else:
        shape = operands.resized(shape, dim, min(shape[dim], _MOST_PIECES))
    return named | {"self": d.tensor("self", shape)}


@minor("tensor_split.sections tensor_split.indices")
@minor("hsplit.int hsplit.array", min_rank=1, along=1)
@minor("vsplit.int", min_rank=2, along=0)
@minor("dsplit.array", min_rank=3, along=2)
def split_as_numpy(d: Draw, min_rank: int = 1, along: int | None = None) -> Arguments:
    """The forms that split `along` a fixed dimension need equal sections."""
    shape = _base(d, min_rank)
    dim = d.dim("dim", len(shape)) if along is None else min(along, len(shape) - 1)
    count = d.pick("pieces", (1, 2, 2, 3, 3, 4, 5, 9))
    if d.has("indices"):  # they may count from the end, lie past it, or go backwards
        cuts = [d.integer(f"indices {index}", 0, shape[dim] + 1) for index in range(count - 1)]
        cuts = cuts if d.flag("indices are unsorted", 25) else sorted(cuts)
        cuts = [cut - shape[dim] if d.flag(f"indices {i} from end", 20) else cut for i, cut in enumerate(cuts)]
        return {"self": d.tensor("self", shape), "dim": dim, "indices": cuts}
    if along is not None:
        shape = operands.resized(shape, dim, -(-shape[dim] // count) * count)
    return {"self": d.tensor("self", shape), "dim": dim, "sections": count}


@rule("split_with_sizes")
@minor("split_with_sizes_copy")
def split_with_sizes(d: Draw) -> Arguments:
    count = operands.list_length(d, "split_sizes", _MOST_PIECES)
    shape = _base(d)
    dim = d.dim("dim", len(shape))
    recorded = d.recorded.get("split_sizes") or (None,)
    hints = [recorded[index % len(recorded)] for index in range(count)]
    sizes = operands.piece_sizes(d, shape[dim], hints)
    return {
        "self": d.tensor("self", operands.resized(shape, dim, sum(sizes))),
        "split_sizes": sizes,
        "dim": dim,
    }


@rule("as_strided as_strided_")
@minor("as_strided_copy")
def as_strided(d: Draw) -> Arguments:
    """Each dimension takes some of the addresses that are left, so that only the input's own are read."""
    source = d.tensor("self", d.shape("self"), allowed=_GAPLESS)
    item = d[source]
    skipped = d.integer("skipped", 0, item.elements // 2) if d.present("storage_offset") else None
    left = item.elements - 1 - (skipped or 0)
    d.scale_room(max(item.elements, 1))
    steps = (1, 1, 2, 3, 0, *item.strides, *item.strides)
    sizes, chosen = [], []
    for dim, wanted in enumerate(operands.sizes_argument(d, "size", min_rank=1 if left < 0 else 0)):
        stride = steps[d.integer(f"stride {dim}", 0, len(steps) - 1)]
        fitting = min(wanted, left // stride + 1) if stride else wanted
        size = 0 if left < 0 else fitting
        left -= max(size - 1, 0) * stride
        sizes.append(size)
        chosen.append(stride)
    offset = None if skipped is None else item.offset + skipped
    return {"self": source, "size": sizes, "stride": chosen, "storage_offset": offset}


@minor("as_strided_scatter")
def as_strided_scatter(d: Draw) -> Arguments:
    """Writes a block whose elements do not overlap into a dense tensor."""
    sizes = operands.sizes_argument(d, "size", max_rank=3)
    allowed = layouts.DISTINCT - {"far", "offset"}
    steps = d.layout("stride", len(sizes), allowed).strides(sizes)
    offset = d.integer("storage_offset", 0, 5) if d.present("storage_offset") else None
    length = (offset or 0) + strides.extent(sizes, steps) + d.pick("left over", (0, 0, 1, 4))
    columns = d.pick("columns", (1, 2, 3))
    shape = (length,) if columns == 1 else (-(-length // columns), columns)
    named = {"self": d.tensor("self", shape, allowed=_GAPLESS - {"offset"}), "src": d.tensor("src", sizes)}
    return named | {"size": sizes, "stride": steps, "storage_offset": offset}


@rule("resize_")
@minor("resize_as_")
def resize(d: Draw) -> Arguments:
    """The tensor never grows, since the new elements would be uninitialised."""
    shape = d.shape("self")
    elements = math.prod(shape)
    d.scale_room(max(elements, 1))
    sizes = operands.at_most(operands.sizes_argument(d, "size", min_rank=0 if elements else 1), elements)
    memory_format = operands.memory_format(d, sizes) if d.present("memory_format", 40) else None
    named = {"self": d.tensor("self", shape, allowed=_GAPLESS), "size": sizes, "memory_format": memory_format}
    return named | ({"the_template": d.tensor("the_template", sizes)} if d.has("the_template") else {})
