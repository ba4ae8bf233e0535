"""Replays a tape in float64. Subclasses change how each entry is computed."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from difftest.core import dtypes, literals, strides, tensors
from difftest.semantics import families
from difftest.semantics.families import Family
from difftest.semantics.tape import Entry, Tape, View

# Changes an operand or a number on its way into an operator. The view is None for a number.
Adjust = Callable[[Any, View | None], Any]


def widen(tensor: torch.Tensor) -> torch.Tensor:
    wide = dtypes.wide(tensor.dtype)
    return tensor if wide is tensor.dtype else tensor.to(wide)


def rounded(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A wide tensor's values as `dtype` would hold them."""
    if dtype.is_complex and not tensor.is_complex():
        dtype = dtype.to_real()
    return widen(tensor.to(dtype.to_complex() if tensor.is_complex() and not dtype.is_complex else dtype))


class Replay:
    # Kernels load 16-bit numbers as float32, and may compare them with the other side before that is rounded.
    compares_in_float32 = False

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.storages: dict[int, torch.Tensor] = {}
        # Storages whose contents PyTorch does not fix, and all that was computed from them.
        self.spoilt: set[int] = set()
        self.narrow: set[str] = set()  # operators that would not run in float64

    def run(self, views: Sequence[View]) -> list[torch.Tensor]:
        """What these views hold once the whole tape has run."""
        self.storages = {index: widen(data) for index, data in self.tape.initial.items()}
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)  # for factories, and integers that an operator promotes
        try:
            for entry in self.tape.entries:
                self._step(entry)
        finally:
            torch.set_default_dtype(default)
        return [self.read(view).contiguous() for view in views]

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        """The wide values of `entry.produces`."""
        return self.call(entry)

    def call(self, entry: Entry, adjust: Adjust | None = None, op: Any = None) -> list[torch.Tensor]:
        """Run an entry's operator, or `op` in its place, on dense and wide operands."""
        if entry.stem in families.COMPARISONS:
            adjust = _as_compared(entry, self.compares_in_float32)
        if entry.family is not Family.BITS and str(entry.op) not in self.narrow:
            try:
                results = self._call(entry, adjust, op or entry.op, wide=True)
                return [_narrowed(entry, view, result) for view, result in zip(entry.produces, results, strict=True)]
            except Exception:
                if adjust is not None or op is not None:
                    raise
                self.narrow.add(str(entry.op))
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            return [widen(result.cpu()) for result in self._call(entry, adjust, entry.op, wide=False)]
        finally:
            torch.set_default_dtype(default)

    def _call(self, entry: Entry, adjust: Adjust | None, op: Any, wide: bool) -> list[torch.Tensor]:
        written = {id(view): torch.empty(0) for view in entry.reads if any(view == w for w, _ in entry.writes)}
        copies: dict[View, torch.Tensor] = {}

        def real(value: Any) -> Any:
            if isinstance(value, View):
                tensor = self.read(value).contiguous()
                tensor = adjust(tensor, value) if adjust else tensor
                tensor = tensor if wide else tensor.to(self.tape.device, value.dtype)
                return copies.setdefault(value, tensor.clone()) if id(value) in written else tensor
            if isinstance(value, torch.dtype):
                return dtypes.wide(value) if wide else value
            if isinstance(value, torch.device):
                return tensors.CPU if wide else value
            return adjust(value, None) if adjust and type(value) in (int, float) else value

        kwargs = {name: literals.map_leaves(real, value, list) for name, value in entry.kwargs.items()}
        args = literals.map_leaves(real, entry.args, list)
        if wide and entry.stem == "nan_to_num":
            args = _with_limits(entry, args)
        leaves = list(literals.leaves(op(*args, **kwargs)))
        fresh = [
            tensors.snapshot(leaf) if leaf.is_sparse else leaf
            for leaf, v in zip(leaves, entry.results, strict=False)
            if v
        ]
        return fresh + [copies[before] for before, _ in entry.writes]

    def read(self, view: View) -> torch.Tensor:
        data, dtype = self.storages[view.storage], self.tape.dtypes[view.storage]
        if view.dtype is not dtype:
            same_numbers = (
                dtypes.inexact(dtype) and dtypes.inexact(view.dtype) and dtype.to_real() is view.dtype.to_real()
            )
            data = (
                _reinterpret(data, dtypes.wide(view.dtype))
                if same_numbers
                else widen(_reinterpret(data.to(dtype), view.dtype))
            )
        try:
            tensor = data.as_strided(view.shape, view.strides, view.offset + int(data.storage_offset()))
        except RuntimeError:  # the storage was resized
            length = strides.extent(view.shape, view.strides, view.offset)
            tensor = torch.cat([data, data.new_zeros(length)]).as_strided(view.shape, view.strides, view.offset)
        tensor = tensor.conj().resolve_conj() if view.conjugated else tensor
        return -tensor if view.negated else tensor

    def _step(self, entry: Entry) -> None:
        produces = entry.produces
        results = None
        if entry.random or any(view.storage in self.spoilt for view in entry.reads):
            self.spoilt.update(view.storage for view in produces)
        elif entry.family is not Family.UNINITIALISED:
            results = self.compute(entry)
            if any(result.shape != view.shape for result, view in zip(results, produces, strict=True)):
                # Rounding changed a size that depends on the data.
                self.spoilt.update(view.storage for view in produces)
                results = None
        for index, view in enumerate(produces):
            self._write(view, self.blank(view) if results is None else results[index])

    def blank(self, view: View) -> torch.Tensor:
        """What memory holds that nothing has written."""
        return torch.zeros(view.shape, dtype=dtypes.wide(view.dtype))

    def _write(self, view: View, value: torch.Tensor) -> None:
        value = value if value.dtype is dtypes.wide(view.dtype) else value.to(dtypes.wide(view.dtype))
        old = self.storages.get(view.storage)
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


