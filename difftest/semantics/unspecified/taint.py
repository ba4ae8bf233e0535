"""A replay that follows unspecified elements through a whole tape, whatever values they turn out to have."""

from collections.abc import Callable, Iterable, Sequence

import torch

from difftest.core import dtypes
from difftest.semantics.properties import Family
from difftest.semantics.reference.replay import Replay
from difftest.semantics.reference.tape import Entry, Tape, View
from difftest.semantics.unspecified import reach, ties

# Gives the elements that an entry itself leaves unspecified: a mask for each leading result, or no masks.
Source = Callable[[Replay, Entry], reach.Masks]


class Taint(Replay):
    """`Reference` runs one to learn which elements depend on those that a `Source` names."""

    def __init__(self, tape: Tape, narrow: Iterable[str], source: Source) -> None:
        super().__init__(tape, narrow)
        self._source = source
        # The same storages, holding 1 for a tainted element and 0 for any other.
        self._shadow = Replay(tape)
        self._tainted: set[int] = set()

    def masks(self, views: Sequence[View]) -> dict[View, torch.Tensor]:
        """The tainted elements of these views, once the whole tape has run."""
        self._shadow.storages = {
            index: torch.zeros(len(data), dtype=dtypes.wide(data.dtype)) for index, data in self.tape.initial.items()
        }
        self.run(())
        return {view: self._mask(view) for view in views}

    def step(self, entry: Entry) -> None:
        marked = {view: self._mask(view) for view in entry.reads if view.storage in self._tainted}
        if any(view.storage in self.spoilt for view in entry.reads):
            masks = reach.everything(entry)
        else:
            # An argument that is only overwritten passes nothing on.
            marked = {view: mask for view, mask in marked.items() if view not in entry.overwritten}
            masks = reach.of(self, entry, {} if entry.random or entry.family is Family.UNINITIALISED else marked)
            for place, mask in enumerate(self._source(self, entry)):
                masks[place] = masks[place] | mask
        super().step(entry)
        for view, mask in zip(entry.produces, masks, strict=True):
            ones = mask.expand(view.shape).to(dtypes.wide(view.dtype))
            self._shadow.write(view, ones * (1 + 1j) if view.dtype.is_complex else ones)
            if mask.any():
                self._tainted.add(view.storage)

    def _mask(self, view: View) -> torch.Tensor:
        if view.storage in self.spoilt:
            return torch.ones(view.shape, dtype=torch.bool)
        if view.dtype.itemsize != self.tape.dtypes[view.storage].itemsize:  # a view of parts of its elements
            return self._shadow.storages[view.storage].any().expand(view.shape)
        return self._shadow.read(view) != 0


def random(replay: Replay, entry: Entry) -> reach.Masks:
    return reach.everything(entry) if entry.random else []


def tied(judged: Sequence[View]) -> Source:
    """Tied indices and values in no fixed order, where a later entry reads them or they are compared as they are."""

    def source(replay: Replay, entry: Entry) -> reach.Masks:
        if (position := ties.index_position(entry)) is None:
            return []
        later = replay.tape.read_after(entry)
        in_order = later | {view.storage for view in judged if view not in entry.produces}
        as_numbers = later | {view.storage for view in judged if ties.pointer(replay.tape, view) is None}
        shuffles = ties.unsorted(entry) and entry.named["k"] >= 2
        masks = [torch.tensor(shuffles and view.storage in in_order) for view in entry.produces]
        if entry.produces[position].storage in as_numbers and not entry.named.get("stable"):
            masks[position] = masks[position] | _ties(replay, entry, position)
        return masks

    return source


def _ties(replay: Replay, entry: Entry, position: int) -> torch.Tensor:
    """The indices that change when the operand is tilted either way by a few roundings."""
    operand = entry.reads[0]
    # The ramp must rise by more than float64 rounds away from one element to the next.
    share = 4 * dtypes.unit(torch.float64) * operand.shape.numel()
    share = max(share, 8 * dtypes.unit(operand.dtype)) if operand.dtype.is_floating_point else share

    def tilted(sign: int) -> torch.Tensor:
        value = replay.read(operand).double().nan_to_num(1e301, 1e300, -1e300)
        ramp = torch.linspace(-sign, sign, value.numel(), dtype=torch.float64).view(value.shape)
        value = value + ramp * (value.abs() * share + 1e-300)
        return replay.call(entry, lambda given, view: value if view is operand else given)[position]

    index = replay.call(entry)[position]
    changed = (tilted(1) != index) | (tilted(-1) != index)
    # In the middle of a run of equal values an index stays under both tilts, so its whole line counts.
    return reach.along(changed, [entry.named.get("dim") or 0]) if entry.properties.orders else changed


def nonfinite_in_backward(replay: Replay, entry: Entry) -> reach.Masks:
    """What a backward makes of an infinity or a NaN depends on its formula, which PyTorch does not fix."""
    if not entry.in_backward or entry.random or entry.family is Family.UNINITIALISED:
        return []
    floats = (view for view in entry.reads if dtypes.inexact(view.dtype))
    marked = {view: ~(replay.magnitudes(entry, view) <= dtypes.limits(view.dtype).max) for view in floats}
    reached = reach.of(replay, entry, marked)
    return [mask | ~result.isfinite() for mask, result in zip(reached, replay.call(entry), strict=True)]


def float16_overflow(replay: Replay, entry: Entry) -> reach.Masks:
    """PyTorch's note on numerical accuracy lets eager's own sums and products leave float16's range on the way."""
    if entry.family is not Family.SUMMING or entry.random:
        return []
    if entry.multiplies:
        return reach.everything(entry)
    large = dtypes.limits(torch.float16).max ** 0.5 / 4
    halves = (view for view in entry.reads if view.dtype is torch.float16)
    return reach.of(replay, entry, {view: replay.read(view).abs().nan_to_num(0.0, 0.0) > large for view in halves})
