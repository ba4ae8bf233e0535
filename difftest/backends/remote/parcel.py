"""Tensors as plain data that any torch can read back: whole storages, and views of them.

Strides, shared memory and the bytes around the elements all arrive, and what a call did to them can be sent back.
"""

import ctypes
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from difftest.core.outcome import Outcome
from difftest.core.runtime import internals, tensors


class View(NamedTuple):
    """A tensor, as its place in one of a parcel's storages."""

    storage: int
    dtype: torch.dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool


class Parcel(NamedTuple):
    """A list of values as it travels between interpreters. `Storages` packs and unpacks it."""

    storages: list[bytes | None]  # None for a storage that the receiver has already, unchanged
    items: list[Any]  # a `View` for each tensor; anything else as it is


class Storages:
    """One side's storages for one exchange, numbered as the other side numbers them."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._held: list[torch.UntypedStorage] = []
        self._known: list[bytes | None] = []  # each as the other side has it
        self._numbers: dict[int, int] = {}

    def pack(self, items: Sequence[Any]) -> Parcel:
        views = [self._view(item) if isinstance(item, torch.Tensor) else item for item in items]
        now: list[bytes | None] = [_read(storage) for storage in self._held]
        news = [None if content == known else content for content, known in zip(now, self._known, strict=True)]
        self._known = now
        return Parcel(news, views)

    def unpack(self, parcel: Parcel) -> list[Any]:
        """The parcel's values. Storages that are here already are overwritten with the other side's contents."""
        for number, content in enumerate(parcel.storages):
            if number == len(self._held):
                self._hold(torch.empty(0, dtype=torch.uint8, device=self._device))
            if content is not None:
                _write(self._held[number], content)
                self._known[number] = content
        return [self._tensor(item) if isinstance(item, View) else item for item in parcel.items]

    def _hold(self, tensor: torch.Tensor) -> int:
        number = self._numbers.setdefault(internals.storage_id(tensor), len(self._held))
        if number == len(self._held):
            self._held.append(tensor.untyped_storage())
            self._known.append(None)
        return number

    def _view(self, tensor: torch.Tensor) -> View:
        requires_grad = tensor.requires_grad
        if tensor.is_quantized or tensor.layout is not torch.strided or internals.is_implicit_zero(tensor):
            tensor = tensors.snapshot(tensor)
        tensor = tensor.detach().resolve_conj().resolve_neg()
        if tensor.untyped_storage().nbytes() > tensors.MOST_GUARDED_BYTES + 4 * tensor.nbytes:
            raise NotImplementedError("a storage that is mostly gaps is too large to send to another interpreter")
        sizes, offset = tuple(tensor.shape), int(tensor.storage_offset())
        return View(self._hold(tensor), tensor.dtype, sizes, tensor.stride(), offset, requires_grad)

    def _tensor(self, view: View) -> torch.Tensor:
        storage = self._held[view.storage]
        tensor = torch.empty(0, dtype=view.dtype, device=storage.device)
        return tensor.set_(storage, view.offset, view.sizes, view.strides).requires_grad_(view.requires_grad)


def pack_outcome(outcome: Outcome) -> tuple[dict[str, Any], Parcel]:
    """The outcome's fields with their values taken out, and a parcel of those values."""
    fields = {field.name: getattr(outcome, field.name) for field in dataclasses.fields(outcome)}
    return internals.tree_map(lambda _: 0, fields), Storages(tensors.CPU).pack(internals.tree_leaves(fields))


def unpack_outcome(fields: dict[str, Any], parcel: Parcel) -> Outcome:
    values = iter(Storages(tensors.CPU).unpack(parcel))
    return Outcome(**internals.tree_map(lambda _: next(values), fields))


def _read(storage: torch.UntypedStorage) -> bytes:
    on_cpu = storage.cpu()
    return ctypes.string_at(on_cpu.data_ptr(), on_cpu.nbytes()) if on_cpu.nbytes() else b""


def _write(storage: torch.UntypedStorage, content: bytes) -> None:
    if storage.nbytes() != len(content):
        storage.resize_(len(content))
    if content and storage.device.type == "cpu":
        ctypes.memmove(storage.data_ptr(), content, len(content))
    elif content:
        storage.copy_(torch.frombuffer(bytearray(content), dtype=torch.uint8).untyped_storage())
