"""Replays a tape in float64. Subclasses change how each entry is computed."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from difftest.core import dtypes, strides
from difftest.core.runtime import tensors
from difftest.core.text import literals
from difftest.semantics.properties import Family, Reach
from difftest.semantics.reference import matrices
from difftest.semantics.reference.tape import Entry, Tape, View

# Changes an operand or a number on its way into an operator. The view is None for a number.
Adjust = Callable[[Any, View | None], Any]
# What an operator raises for operands that it does not take.
REFUSALS = (RuntimeError, ValueError, IndexError)
_KEPT = 0.01  # a relative error that is more than a rounding of bfloat16
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def unless(reason: str, errors: tuple[type[Exception], ...] = REFUSALS) -> Iterator[None]:
    """Like `contextlib.suppress`, but logs the error with its usual reason. The code after the block falls back."""
    try:
        yield
    except errors:
        _log.debug("Falling back, because %s", reason, exc_info=True)


def widen(tensor: torch.Tensor) -> torch.Tensor:
    wide = dtypes.wide(tensor.dtype)
    return tensor if wide is tensor.dtype else tensor.to(wide)


def same(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def rounded(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A wide tensor's values as `dtype` would hold them."""
    if dtype.is_complex and not tensor.is_complex():
        dtype = dtype.to_real()
    return widen(tensor.to(dtype.to_complex() if tensor.is_complex() and not dtype.is_complex else dtype))


