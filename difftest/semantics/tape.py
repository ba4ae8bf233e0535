"""The tape: the primitive operators that eager ran for a case, and on which bytes.

Recording eager at the tested dtype settles everything that depends on the dtype, such as `rms_norm`'s
default epsilon or a `.float()` in a user's function. The reference then replays the same operators in float64.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from difftest.core import internals, literals
from difftest.core.internals import OpOverload
from difftest.semantics import families, operators
from difftest.semantics.families import Family

# They update these arguments in training, with no mark in their schemas.
_UNMARKED = ("running_mean", "running_var")
# Once a function has read a tensor's elements in these ways, the tape no longer tells how it got its result.
_ESCAPES = ("numpy", "__array__", "__dlpack__", "data_ptr")
_SHARES_MEMORY = (
    "resize",
    "resize_as",
    "_unsafe_view",
    "_reshape_alias",
    "lift_fresh",
    "unsafe_split",
    "unsafe_split_with_sizes",
)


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
    op: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    named: dict[str, Any]
    reads: list[View]
    # Each result that has a storage of its own, else None; and each written argument, before and after.
    results: list[View | None]
    writes: list[tuple[View, View]]
    family: Family
    random: bool

    @property
    def stem(self) -> str:
        return families.stem(self.op)

    @property
    def terms(self) -> int:
        shapes = [view.shape for view in self.reads], [view.shape for view in self.produces]
        return families.terms(self.stem, self.named, *shapes)

    @property
    def produces(self) -> list[View]:
        return [view for view in self.results if view] + [after for _, after in self.writes]


@dataclass
class Tape:
    device: torch.device
    entries: list[Entry] = field(default_factory=list)
    dtypes: list[torch.dtype] = field(default_factory=list)  # of each storage
    initial: dict[int, torch.Tensor] = field(default_factory=dict)  # storages that no entry made
    escaped: bool = False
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

    def knows(self, tensor: torch.Tensor) -> bool:
        return internals.storage_id(tensor) in self._storages

    def after(self, entry: Entry) -> list[Entry]:
        return self.entries[next(place for place, one in enumerate(self.entries, 1) if one is entry) :]

    def read_after(self, entry: Entry) -> set[int]:
        """The storages that later entries read."""
        return {view.storage for later in self.after(entry) for view in later.reads}

    def writes_to(self, storage: int) -> bool:
        return any(before.storage == storage for entry in self.entries for before, _ in entry.writes)

    @contextlib.contextmanager
    def recording(self, watch_escapes: bool = False) -> Iterator[None]:
        with _Escapes(self) if watch_escapes else contextlib.nullcontext(), _Recorder(self):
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
        random = isinstance(op, OpOverload) and torch.Tag.nondeterministic_seeded in op.tags
        state = torch.get_rng_state() if random else None
        result = op(*args, **kwargs)
        # Attention has the tag but draws nothing without dropout.
        random = state is not None and not torch.equal(state, torch.get_rng_state())
        results: list[View | None] = []
        for leaf in literals.leaves(result):
            fresh = isinstance(leaf, torch.Tensor) and is_plain(leaf) and not self.knows(leaf)
            self.escaped |= isinstance(leaf, torch.Tensor) and not is_plain(leaf)
            results.append(self.view(leaf, made=True) if fresh else None)
        writes = [(old, self.view(tensor)) for old, tensor in zip(before, written, strict=True)]
        if writes or any(results):
            named = operators.bind(str(op), noted, keywords) if isinstance(op, OpOverload) else {}
            family = families.family(op, [view.dtype for view in reads], named)
            self.entries.append(Entry(op, noted, keywords, named, reads, results, writes, family, random))
        return result


def is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_quantized


class _Recorder(internals.DispatchMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = families.stem(op)
        if not (torch.Tag.inplace_view in op.tags or name in _SHARES_MEMORY):
            if internals.is_composite(op):  # reaches us whole only where autograd is switched off
                with self:
                    return op.decompose(*args, **kwargs)
            return self._tape.add(op, args, kwargs, _written(op, args, kwargs))
        return op(*args, **kwargs)


def _written(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    schema = internals.parameters(op)
    unmarked = "batch_norm" in families.stem(op) and "backward" not in families.stem(op)
    if not unmarked and not any(item.written for item in schema):
        return []
    named = operators.bind(str(op), args, kwargs)
    training = unmarked and named.get("training", False)
    chosen = [named[item.name] for item in schema if item.written or (training and item.name in _UNMARKED)]
    return [leaf for leaf in literals.leaves(chosen) if isinstance(leaf, torch.Tensor) and is_plain(leaf)]


class _Escapes(TorchFunctionMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in (*_ESCAPES, "tolist") and args[0].is_floating_point():
            self._tape.escaped = True
        return func(*args, **(kwargs or {}))
