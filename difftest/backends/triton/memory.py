"""The memory that one launch may touch: the storages of its arguments, and nothing else."""

import ctypes
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from difftest.backends.triton.ttir import Array

# Kernels see made-up addresses. Each storage lies in the middle of a range of its own, so that a pointer which runs
# off one argument never lands in another, as on a real heap it would now and then.
_RANGE_BITS = 52
_MIDDLE = 1 << (_RANGE_BITS - 1)
ATOMICS: dict[str, Any] = {
    "add": np.add,
    "fadd": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "max": np.maximum,
    "min": np.minimum,
    "umax": np.maximum,
    "umin": np.minimum,
}


class Outside(Exception):
    """An address that no argument holds. The interpreter adds which program and line it came from."""

    def __init__(self, address: int, why: str) -> None:
        super().__init__(why)
        self.address = address

    @property
    def is_real(self) -> bool:
        """Whether it could be a real address, such as one that was read from a table of `data_ptr()`s."""
        return 0 < self.address < 1 << _RANGE_BITS


@dataclass(frozen=True, slots=True)
class _Storage:
    """The bytes of a storage, and the first argument that points into it."""

    data: Array
    start: int  # its made-up address
    name: str
    offset: int  # of that argument, in bytes


class Memory:
    """Made for each launch. `lengths` cuts storages short, by their real address, where a guard follows the data."""

    def __init__(self, lengths: Mapping[int, int]) -> None:
        self._lengths = lengths
        self._storages: dict[int, _Storage] = {}
        self._numbers: dict[int, int] = {}

    def address(self, name: str, tensor: torch.Tensor) -> int:
        """Makes an argument's storage reachable, and gives the pointer that the kernel gets for it."""
        storage, offset = tensor.untyped_storage(), int(tensor.storage_offset()) * tensor.element_size()
        real = storage.data_ptr()
        number = self._numbers.setdefault(real, len(self._numbers) + 1)
        if number not in self._storages:
            length = min(storage.nbytes(), self._lengths.get(real, storage.nbytes()))
            raw: Any = (ctypes.c_char * length).from_address(real) if length else bytearray()
            data = np.frombuffer(raw, np.uint8)
            self._storages[number] = _Storage(data, (number << _RANGE_BITS) + _MIDDLE, name, offset)
        return self._storages[number].start + offset

    def element(self, address: int, size: int) -> str:
        """An address as the kernel's author would write it."""
        storage = self._storages[address >> _RANGE_BITS]
        return f"{storage.name}[{(address - storage.start - storage.offset) // size}]"

    def read(self, addresses: Array, dtype: np.dtype[Any]) -> Array:
        values = np.empty(addresses.shape, dtype)
        for lanes, data, indices in self._locate(addresses, dtype):
            values[lanes] = data[indices]
        return values

    def write(self, addresses: Array, values: Array) -> None:
        for lanes, data, indices in self._locate(addresses, values.dtype):
            data[indices] = values[lanes]

    def accumulate(self, how: str, addresses: Array, values: Array) -> None:
        """An atomic operation whose result nothing reads."""
        values = values.view(f"u{values.itemsize}") if how.startswith("u") else values
        for lanes, data, indices in self._locate(addresses, values.dtype):
            ATOMICS[how].at(data, indices, values[lanes])

    def exchange(self, how: str, addresses: Array, values: Array, expected: Array | None) -> Array:
        """An atomic operation that gives what was there before, one lane after another."""
        before = np.empty_like(values)
        for lane in (slice(index, index + 1) for index in range(len(addresses))):
            before[lane] = self.read(addresses[lane], values.dtype)
            if how in ATOMICS:
                self.accumulate(how, addresses[lane], values[lane])
            elif expected is None or expected[lane].tobytes() == before[lane].tobytes():
                self.write(addresses[lane], values[lane])
        return before

    def _locate(self, addresses: Array, dtype: np.dtype[Any]) -> Iterator[tuple[Any, Array, Array]]:
        """For each storage that is touched: which lanes touch it, its elements, and the lanes' indices among them."""
        if not addresses.size:
            return
        low, high = int(addresses.min()), int(addresses.max())
        if low >> _RANGE_BITS == high >> _RANGE_BITS:
            yield ..., *self._indices(addresses, low, high, dtype)
            return
        numbers = addresses >> _RANGE_BITS
        for number in np.unique(numbers):
            part = addresses[numbers == number]
            yield numbers == number, *self._indices(part, int(part.min()), int(part.max()), dtype)

    def _indices(self, addresses: Array, low: int, high: int, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        storage, size = self._storages.get(low >> _RANGE_BITS), dtype.itemsize
        if storage is None:
            raise Outside(low, "an address that is far from every argument")
        length, offsets = len(storage.data) // size, addresses - storage.start
        if low < storage.start or high >= storage.start + length * size:
            address = int(addresses[(offsets < 0) | (offsets >= length * size)].min())
            where = "before the start" if address < storage.start else "past the end"
            raise Outside(address, f"{self.element(address, size)}, {where} of a tensor of {length} elements")
        if np.bitwise_or.reduce(offsets, None) % size:
            raise Outside(int(addresses[offsets % size != 0][0]), f"a misaligned address in {storage.name}")
        return storage.data[: length * size].view(dtype), offsets >> (size.bit_length() - 1)