class Replay:
    """One run through a tape. `narrow` names the operators that an earlier replay could not run in float64."""

    # Kernels load 16-bit numbers as float32, and may compare them with the other side before that is rounded.
    compares_in_float32 = False

    def __init__(self, tape: Tape, narrow: Iterable[str] = ()) -> None:
        self.tape, self.narrow = tape, set(narrow)
        self.storages: dict[int, torch.Tensor] = {}
        # Storages that could not be computed, and all that would have been computed from them.
        self.spoilt: set[int] = set()
        # Storages that depend on random numbers, for which a replay has only blanks.
        self._drawn: set[int] = set()

    def run(self, views: Sequence[View]) -> list[torch.Tensor]:
        """What these views hold once the whole tape has run."""
        self.storages = {index: widen(data) for index, data in self.tape.initial.items()}
        with _default_dtype(torch.float64):  # for factories, and integers that an operator promotes
            for entry in self.tape.entries:
                self.step(entry)
        return [self.read(view).contiguous() for view in views]

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        """The wide values of `entry.produces`."""
        return self.call(entry)

    def call(self, entry: Entry, adjust: Adjust | None = None, op: Any = None) -> list[torch.Tensor]:
        """Run an entry's operator, or `op` in its place, on dense and wide operands."""
        if entry.properties.compares:
            adjust = _as_compared(entry, self.compares_in_float32)
        if entry.family is not Family.BITS and str(entry.op) not in self.narrow:
            usual = functools.partial(matrices.call, entry, None) if entry.properties.structure else entry.op
            try:
                results = self._call(entry, adjust, op or usual, wide=True)
                return [_narrowed(entry, view, result) for view, result in zip(entry.produces, results, strict=True)]
            except Exception:
                if adjust is not None or op is not None:
                    raise
                _log.debug("%s does not run in float64", entry.op, exc_info=True)
                self.narrow.add(str(entry.op))
        return self.at_tested_dtype(entry, adjust)

    def at_tested_dtype(self, entry: Entry, adjust: Adjust | None = None) -> list[torch.Tensor]:
        """What eager's own kernel gives for the replay's operands, widened afterwards."""
        with _default_dtype(torch.float32):
            return [widen(result.cpu()) for result in self._call(entry, adjust, entry.op, wide=False)]

    def eager_keeps(self, entry: Entry, plain: torch.Tensor) -> torch.Tensor:
        """Where eager's norm or standard deviation is right, however small its squares. No kernel may then lose it."""
        if entry.produces[0].dtype is torch.float64:  # the reference loses the same squares, so it cannot tell
            return torch.zeros_like(plain, dtype=torch.bool)
        return (self.at_tested_dtype(entry)[0] - plain).abs() <= _KEPT * plain.abs()

    def magnitudes(self, entry: Entry, view: View) -> torch.Tensor:
        """How large each element is. A very negative logarithm stands for a weight of zero, so it is not large."""
        logarithm = any(view == entry.named.get(name) for name in entry.properties.logarithms)
        return self.read(view).clamp(min=0) if logarithm else self.read(view).abs()

    def _call(self, entry: Entry, adjust: Adjust | None, op: Any, wide: bool) -> list[torch.Tensor]:
        written = {id(view): torch.empty(0) for view in entry.reads if any(view == w for w, _ in entry.writes)}
        copies: dict[View, torch.Tensor] = {}

        def real(value: Any) -> Any:
            if isinstance(value, View):
                tensor = self.read(value).contiguous()
                tensor = adjust(tensor, value) if adjust else tensor
                tensor = tensor if wide else tensor.to(value.dtype).to(self.tape.device)
                return copies.setdefault(value, tensor.clone()) if id(value) in written else tensor
            if isinstance(value, torch.dtype):
                return dtypes.wide(value) if wide else value
            if isinstance(value, torch.device):
                return tensors.CPU if wide else value
            return adjust(value, None) if adjust and type(value) in (int, float) else value

        kwargs = {name: literals.map_leaves(real, value, list) for name, value in entry.kwargs.items()}
        args = literals.map_leaves(real, entry.args, list)
        if wide and entry.properties.fills_with_limits and dtypes.inexact(dtype := entry.reads[0].dtype):
            most = dtypes.limits(dtype).max  # the extreme of the tested dtype, not of float64
            fills = zip([*args[1:], None, None, None], (0.0, most, -most), strict=False)
            args = [args[0], *(usual if given is None else given for given, usual in fills)]
        results = zip(literals.leaves(op(*args, **kwargs)), entry.results, strict=False)
        fresh = [tensors.snapshot(leaf) if leaf.is_sparse else leaf for leaf, view in results if view]
        return fresh + [copies[before] for before, _ in entry.writes]

    def read(self, view: View) -> torch.Tensor:
        data, dtype = self.storages[view.storage], self.tape.dtypes[view.storage]
        if view.dtype is not dtype:
            if dtypes.inexact(dtype) and dtypes.inexact(view.dtype) and dtype.to_real() is view.dtype.to_real():
                data = _reinterpret(data, dtypes.wide(view.dtype))  # the same numbers, paired or unpaired
            else:
                data = widen(_reinterpret(data.to(dtype), view.dtype))
        try:
            tensor = data.as_strided(view.shape, view.strides, view.offset + int(data.storage_offset()))
        except RuntimeError:
            _log.debug("Padding a storage that eager resized", exc_info=True)
            length = strides.extent(view.shape, view.strides, view.offset)
            tensor = torch.cat([data, data.new_zeros(length)]).as_strided(view.shape, view.strides, view.offset)
        tensor = tensor.conj().resolve_conj() if view.conjugated else tensor
        return -tensor if view.negated else tensor

    def step(self, entry: Entry) -> None:
        """Run one entry and store its results."""
        produces, read = entry.produces, {view.storage for view in entry.reads}
        if entry.random or read & self._drawn:
            self._drawn.update(view.storage for view in produces)
        if entry.random or entry.family is Family.UNINITIALISED:
            results = None
        elif (results := None if read & self.spoilt else self._results(entry, bool(read & self._drawn))) is None:
            self.spoilt.update(view.storage for view in produces)
        for index, view in enumerate(produces):
            self.write(view, self.blank(view) if results is None else results[index])

    def _results(self, entry: Entry, on_blanks: bool) -> list[torch.Tensor] | None:
        with unless("the blank that stands for a random number is no valid operand", REFUSALS if on_blanks else ()):
            results = self.compute(entry)
            # Rounding may change a size that depends on the data.
            if all(result.shape == view.shape for result, view in zip(results, entry.produces, strict=True)):
                return results
        return None

    def blank(self, view: View) -> torch.Tensor:
        """What memory holds that nothing has written."""
        return torch.zeros(view.shape, dtype=dtypes.wide(view.dtype))

    def write(self, view: View, value: torch.Tensor) -> None:
        value = value if value.dtype is dtypes.wide(view.dtype) else value.to(dtypes.wide(view.dtype))
        old = self.storages.get(view.storage)
        if old is None:  # a result may be conjugated lazily, and then its storage holds the other numbers
            value = (value.conj() if view.conjugated else value).resolve_conj()
        if old is None and not view.offset and view.strides == value.stride() and value.is_contiguous():
            self.storages[view.storage] = value.view(-1)
            return
        length = strides.extent(view.shape, view.strides, view.offset)
        if old is None:
            data = value.new_zeros(length)
        elif view.dtype is not self.tape.dtypes[view.storage] or view.conjugated or view.negated:
            raise NotImplementedError("a write through a view of another dtype")
        else:
            # A copy, since the tape's own data or an earlier operand may be this very tensor.
            data = torch.cat([old, old.new_zeros(max(length - len(old), 0))])
        tensors.write(data.as_strided(view.shape, view.strides, view.offset), value)
        self.storages[view.storage] = data


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _reinterpret(data: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    whole = len(data) - len(data) % max(dtype.itemsize // data.element_size(), 1)
    return data[:whole].clone().view(dtype)


def _narrowed(entry: Entry, view: View, result: torch.Tensor) -> torch.Tensor:
    """A cast that narrows is part of the function, so it still rounds."""
    return rounded(result, view.dtype) if entry.properties.casts and dtypes.inexact(view.dtype) else result


def _as_compared(entry: Entry, in_float32: bool) -> Adjust | None:
    """Round both sides as eager does before it compares: `eq(x, 0.1)` is true of float32's 0.1."""
    sides = [torch.empty([0] * len(a.shape), dtype=a.dtype) if isinstance(a, View) else a for a in entry.args[:2]]
    common = torch.result_type(*sides)
    if not any(dtypes.inexact(view.dtype) for view in entry.reads) and common.is_floating_point:
        common = torch.float32  # the default dtype, which the replay has changed to float64
    if not dtypes.inexact(common):
        return None
    common = torch.promote_types(common, torch.float32) if in_float32 and common.itemsize == 2 else common

    def adjust(value: Any, view: View | None) -> Any:
        if view and view is entry.named.get("sorter"):
            return value
        return rounded(value, common) if view else rounded(torch.tensor(value), common).item()

    has_number = not all(isinstance(side, View) for side in entry.args[:2])
    return adjust if entry.properties.reach is Reach.ELEMENT or has_number else None
