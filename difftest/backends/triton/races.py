"""Finds an element that two programs of a grid write, where the result depends on which of them comes first."""

from dataclasses import dataclass

import numpy as np

from difftest.backends.triton.arithmetic import unsigned
from difftest.backends.triton.ttir import Array, Operation

# What a lane does to its element, as bits. An update stores something that it worked out from the element itself.
STORE, UPDATE, ATOMIC = 1, 2, 4


@dataclass(frozen=True, slots=True)
class Write:
    """The lanes of one store or atomic that were not masked, as flat arrays."""

    operation: Operation
    addresses: Array
    programs: Array
    values: Array
    kinds: Array | int


@dataclass(frozen=True, slots=True)
class Race:
    """Two programs that write one element. `write` is a plain store of one of them."""

    write: Write
    address: int
    programs: tuple[int, int]
    how: str


def find(writes: list[Write]) -> Race | None:
    """Programs that all store the same bits do not race, and nor do atomics among themselves."""
    if not any(write.operation.name == "tt.store" for write in writes):
        return None
    addresses = np.concatenate([write.addresses for write in writes])
    if np.diff(np.sort(addresses)).all():
        return None
    programs = np.concatenate([write.programs for write in writes])
    bits = np.concatenate([unsigned(write.values).astype(np.uint64) for write in writes])
    kinds = np.concatenate([np.broadcast_to(write.kinds, write.addresses.shape) for write in writes])
    # From here on there is one row for each element and program, with all that it did and the last bits that it left.
    order = np.lexsort((programs, addresses))
    ends = np.flatnonzero(np.append(np.diff(addresses[order]) | np.diff(programs[order]), 1))
    kinds = np.bitwise_or.reduceat(kinds[order], np.append(0, ends[:-1] + 1))
    addresses, programs, bits = (column[order[ends]] for column in (addresses, programs, bits))
    shared, either, both = addresses[:-1] == addresses[1:], kinds[:-1] | kinds[1:], kinds[:-1] & kinds[1:]
    conflicts = {
        "both write {}, one of them without an atomic": (either & STORE > 0) & (either & ATOMIC > 0),
        "both read and then write {} without an atomic": either & UPDATE > 0,
        "store different values in {} without an atomic": (both & STORE > 0) & (bits[:-1] != bits[1:]),
    }
    for how, rows in conflicts.items():
        for row in np.flatnonzero(shared & rows)[:1]:
            stores = (write for write in writes if write.operation.name == "tt.store")
            write = next(write for write in stores if addresses[row] in write.addresses)
            return Race(write, int(addresses[row]), (int(programs[row]), int(programs[row + 1])), how)
    return None


def classify(function: Operation) -> dict[Operation, int]:
    """The kind of each store in a function.

    A plain store through an index that was loaded is left out. It is a scatter, and PyTorch lets any of several equal
    indices win.
    """
    loads: dict[str, frozenset[str]] = {}  # for each value, the pointers of the loads that it was computed from
    kinds = {}

    def behind(names: list[str]) -> frozenset[str]:
        return frozenset().union(*(loads.get(name, ()) for name in names))

    def visit(operation: Operation) -> frozenset[str]:
        found = behind(operation.operands)
        if operation.name == "tt.load":
            found |= {operation.operands[0]}
        elif operation.name == "tt.store":
            pointer, value = operation.operands[:2]
            if pointer in behind([value]):
                kinds[operation] = STORE | UPDATE
            elif not behind([pointer]):
                kinds[operation] = STORE
        # A loop's variables are among its operands. The second visit shows them what the first one loaded.
        for _ in range(2 if operation.name in ("scf.for", "scf.while") else 1):
            for block in (block for region in operation.regions for block in region):
                if operation.name in ("scf.for", "scf.while"):
                    loads.update(dict.fromkeys(_carried(operation, block.parameters), found))
                found = found.union(*[visit(inner) for inner in block.operations][-1:])
        loads.update(dict.fromkeys(operation.results, found))
        return found

    visit(function)
    return kinds


def _carried(loop: Operation, parameters: list[str]) -> list[str]:
    return [*(loop.operands[4::2] if loop.name == "scf.for" else loop.operands[::2]), *parameters]
