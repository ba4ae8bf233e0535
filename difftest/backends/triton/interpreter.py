"""Runs a kernel's IR with NumPy.

Many programs of the grid run at once, in step, as the last axis of every value. Where they branch differently, both
branches run, each under a mask of the programs that take it.
"""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from difftest.backends.triton import arithmetic, blocks, races, ttir
from difftest.backends.triton.faults import BadAccess, KernelFailed
from difftest.backends.triton.memory import ATOMICS, Memory, Outside
from difftest.backends.triton.ttir import Array, Block, Operation, cannot

Scope = dict[str, Array]
Mask = Array | None  # None is all of them
_LANES_AT_ONCE = 1 << 16  # NumPy is fastest on what fits in the cache
_LARGEST_GRID = (2**31 - 1, 65535, 65535)
# A loop that runs this long in a kernel with atomics is taken to wait for a program that has not started.
_MOST_SPINS = 20_000
_WITHOUT_EFFECT = ("tt.print", "ttg.barrier", "gpu.barrier", "llvm.intr.assume")
_RETURNS = (
    "scf.yield",
    "scf.condition",
    "tt.return",
    "tt.reduce.return",
    "tt.scan.return",
    "tt.map_elementwise.return",
)


class Kernel:
    """One specialisation of a kernel, read from its IR once and launched many times."""

    def __init__(self, text: str) -> None:
        self.module = module = ttir.Module(text)
        self.name = module.kernel.symbol
        self.parameters = module.kernel.types[: len(module.kernel.operands)]
        operations = list(module.root.walk())[2:]
        self.functions = {op: _function(op) for op in operations if op.name not in (*_STEPS, *_STRUCTURE)}
        self.loaded = {op: op.types[0].element for op in operations if op.name == "tt.load"}
        self.stores = {op: kind for f in module.functions.values() for op, kind in races.classify(f).items()}
        self.atomics = [op for op in operations if op.name.startswith("tt.atomic_")]
        used = {name for op in operations for name in op.operands}
        # Programs that read what an atomic returns may hold locks or take turns. They run one at a time.
        self.synchronises = any(op.results[0] in used or op.keyword not in ATOMICS for op in self.atomics)
        self.at_once = 1 if self.synchronises else max(_LANES_AT_ONCE // module.widest, 1)
        self.makes_pointers = any(op.name == "tt.int_to_ptr" for op in operations)
        self.rounds_to_tf32 = any(map(blocks.rounds_to_tf32, operations))

    def launch(
        self, grid: Sequence[int], arguments: Sequence[tuple[str, Any]], memory: Memory, most_steps: float
    ) -> None:
        """`arguments` are the names and values of those that are not constants.

        `most_steps` limits the operations that must run one after another, each of which takes microseconds.
        """
        grid = (*map(int, grid), 1, 1)[:3]
        if not all(0 <= size <= most for size, most in zip(grid, _LARGEST_GRID, strict=True)):
            raise KernelFailed(f"{self.name} is launched on a grid of {grid}, and CUDA allows {_LARGEST_GRID}")
        if len(arguments) != len(self.parameters):
            raise cannot(f"{self.name} on these arguments")
        with np.errstate(all="ignore"):
            values = [
                np.array([memory.address(name, value) if kind.is_pointer else value]).astype(kind.dtype)
                for (name, value), kind in zip(arguments, self.parameters, strict=True)
            ]
            launch, count = _Launch(self, grid, memory), math.prod(grid)
            for first in range(0, count, self.at_once):
                launch.steps_left = most_steps / count if self.synchronises else most_steps
                launch.spend(len(self.functions))
                launch.programs = np.arange(first, min(first + self.at_once, count))
                launch.enter(self.module.kernel, values, None)
        launch.look_for_races()


def _function(operation: Operation) -> Callable[..., Any]:
    return blocks.MAKERS.get(operation.name, arithmetic.function)(operation)


def _narrowed(mask: Mask, condition: Array) -> Mask:
    if condition.all():
        return mask
    return condition if mask is None else mask & condition


def _is_empty(mask: Mask) -> bool:
    return mask is not None and not mask.any()


def _merged(mask: Mask, chosen: Sequence[Array], others: Sequence[Array] | None) -> list[Array]:
    if mask is None or others is None:
        return list(chosen)
    return [np.where(mask, a, b) for a, b in zip(chosen, others, strict=True)]


class _Launch:
    """One launch under way. Each step is given an operation, the values in scope and the programs that run it."""

    def __init__(self, kernel: Kernel, grid: Sequence[int], memory: Memory) -> None:
        self._kernel, self._grid, self._memory = kernel, grid, memory
        self._writes: list[races.Write] = []
        self._may_race = math.prod(grid) > 1 and not kernel.synchronises
        self.programs = np.arange(0)  # the numbers of those that are running
        self.steps_left = math.inf

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise cannot("so many steps in a row during a search; give such a call as an example")

    def enter(self, function: Operation, arguments: Sequence[Array], mask: Mask) -> list[Array]:
        return self._region(function.regions[0], dict(zip(function.operands, arguments, strict=True)), mask)

    def _region(self, region: list[Block], scope: Scope, mask: Mask, arguments: Sequence[Array] = ()) -> list[Array]:
        """Runs blocks in order, each for the programs that branch to it. Triton makes branches only for `return`."""
        waiting: dict[str, tuple[Mask, Sequence[Array]]] = {region[0].label: (mask, arguments)}
        results = None
        for block in (block for block in region if block.label in waiting):
            active, given = waiting.pop(block.label)
            scope.update(zip(block.parameters, given, strict=True))
            last = self._block(block, scope, active)
            if last is None or last.name in _RETURNS:
                results = _merged(active, [scope[name] for name in last.operands] if last else [], results)
                continue
            ways = [active]
            if last.name == "cf.cond_br":
                ways = [_narrowed(active, scope[last.operands[0]]), _narrowed(active, ~scope[last.operands[0]])]
            for way, (label, passed) in zip(ways, re.findall(r"(\^\w+)(\([^)]*\))?", last.text), strict=True):
                if not _is_empty(way):
                    earlier, theirs = waiting.get(label, (way, None))
                    joined = None if way is None or earlier is None else way | earlier
                    waiting[label] = joined, _merged(way, [scope[name] for name in ttir.values_in(passed)], theirs)
        if waiting:
            raise cannot("a branch backwards")
        return results or []

    def _block(self, block: Block, scope: Scope, mask: Mask) -> Operation | None:
        """Runs a block, and gives the operation that ends it, if it has one."""
        functions = self._kernel.functions
        for operation in block.operations:
            if function := functions.get(operation):
                results = function(*[scope[name] for name in operation.operands])
                if len(operation.results) == 1:
                    scope[operation.results[0]] = results
                    continue
            elif step := _STEPS.get(operation.name):
                results = step(self, operation, scope, mask)
            else:
                return operation
            scope.update(zip(operation.results, results, strict=True))
        return None

    def call(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        return self.enter(self._kernel.module.functions[operation.symbol], _operands(operation, scope), mask)

    def program_id(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        axis = "xyz".index(operation.keyword)
        return [(self.programs // math.prod(self._grid[:axis]) % self._grid[axis]).astype(np.int32)]

    def program_count(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        return [np.array([self._grid["xyz".index(operation.keyword)]], np.int32)]

    def branch(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        condition, results = scope[operation.operands[0]], None
        for region, taken in zip(operation.regions, (condition, ~condition), strict=False):
            if not _is_empty(active := _narrowed(mask, taken)):
                results = _merged(taken, self._region(region, scope, active), results)
        return results or []

    def count(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        (variable, *bounds), (body,) = operation.operands[:4], operation.regions
        index, end, step = (scope[name] for name in bounds)
        read = arithmetic.unsigned if operation.keyword == "unsigned" else np.asarray
        names, carried = operation.operands[4::2], [scope[name] for name in operation.operands[5::2]]
        trips = (end.astype(np.float64) - index) // np.maximum(step, 1)
        self.spend(int(np.where(True if mask is None else mask, trips, 0).max(initial=0)) * len(body[0].operations))
        while not _is_empty(mask := _narrowed(mask, read(index) < read(end))):
            scope.update(zip([variable, *names], [index, *carried], strict=True))
            carried = _merged(mask, self._region(body, scope, mask), carried)
            index = index + step
        return carried

    def repeat(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        test, body = operation.regions
        names, carried = operation.operands[::2], [scope[name] for name in operation.operands[1::2]]
        results = None
        for spins in itertools.count():
            scope.update(zip(names, carried, strict=True))
            condition, *passed = self._region(test, scope, mask)
            results = _merged(mask, passed, results)
            if _is_empty(mask := _narrowed(mask, condition)):
                break
            if spins > _MOST_SPINS and self._kernel.atomics:
                raise cannot("programs that wait for later ones")
            carried = self._region(body, scope, mask, passed)
        return results or []

    def _combined(self, operation: Operation, scope: Scope, arguments: Sequence[Array]) -> list[Array]:
        """Runs the scalar function of a reduction, a scan or a map on whole arrays."""
        results = self._region(operation.regions[0], scope, None, arguments)
        return list(np.broadcast_arrays(*results, arguments[0]))[:-1]

    def reduce(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        rows = _along_axis(operation, scope)
        while len(rows[0]) > 1:  # every length is a power of two
            rows = self._combined(operation, scope, [*(x[0::2] for x in rows), *(x[1::2] for x in rows)])
        return [x[0] for x in rows]

    def scan(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        way = -1 if operation.attribute("reverse") == "true" else 1
        rows = [x[::way] for x in _along_axis(operation, scope)]
        for gap in (1 << power for power in range(len(rows[0]).bit_length() - 1)):
            later = self._combined(operation, scope, [*(x[:-gap] for x in rows), *(x[gap:] for x in rows)])
            rows = [
                np.concatenate([np.broadcast_to(x[:gap], (gap, *rest.shape[1:])), rest])
                for x, rest in zip(rows, later, strict=True)
            ]
        return [np.moveaxis(x[::way], 0, int(operation.attribute("axis"))) for x in rows]

    def map(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        if operation.attribute("pack") != "1":
            raise cannot("a map over packed elements")
        return self._combined(operation, scope, np.broadcast_arrays(*_operands(operation, scope)))

    def check(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        if not _is_empty(_narrowed(mask, ~scope[operation.operands[0]])):
            raise KernelFailed(f"device-side assertion in {self._kernel.name}: {operation.string}")
        return []

    def access(self, operation: Operation, scope: Scope, mask: Mask) -> list[Array]:
        """A load, a store or an atomic."""
        operands = _operands(operation, scope)
        # Each takes its pointer and its values first, and then perhaps a mask.
        count = {"tt.load": 1, "tt.atomic_cas": 3}.get(operation.name, 2)
        lanes = _narrowed(mask, operands[count]) if len(operands) > count else mask
        if operation.name == "tt.load" and lanes is None:
            given = operands[:1]  # programs that all load from one place go on sharing the value
        else:
            given = _aligned([*operands[:count], self.programs], self.programs)
            lanes = np.broadcast_to(True if lanes is None else lanes, given[0].shape)
        active = given if lanes is None else [x[lanes] for x in given]
        try:
            if operation.name == "tt.load":
                values = self._memory.read(active[0], self._kernel.loaded[operation])
            else:
                values = self._write(operation, active[0], active[1:-1], active[-1])
        except Outside as outside:
            raise self._stray(operation, outside, given[0], lanes) from None
        if lanes is None or not operation.results:
            return [values][: len(operation.results)]
        # Triton promises nothing of a masked lane that has no `other`. NVIDIA's back end gives zero.
        whole = np.zeros(lanes.shape, values.dtype)
        if operation.name == "tt.load" and len(operands) > 2:
            whole[...] = operands[2]
        whole[lanes] = values
        return [whole]

    def _write(self, operation: Operation, addresses: Array, given: Sequence[Array], programs: Array) -> Array:
        values, memory = given[-1], self._memory
        if self._kernel.synchronises and operation.name != "tt.store":
            return memory.exchange(operation.keyword, addresses, values, given[0] if len(given) > 1 else None)
        kinds: Any = self._kernel.stores.get(operation, 0) if operation.name == "tt.store" else races.ATOMIC
        if self._may_race and kinds:
            if kinds & races.UPDATE:  # putting back what was there harms no one
                before = memory.read(addresses, values.dtype)
                kinds = np.where(arithmetic.unsigned(before) == arithmetic.unsigned(values), races.STORE, kinds)
            self._writes.append(races.Write(operation, addresses, programs, values, kinds))
        if operation.name == "tt.store":
            memory.write(addresses, values)
        else:
            memory.accumulate(operation.keyword, addresses, values)
        return values

    def _stray(self, operation: Operation, outside: Outside, pointers: Array, lanes: Mask) -> Exception:
        if outside.is_real and self._kernel.makes_pointers:
            return cannot("a pointer that is not among the kernel's arguments")
        guilty = (pointers == outside.address) & (True if lanes is None else lanes)
        program = self._program(self.programs[np.nonzero(guilty)[-1][0]])
        verb = "loads" if operation.name == "tt.load" else "writes"
        return self._bad_access(operation, f"program {program} of {self._kernel.name} {verb} {outside}")

    def look_for_races(self) -> None:
        if race := races.find(self._writes):
            first, second = map(self._program, race.programs)
            what = race.how.format(self._memory.element(race.address, race.write.values.itemsize))
            message = f"programs {first} and {second} of {self._kernel.name} {what}"
            raise self._bad_access(race.write.operation, message)

    def _bad_access(self, operation: Operation, message: str) -> BadAccess:
        source = self._kernel.module.source(operation)
        return BadAccess(f"{message}, at {source}" if source else message)

    def _program(self, number: int) -> str:
        position = tuple(map(int, np.unravel_index(number, self._grid, order="F")))
        return str(position if math.prod(self._grid[1:]) > 1 else position[0])


def _operands(operation: Operation, scope: Scope) -> list[Array]:
    return [scope[name] for name in operation.operands]


def _aligned(values: Sequence[Array], programs: Array) -> list[Array]:
    """The values, each in the shape of the first and with a column for every program."""
    shape = (*values[0].shape[:-1], len(programs))
    return [x if x.shape == shape else np.broadcast_to(x, shape) for x in values]


def _along_axis(operation: Operation, scope: Scope) -> list[Array]:
    axis = int(operation.attribute("axis"))
    return [np.moveaxis(x, axis, 0) for x in np.broadcast_arrays(*_operands(operation, scope))]


_STRUCTURE = (*_RETURNS, "cf.br", "cf.cond_br", "tt.func")
_STEPS: dict[str, Callable[[_Launch, Operation, Scope, Mask], list[Array]]] = {
    "tt.call": _Launch.call,
    "tt.get_program_id": _Launch.program_id,
    "tt.get_num_programs": _Launch.program_count,
    "scf.if": _Launch.branch,
    "scf.for": _Launch.count,
    "scf.while": _Launch.repeat,
    "tt.reduce": _Launch.reduce,
    "tt.scan": _Launch.scan,
    "tt.map_elementwise": _Launch.map,
    "tt.assert": _Launch.check,
    **dict.fromkeys(("tt.load", "tt.store", "tt.atomic_rmw", "tt.atomic_cas"), _Launch.access),
    **dict.fromkeys(_WITHOUT_EFFECT, lambda *_: []),
}