def _reinterpret(data: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    whole = len(data) - len(data) % max(dtype.itemsize // data.element_size(), 1)
    return data[:whole].clone().view(dtype)


def _narrowed(entry: Entry, view: View, result: torch.Tensor) -> torch.Tensor:
    """A cast that narrows is part of the function, so it still rounds."""
    return rounded(result, view.dtype) if entry.stem in families.CASTS and dtypes.inexact(view.dtype) else result


def _as_compared(entry: Entry, in_float32: bool) -> Adjust | None:
    """Round both sides as eager does before it compares: `eq(x, 0.1)` is true of float32's 0.1."""
    sides = [torch.empty([0] * len(a.shape), dtype=a.dtype) if isinstance(a, View) else a for a in entry.args[:2]]
    common = torch.result_type(*sides)
    if not any(dtypes.inexact(view.dtype) for view in entry.reads) and common.is_floating_point:
        common = torch.float32  # the default dtype, which is widened just now
    if not dtypes.inexact(common):
        return None
    common = torch.promote_types(common, torch.float32) if in_float32 and common.itemsize == 2 else common

    def adjust(value: Any, view: View | None) -> Any:
        if view and view is entry.named.get("sorter"):
            return value
        return rounded(value, common) if view else rounded(torch.tensor(value), common).item()

    one_number = not all(isinstance(side, View) for side in entry.args[:2])
    return adjust if entry.stem in ("eq", "ne", "lt", "le", "gt", "ge") or one_number else None


def _with_limits(entry: Entry, args: list[Any]) -> list[Any]:
    """`nan_to_num` turns infinities into the extremes of the tested dtype, not of float64."""
    dtype = entry.reads[0].dtype
    if not dtypes.inexact(dtype):
        return args
    most = dtypes.limits(dtype).max
    given = [*args[1:], None, None, None]
    return [
        args[0],
        *(usual if value is None else value for value, usual in zip(given, (0.0, most, -most), strict=False)),
    ]
