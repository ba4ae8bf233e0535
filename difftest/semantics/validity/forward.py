"""Repairs for forward operators."""

import math
from collections.abc import Sequence
from types import SimpleNamespace

import torch

from difftest.core import dtypes
from difftest.semantics.validity.table import probabilities, repairs, replace, wrap

_MOST_INFERRED_CLASSES = 20


@repairs("div floor_divide fmod remainder")
def _integer_division(a: SimpleNamespace) -> None:
    """No divisor is zero. The least integer divided by -1 stays for `traps` to find, unless a cast would hide it."""
    dtype = torch.result_type(a.self, a.other)
    if dtypes.inexact(dtype):
        return
    if isinstance(a.other, torch.Tensor):
        a.other.masked_fill_(a.other.to(dtype) == 0, 1)
    signed = isinstance(a.self, torch.Tensor) and dtype.is_signed and a.self.dtype.is_signed
    cast = any(isinstance(side, torch.Tensor) and side.dtype is not dtype for side in (a.self, a.other))
    if signed and cast and bool((torch.as_tensor(a.other).to(dtype) == -1).any()):
        a.self.add_(a.self.to(dtype) == torch.iinfo(dtype).min)


@repairs("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__")
def _shift_count(a: SimpleNamespace) -> None:
    if isinstance(a.other, torch.Tensor):
        wrap(a.other, torch.result_type(a.self, a.other).itemsize * 8)


@repairs("_to_copy to type_as copy")
def _cast_within_range(a: SimpleNamespace) -> None:
    """A float that the integer dtype cannot hold, NaN included, has no defined result."""
    source = getattr(a, "src", a.self)
    # The new dtype is that of the tensor copied into, that of `other`, or the argument `dtype`.
    target = a.self.dtype if hasattr(a, "src") else getattr(a, "other", a).dtype
    if target in dtypes.INTEGERS and isinstance(source, torch.Tensor) and source.is_floating_point():
        wide, ends = source.double(), torch.iinfo(target)
        fits = (wide > ends.min - 1.0) & (wide < ends.max + 1.0)
        source.copy_(torch.where(fits, wide, wide.nan_to_num(0, 0, 0).abs() % 64))


@repairs("polar")
def _radius(a: SimpleNamespace) -> None:
    """A negative one is documented as undefined."""
    a.abs.abs_()


@repairs("bernoulli")
def _chances(a: SimpleNamespace) -> None:
    p = getattr(a, "p", a.self)
    if isinstance(p, torch.Tensor) and p.is_floating_point():
        probabilities(p)


@repairs("searchsorted bucketize")
def _sorted_sequence(a: SimpleNamespace) -> None:
    sequence = a.boundaries if hasattr(a, "boundaries") else a.sorted_sequence
    if sequence.is_floating_point():
        sequence.masked_fill_(sequence.isnan(), 0)  # NaN has no place in the order that a search assumes
    ordered, order = sequence.sort(stable=True)
    sorter = getattr(a, "sorter", None)
    if sorter is None:
        sequence.copy_(ordered)
    elif not (torch.equal(sorter.sort()[0], order.sort()[0]) and torch.equal(sequence.gather(-1, sorter), ordered)):
        sorter.copy_(order)


