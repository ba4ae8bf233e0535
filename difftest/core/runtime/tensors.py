"""From a case's inputs and values to real tensors, and back."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from difftest.core.case import Input, Values
from difftest.core.runtime import internals, objects
from difftest.core.text import literals

CPU = torch.device("cpu")
# The guard on each side of a storage: a multiple of every alignment that kernels assume, and as wide as a vector.
GUARD_BYTES = 256
# A storage larger than this is mostly gaps (see the `far` layout); touching it all would cost gigabytes.
MOST_GUARDED_BYTES = 1 << 28
# On these a storage is an address, so a part of one is a storage too. On MPS it is a handle to a buffer.
_ADDRESSED = ("cpu", "cuda", "xpu")
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.int64}


def poison(dtype: torch.dtype) -> float | int | complex:
    """A value that spoils any result that reads it."""
    if dtype.is_complex:
        return complex(math.nan, math.nan)
    if dtype.is_floating_point:
        return math.nan
    return True if dtype is torch.bool else torch.iinfo(dtype).max - 5


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """The elements as integers, so that NaN equals itself and the two zeros differ."""
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
    return flat.as_strided((flat.numel(),), (1,)).view(_BITS[tensor.element_size()])


def to_bytes(tensor: torch.Tensor) -> bytes:
    return bits(tensor).view(torch.uint8).numpy().tobytes()


def from_bytes(raw: bytes, dtype: torch.dtype, sizes: Sequence[int]) -> torch.Tensor:
    if not raw:
        return torch.empty(sizes, dtype=dtype)
    return torch.frombuffer(bytearray(raw), dtype=torch.uint8).clone().view(dtype).view(tuple(sizes))


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    if a.shape != b.shape or a.dtype is not b.dtype:
        return False
    if _is_plain_memory(a) and _is_plain_memory(b):  # several times faster, and every check does a few
        return ctypes.string_at(a.data_ptr(), a.nbytes) == ctypes.string_at(b.data_ptr(), b.nbytes)
    return torch.equal(bits(a), bits(b))


def _is_plain_memory(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def write(view: torch.Tensor, value: torch.Tensor) -> None:
    """`view.copy_(value)`, which torch refuses where a stride is zero."""
    if 0 in view.stride():
        view, value = unexpanded(view, view.stride()), unexpanded(value, view.stride())
    view.copy_(value)


def unexpanded(tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    """A view that keeps only the first index of each dimension whose stride is zero."""
    return tensor[tuple(slice(None) if stride else slice(1) for stride in strides)]


@dataclass(slots=True)
class Placed:
    """Inputs on a device. `buffers` holds each storage whole, with its guards if it has any."""

    tensors: list[torch.Tensor]
    buffers: dict[int, torch.Tensor]
    guards: dict[int, int]  # elements before each storage

    def refill(self, values: Values) -> None:
        with torch.no_grad():
            for tensor, value in zip(self.tensors, values, strict=True):
                write(tensor, value)


def place(inputs: Sequence[Input], values: Values, device: torch.device = CPU, guarded: bool = False) -> Placed:
    """Build the views on the device itself, since `.to()` would drop gaps and zero strides.

    Bytes that belong to no input are zero, or poison when `guarded`.
    """
    placed = Placed([], {}, {})
    bases: dict[int, torch.Tensor] = {}
    shared = len({item.storage for item in inputs}) < len(inputs)
    for item, value in zip(inputs, values, strict=True):
        if not (guarded or shared) and device.type == "cpu" and not item.offset and item.strides == value.stride():
            placed.tensors.append(value.clone())
            placed.buffers[item.storage], placed.guards[item.storage] = placed.tensors[-1].view(-1).detach(), 0
            continue
        if item.storage not in bases:
            length = max(other.extent for other in inputs if other.storage == item.storage)
            bases[item.storage] = _storage(placed, item, length, device, guarded)
        view = bases[item.storage].as_strided(item.sizes, item.strides, item.offset)
        # Inputs that share memory are views of one base, as a user's are. Any other is a plain tensor.
        sharers = [other for other in inputs if other.storage == item.storage]
        if len(sharers) == 1 or any(other.requires_grad for other in sharers):
            view = view.detach()
        write(view, value)
        placed.tensors.append(view)
    for index, (item, view) in enumerate(zip(inputs, placed.tensors, strict=True)):
        if item.state and item.state.weight:  # compilers treat a parameter otherwise than an argument
            placed.tensors[index] = torch.nn.Parameter(view, item.requires_grad)
        elif item.requires_grad:
            view.requires_grad_()
    return placed


def _storage(placed: Placed, item: Input, length: int, device: torch.device, guarded: bool) -> torch.Tensor:
    size = item.dtype.itemsize
    if length * size > MOST_GUARDED_BYTES:
        return torch.empty(length, dtype=item.dtype, device=device)
    guard = GUARD_BYTES // size if guarded else 0
    before = guard if device.type in _ADDRESSED else 0
    fill = poison(item.dtype) if guarded else 0
    buffer = torch.full((before + length + guard,), fill, dtype=item.dtype, device=device)
    placed.buffers[item.storage], placed.guards[item.storage] = buffer, before
    if not before:
        return buffer
    # A slice of the storage, not of the tensor, leaves `storage_offset()` as the case has it.
    inner = buffer.untyped_storage()[GUARD_BYTES:]
    return buffer.new_empty(0).set_(inner)


def settle(inputs: Sequence[Input], values: Values) -> Values:
    """The values that the inputs really hold. Where elements overlap in memory, the last one written wins."""
    overlaps = (not item.is_dense and item.layouts & {"zero-stride", "overlapping"} for item in inputs)
    if len({item.storage for item in inputs}) == len(inputs) and not any(overlaps):
        return values
    return tuple(snapshot(tensor) for tensor in place(inputs, values).tensors)


def snapshot(tensor: torch.Tensor) -> torch.Tensor:
    """A dense copy on the CPU, which later runs cannot change."""
    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.int_repr()
    elif tensor.layout is not torch.strided:
        if tensor.is_sparse and tensor.dense_dim():  # `to_dense` misreads values whose first stride is unusual
            tensor = tensor.coalesce()
            values = tensor.values().clone(memory_format=torch.contiguous_format)
            tensor = torch.sparse_coo_tensor(tensor.indices(), values, tensor.shape, check_invariants=False)
        tensor = tensor.to_dense()
    if tensor.is_cpu:
        return tensor.clone(memory_format=torch.contiguous_format)
    return tensor.to(CPU, memory_format=torch.contiguous_format).resolve_conj().resolve_neg()


def flatten(result: Any) -> list[Any]:
    """The leaves of what a call returned. An object that holds tensors, as a cache does, stands for those."""
    if isinstance(result, torch.Tensor):
        return [result]
    leaves = internals.tree_leaves(result)
    return [part for leaf in leaves for _, part in list(objects.tensors_in(leaf)) or [((), leaf)]]


def among(value: Any) -> list[torch.Tensor]:
    """The tensors among some arguments or results."""
    return [leaf for leaf in literals.leaves(value) if isinstance(leaf, torch.Tensor)]


def describe(named: Sequence[tuple[str, torch.Tensor]]) -> tuple[tuple[Input, ...], Values]:
    """The inputs and values that stand for a user's own tensors."""
    inputs, storages = [], list[object]()
    for name, tensor in named:
        key = (internals.storage_id(tensor), tensor.dtype)
        storages.append(key)
        sizes, strides, offset = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        inputs.append(Input(name, tensor.dtype, sizes, strides, offset, storages.index(key), tensor.requires_grad))
    return tuple(inputs), tuple(snapshot(tensor) for _, tensor in named)
