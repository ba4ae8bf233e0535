"""The tape: the primitive operators that eager ran for a case, and on which bytes.

Recording eager at the tested dtype settles everything that depends on the dtype, such as `rms_norm`'s
default epsilon or a `.float()` in a user's function. The reference then replays the same operators in float64.
"""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from difftest.core.runtime import internals, randomness, tensors
from difftest.core.runtime.internals import OpOverload
from difftest.core.text import literals
from difftest.semantics import declarations, operators
from difftest.semantics.properties import Family, Properties
from difftest.semantics.reference.definitions import DEFINITIONS, covers

# Batch norms update these arguments in training, with no mark in their schemas.
_UNMARKED = ("running_mean", "running_var")
# Once a function has read a tensor's elements in these ways, the tape no longer tells how it got its result.
_ESCAPES = ("numpy", "__array__", "__dlpack__", "data_ptr", "tolist")


@dataclass(frozen=True, slots=True)
class View:
    """A tensor as it lay in one of the tape's storages."""

    storage: int
    dtype: torch.dtype
    shape: torch.Size
    strides: tuple[int, ...]
    offset: int
    conjugated: bool = False
    negated: bool = False


class Entry(NamedTuple):
    """One call on the tape, with a `View` in place of each tensor."""

    op: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    named: dict[str, Any]
    reads: list[View]
    # Each result that has a storage of its own, else None; and each written argument, before and after.
    results: list[View | None]
    writes: list[tuple[View, View]]
    properties: Properties
    family: Family
    random: bool
    in_backward: bool = False  # whether autograd ran it
    # For a factorisation, the factors that a backend returned, whose free choices the reference then follows.
    chosen: tuple[torch.Tensor | None, ...] = ()

    @property
    def multiplies(self) -> bool:
        return self.properties.product or self.named.get("reduce") in ("prod", "multiply")

    @property
    def overwritten(self) -> list[View]:
        """The arguments that it writes without using what they held."""
        whole = self.args[:1] if self.properties.overwrites else self.kwargs.values()
        written = [before for before, _ in self.writes]
        return [view for view in whole if view in written and self.reads.count(view) == 1]

    @property
    def terms(self) -> int:
        """At most how many terms a summing operator adds up for one result."""
        properties, named, inputs = self.properties, self.named, [view.shape for view in self.reads]
        if properties.contracted:
            return int(named[properties.contracted].shape[-1]) + 1
        largest = max(map(math.prod, inputs), default=1)
        if properties.convolves:
            weight = named["weight"].shape
            window = math.prod(weight[2:])
            if properties.backward:
                return int(max(largest // max(min(inputs[0][1], inputs[1][1]), 1), max(weight[:2]) * window))
            return int(weight[0 if named["transposed"] else 1] * window) + 1
        fewest = min((view.shape.numel() for view in self.produces if all(view.shape)), default=1)
        shrinkage = -(-largest // fewest)
        if "keepdim" in named or properties.returns_statistics:
            return shrinkage
        if isinstance(dim := named.get("dim"), int) and all(inputs):
            return max(shape[dim] for shape in inputs if -len(shape) <= dim < len(shape))
        window = max(named["kernel_size"]) ** 3 if named.get("kernel_size") else 1
        return int(max(shrinkage, window, *(size for shape in inputs for size in shape)))

    @property
    def produces(self) -> list[View]:
        return [view for view in self.results if view] + [after for _, after in self.writes]


@dataclass
class Tape:
    """The calls of one eager run. `baseline.take` records it, and each `Replay` reads it."""

    device: torch.device
    entries: list[Entry] = field(default_factory=list)
    dtypes: list[torch.dtype] = field(default_factory=list)  # of each storage
    initial: dict[int, torch.Tensor] = field(default_factory=dict)  # storages that no entry made
    escaped: bool = False
    atomics: bool = False  # whether the case is tested on a device that adds with atomics, wherever it was taped
    # Each Python number that was read out of a tensor, with that tensor and how many entries came before.
    numbers: list[tuple[Any, View, int]] = field(default_factory=list)
    transformed: bool = False  # whether its entries also take a forward-mode or second derivative
    _storages: dict[int, int] = field(default_factory=dict)
    _alive: list[Any] = field(default_factory=list)  # so that no storage's id is used twice

    def view(self, tensor: torch.Tensor, made: bool = False) -> View:
        """Where a tensor lies. A storage not met before is copied as it is now, unless an entry `made` it."""
        key = internals.storage_id(tensor)
        if key not in self._storages:
            self._storages[key] = len(self.dtypes)
            self.dtypes.append(tensor.dtype)
            self._alive.append(tensor.untyped_storage())
            if not made:
                length = tensor.untyped_storage().nbytes() // tensor.element_size()
                whole = tensor.detach().as_strided((length,), (1,), 0)
                whole = whole.conj() if tensor.is_conj() else whole
                self.initial[self._storages[key]] = whole.to("cpu", copy=True)
        place = (tensor.shape, tensor.stride(), int(tensor.storage_offset()))
        return View(self._storages[key], tensor.dtype, *place, tensor.is_conj(), tensor.is_neg())

    @property
    def has_derivative(self) -> bool:
        return self.transformed or any(entry.in_backward for entry in self.entries)

    def knows(self, tensor: torch.Tensor) -> bool:
        return internals.storage_id(tensor) in self._storages

    def after(self, entry: Entry) -> list[Entry]:
        return self.entries[next(place for place, other in enumerate(self.entries, 1) if other is entry) :]

    def read_after(self, entry: Entry) -> set[int]:
        """The storages that later entries read."""
        return {view.storage for later in self.after(entry) for view in later.reads}

    def writes_to(self, storage: int) -> bool:
        return any(before.storage == storage for entry in self.entries for before, _ in entry.writes)

    @contextlib.contextmanager
    def recording(self, watch_escapes: bool = False) -> Iterator[None]:
        # Eager's `flex_attention` compiles itself, and Dynamo takes no dispatch mode. Setting a stance imports Dynamo.
        flex = watch_escapes and "torch.nn.attention.flex_attention" in sys.modules
        with (
            torch.compiler.set_stance("force_eager") if flex else contextlib.nullcontext(),
            _Escapes(self) if watch_escapes else contextlib.nullcontext(),
            _Recorder(self),
        ):
            yield

    def add(self, op: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], written: Sequence[Any]) -> Any:
        """Run `op` and put it on the tape. `written` are the tensors among its arguments that it changes."""
        reads: list[View] = []

        def note(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return value
            self.escaped |= not is_plain(value)
            reads.append(self.view(value) if is_plain(value) else View(0, value.dtype, value.shape, (), 0))
            return reads[-1]

        noted = literals.map_leaves(note, args, list)
        keywords = {name: literals.map_leaves(note, value, list) for name, value in kwargs.items()}
        before = [self.view(tensor) for tensor in written]
        result, random = self._run(op, args, kwargs)
        results: list[View | None] = []
        for leaf in literals.leaves(result):
            fresh = isinstance(leaf, torch.Tensor) and is_plain(leaf) and not self.knows(leaf)
            self.escaped |= isinstance(leaf, torch.Tensor) and not is_plain(leaf)
            results.append(self.view(leaf, made=True) if fresh else None)
        writes = [(old, self.view(tensor)) for old, tensor in zip(before, written, strict=True)]
        op = internals.with_elements(op) if isinstance(op, OpOverload) else op
        properties = declarations.of(op)
        if writes or any(results):
            named = operators.bind(str(op), noted, keywords) if isinstance(op, OpOverload) else {}
            family = declarations.family(op, [view.dtype for view in reads], named)
            self.entries.append(Entry(op, noted, keywords, named, reads, results, writes, properties, family, random))
        elif properties.extracts:
            self.numbers.append((result, reads[0], len(self.entries)))
        return result

    def _run(self, op: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, bool]:
        """The result, and whether it drew random numbers. Attention has the tag but draws nothing without dropout."""
        if not (isinstance(op, OpOverload) and torch.Tag.nondeterministic_seeded in op.tags):
            return op(*args, **kwargs), False
        before = randomness.torch_states(self.device)
        result = op(*args, **kwargs)
        after = randomness.torch_states(self.device)
        if before is None or after is None:
            return result, bool(operators.bind(str(op), args, kwargs).get("dropout_p", True))
        return result, not all(map(torch.equal, before, after))

    def source_of(self, number: complex) -> View | None:
        """The element that this Python number was read out of, if it is known and still holds that number."""
        for value, view, place in reversed(self.numbers):
            if type(value) is type(number) and value == number:
                written = {before.storage for later in self.entries[place:] for before, _ in later.writes}
                return None if view.storage in written else replace(view, shape=torch.Size(), strides=())
        return None


def is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_quantized


class _Recorder(internals.DispatchMode):
    """Puts each primitive operator that eager calls on the tape."""

    supports_higher_order_operators = True

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = self._record(op, args, kwargs or {})
        # Under a dispatch mode torch does not count the writes to a list, so views would keep their old gradients.
        if args and isinstance(args[0], list) and not internals.takes_functions(op):
            torch.autograd.graph.increment_version(_written(op, args, kwargs or {}))
        return result

    def _record(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        if internals.takes_functions(op):
            with self:
                return internals.run_unfused(op, args, kwargs)
        if torch.Tag.inplace_view in op.tags or declarations.of(op).shares_memory:
            return op(*args, **kwargs)
        if internals.eager_runs_in_parts(op):  # such an operator arrives whole only where autograd is switched off
            with self, internals.lazy_views_resolved():
                return internals.run_parts(op, args, kwargs)
        if declarations.is_taped_in_parts(op):  # the CPU's kernel calls those on any device
            with self, internals.lazy_views_resolved():
                return internals.run_kernel(op, tensors.CPU, args, kwargs)
        with internals.lazy_views_resolved():
            if covers(str(op), args, kwargs):
                return self._as_defined(op, args, kwargs)
            return self._tape.add(op, args, kwargs, _written(op, args, kwargs))

    def _as_defined(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        """Tapes the operator's definition, but leaves the kernel's own numbers in what it returns and writes."""
        written = _written(op, args, kwargs)
        copies = {id(tensor): tensor.clone() for tensor in written}
        own_args, own_kwargs = internals.tree_map(lambda leaf: copies.get(id(leaf), leaf), (args, kwargs))
        result = op(*own_args, **own_kwargs)
        computed = tensors.among([result])
        with self:
            defined = DEFINITIONS[str(op)](SimpleNamespace(**operators.bind(str(op), args, kwargs)))
            defined = [ours.to(theirs.dtype) for ours, theirs in zip(defined, computed, strict=True)]
        for target, source in zip([*defined, *written], [*computed, *(copies[id(t)] for t in written)], strict=True):
            target.copy_(source)
        replacing = iter(defined)
        return internals.tree_map(lambda leaf: leaf if leaf is None else next(replacing), result)


def _written(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    schema = internals.parameters(op)
    unmarked = declarations.of(op).running_statistics
    if not unmarked and not any(item.written for item in schema):
        return []
    named = operators.bind(str(op), args, kwargs)
    training = unmarked and named.get("training", False)
    chosen = [named[item.name] for item in schema if item.written or (training and item.name in _UNMARKED)]
    return [leaf for leaf in literals.leaves(chosen) if isinstance(leaf, torch.Tensor) and is_plain(leaf)]


class _Escapes(TorchFunctionMode):
    """Notes on the tape when a user's function takes floats out of torch."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _ESCAPES and args[0].is_floating_point():
            self._tape.escaped = True
        return func(*args, **(kwargs or {}))