@repairs("_fft_c2r")
def _hermitian(a: SimpleNamespace) -> None:
    """The half that is given must be able to come from a real signal; libraries differ on any other."""
    if not a.self.is_complex():
        return
    *others, last = a.dim
    for frequency in {0, 0 if a.last_dim_size % 2 else a.last_dim_size // 2}:
        plane = a.self.narrow(last, frequency, 1)
        place = mirror = torch.arange(plane.numel()).view(plane.shape)
        for dim in others:
            mirror = mirror.flip(dim).roll(1, dim)
        plane.copy_(torch.where(place > mirror, plane.flatten()[mirror].conj(), plane))
        plane.imag.masked_fill_(place == mirror, 0)


def _length(a: SimpleNamespace) -> int:
    return int(a.self.shape[a.dim]) if a.self.dim() else 1


def _make_distinct(index: torch.Tensor, size: int, dim: int = -1) -> None:
    """Move repeated indices along `dim` to the nearest free places, which keeps their order."""
    count = index.shape[dim] if index.dim() else 1
    if not 1 < count <= size:
        return
    rows = index.movedim(dim, -1)
    ordered, order = (rows % size).sort(stable=True)
    rank = torch.arange(count)
    spread = (ordered - rank).cummax(-1).values.clamp(max=size - count) + rank
    moved = torch.empty_like(spread).scatter_(-1, order, spread)
    replace(rows, moved == rows % size, moved)


def _places(indices: Sequence[torch.Tensor], sizes: Sequence[int]) -> torch.Tensor:
    """Where each tuple of indices points, counting through a dense tensor of these sizes."""
    places = torch.zeros((), dtype=torch.int64)
    for index, size in zip(indices, sizes, strict=True):
        places = places * size + index.long() % size
    return places.flatten()


def _point_at(places: torch.Tensor, indices: Sequence[torch.Tensor], sizes: Sequence[int]) -> None:
    """The inverse of `_places`. A negative index that is right stays negative."""
    for index, size in zip(reversed(indices), reversed(sizes), strict=True):
        wanted = (places % size).view(index.shape)
        replace(index, index % size == wanted, wanted)
        places = places // size


@repairs("gather index_select index_add index_reduce index_fill scatter_add scatter_reduce")
def _index_along_dim(a: SimpleNamespace) -> None:
    wrap(a.index, _length(a), negative=hasattr(a, "value"))  # only `index_fill` counts from the end


@repairs("scatter index_copy")
def _index_without_races(a: SimpleNamespace) -> None:
    wrap(a.index, _length(a))
    if not hasattr(a, "value") and not hasattr(a, "reduce"):
        _make_distinct(a.index, _length(a), a.dim if a.index.dim() > 1 else -1)


@repairs("take")
def _flat_index(a: SimpleNamespace) -> None:
    wrap(a.index, a.self.numel(), negative=True)


@repairs("put")
def _flat_index_without_races(a: SimpleNamespace) -> None:
    _flat_index(a)
    if not a.accumulate:
        _make_distinct_within(a.index, 0, a.self.numel())


def _make_distinct_within(index: torch.Tensor, first_dim: int, size: int) -> None:
    """Like `_make_distinct`, over all the dimensions from this one on."""
    rows = index.flatten(first_dim).clone()
    _make_distinct(rows, size)
    index.copy_(rows.view(index.shape))


@repairs("max_unpool2d max_unpool3d")
def _places_in_plane(a: SimpleNamespace) -> None:
    wrap(a.indices, math.prod(a.output_size))
    _make_distinct_within(a.indices, -len(a.output_size), math.prod(a.output_size))


@repairs("take_along_dim")
def _indices_along_dim(a: SimpleNamespace) -> None:
    wrap(a.indices, a.self.numel() if a.dim is None else _length(a))


@repairs("one_hot")
def _classes(a: SimpleNamespace) -> None:
    wrap(a.self, a.num_classes if a.num_classes > 0 else _MOST_INFERRED_CLASSES)


@repairs("multilabel_margin_loss")
def _label_lists(a: SimpleNamespace) -> None:
    """Each row lists distinct classes, up to its first -1."""
    ended, classes = a.target < 0, a.self.shape[-1]
    labels = torch.where(ended, classes, a.target % classes)
    first = (labels.unsqueeze(-1) == labels.unsqueeze(-2)).tril(-1).any(-1).logical_not()
    a.target.copy_(labels.where(first & ~ended, -1))


@repairs("segment_reduce")
def _segments(a: SimpleNamespace) -> None:
    """The segments lie end to end, and cover the data."""
    length, given = a.data.shape[a.axis], a.offsets if a.lengths is None else a.lengths
    wrap(given, length + 1)
    ends = given.sort().values if a.lengths is None else given.cumsum(-1).clamp(max=length)
    ends[..., -1] = length
    if a.lengths is None:
        ends[..., 0] = 0
    given.copy_(ends if a.lengths is None else ends.diff(prepend=torch.zeros_like(ends[..., :1])))


@repairs("""index _unsafe_index index_put _unsafe_index_put _index_put_impl
    _unsafe_masked_index _unsafe_masked_index_put_accumulate""")
def _advanced_indices(a: SimpleNamespace) -> None:
    indices, sizes, dim = [], [], 0
    for index in a.indices:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        if index is not None and not is_mask:
            wrap(index, a.self.shape[dim], negative=True)
            indices.append(index)
            sizes.append(a.self.shape[dim])
        dim += index.dim() if is_mask else 1
    if getattr(a, "accumulate", True) or a.values.numel() == 1 or not indices or 0 in sizes:
        return
    places = _places(indices, sizes)
    if all(index.numel() == len(places) for index in indices):
        _make_distinct(places, math.prod(sizes))
        _point_at(places, indices, sizes)
    elif len(places.unique()) < len(places):
        # However they broadcast, indices that have no repeats of their own make no repeated tuple.
        for index, size in zip(indices, sizes, strict=True):
            _make_distinct(index.view(-1), size)


@repairs("masked_scatter")
def _source_suffices(a: SimpleNamespace) -> None:
    elements = math.prod(torch.broadcast_shapes(a.self.shape, a.mask.shape))
    if elements:
        most = a.source.numel() // (elements // a.mask.numel())
        a.mask.logical_and_(a.mask.flatten().cumsum(0).view(a.mask.shape) <= most)


@repairs("_sparse_coo_tensor_with_dims_and_tensors")
def _coordinates(a: SimpleNamespace) -> None:
    rows, sizes = a.indices.unbind(), a.size[: a.sparse_dim]
    for row, size in zip(rows, sizes, strict=True):
        wrap(row, size)
    if a.is_coalesced and a.indices.numel():
        places = _places(rows, sizes)
        _make_distinct(places, math.prod(sizes))
        _point_at(places.sort().values, rows, sizes)
