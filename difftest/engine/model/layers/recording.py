"""Eager's tape of a model, with a tap at each tensor that enters or leaves a submodule."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from difftest.core.case import Case, Values
from difftest.core.context import code
from difftest.core.runtime import forms, tensors
from difftest.core.runtime.watch import Watch
from difftest.engine.model.tracing import module_name
from difftest.semantics import operators
from difftest.semantics.reference.replay import Replay, widen
from difftest.semantics.reference.tape import Entry, Tape, View, is_plain

INPUT, OUTPUT = "input", "output"
# A submodule's path, INPUT or OUTPUT, and which of its calls. The model's own results are ("", OUTPUT, position).
Key = tuple[str, str, int]
# A tensor for some of a recording's taps, by their index.
Seen = Mapping[int, torch.Tensor]


class NoLayers(Exception):
    """The model cannot be followed layer by layer. The message says why."""


@dataclass(frozen=True, slots=True)
class Tap:
    """A tensor at the edge of a submodule. Its *layer* is all that was computed for it since the earlier taps."""

    key: Key
    path: str  # of the module whose own code made it: for a submodule's input, that is the caller
    module: str  # the same, as "layer1.0.conv2 (Conv2d)"
    view: View
    position: int  # how many of the tape's entries came before
    whole: bool  # whether it fills its storage, so that another value can take its place
    eager: torch.Tensor


@contextlib.contextmanager
def tapping(model: torch.nn.Module, see: Callable[[str, str, torch.Tensor | None], None]) -> Iterator[None]:
    """Calls `see(path, side, tensor)` with the first tensor that each submodule takes, and the first that it gives.

    Later ones are masks and caches, which a model often makes in another way while it is traced.
    """
    with contextlib.ExitStack() as stack:
        for path, module in model.named_modules():
            if path and not isinstance(module, torch.jit.ScriptModule):
                stack.enter_context(module.register_forward_pre_hook(_hook(see, path, INPUT)))
                stack.enter_context(module.register_forward_hook(_hook(see, path, OUTPUT)))
        yield


def _hook(see: Callable[[str, str, torch.Tensor | None], None], path: str, side: str) -> Callable[..., None]:
    def hook(module: torch.nn.Module, *given: Any) -> None:
        value = given[-1]
        value = list(value.values()) if isinstance(value, dict) else value
        value = value[0] if isinstance(value, (tuple, list)) and len(value) else value
        see(path, side, value if isinstance(value, torch.Tensor) and value.is_floating_point() else None)

    return hook


class Recording:
    """One eager run of a module, from which each layer can be cut out and run on other values."""

    def __init__(
        self,
        case: Case,
        values: Values,
        device: torch.device,
        autocast: torch.dtype | None = None,
        absent: Collection[int] = (),
    ) -> None:
        """`case` is one call of the module. What leads only to the outputs at the positions `absent` is left out."""
        model = operators.callee(case.calls[0].target)
        if not isinstance(model, torch.nn.Module):
            raise NoLayers("a function has no submodules")
        self.model, self.tape = model, Tape(device, atomics=device.type != "cpu")
        self.taps: list[Tap] = []
        self._modules, self._calls, self._inside = dict(model.named_modules()), Counter[tuple[str, str]](), [""]
        self._wide = functools.cache(functools.partial(_widened, self.tape))
        given = Watch(case, values, device).tensors
        with torch.no_grad(), tapping(model, self._see), code.autocast(device, autocast), self.tape.recording(True):
            result = operators.execute(case, given, device)
        if self.tape.escaped:
            raise NoLayers("some of its numbers leave torch, or are not in ordinary tensors")
        leaves, self.forms = forms.read(result)
        ends = []
        for position, leaf in enumerate(leaves):
            if isinstance(leaf, torch.Tensor) and position not in absent and self.tape.knows(leaf):
                self._add(("", OUTPUT, position), "", leaf)
                ends.append(self.tape.view(leaf).storage)
        used = self._leading_to(ends)
        self.taps = [tap for tap in self.taps if tap.view.storage in used]
        latest = {tap.view.storage: index for index, tap in enumerate(self.taps)}
        self.ends = [latest[storage] for storage in dict.fromkeys(ends) if storage in latest]  # the outputs' taps
        self.discrete = any(not self.tape.dtypes[storage].is_floating_point for storage in ends)  # some output

    def _see(self, path: str, side: str, tensor: torch.Tensor | None) -> None:
        if tensor is not None:
            self._add((path, side, self._calls[path, side]), self._inside[-1], tensor)
        self._calls[path, side] += 1
        self._inside = [*self._inside, path] if side == INPUT else self._inside[:-1]

    def _add(self, key: Key, path: str, tensor: torch.Tensor) -> None:
        """Taps the tensor, unless it is a weight, an argument, or a view of one that is tapped already."""
        if not (tensor.is_floating_point() and is_plain(tensor) and tensor.numel() and self.tape.knows(tensor)):
            return
        view, position = self.tape.view(tensor), len(self.tape.entries)
        earlier = (tap for tap in reversed(self.taps) if tap.view.storage == view.storage)
        since = next((tap.position for tap in earlier if tap.whole or tap.view == view), 0)
        if any(made.storage == view.storage for entry in self.tape.entries[since:] for made in entry.produces):
            spread_out = any(size > 1 and not stride for size, stride in zip(view.shape, view.strides, strict=True))
            whole = tensor.nbytes == tensor.untyped_storage().nbytes() and not spread_out
            name = module_name(path, self._modules[path])
            self.taps.append(Tap(key, path, name, view, position, whole, tensors.snapshot(tensor)))

    def name(self, index: int) -> str:
        tap = self.taps[index]
        (path, side, number), module = tap.key, tap.module
        if side == INPUT:
            return f"{module}, before {path.removeprefix(f'{tap.path}.')}"
        return f"{module}, for {self.forms[number].name}" if not path and self.forms[number].name else module

    def merged(self, index: int, seen: Collection[int]) -> list[int]:
        """The taps that a layer takes in because the backend does not show them, in order, and then its own."""
        found = {index}
        for later in range(index, 0, -1):
            found.update(other for other in self.feeders[later] if later in found and other not in seen)
        return sorted(found)

    @cached_property
    def _storages(self) -> list[tuple[set[int], set[int]]]:
        """What each entry reads, and what it makes or writes."""
        return [({v.storage for v in e.reads}, {v.storage for v in e.produces}) for e in self.tape.entries]

    def _leading_to(self, ends: Collection[int]) -> set[int]:
        used = set(ends)
        for reads, produces in reversed(self._storages):
            used.update(reads if produces & used else ())
        return used

    def cut(self, index: int, known: Seen, wide: bool = True) -> Tape:
        """The entries that compute one tap from the `known` values of earlier taps, as a tape that starts with them."""
        places, seeds, needed = self._walk(index, {other for other in known if other < index})
        initial = {key: self._wide(key) if wide else data for key, data in self.tape.initial.items() if key in needed}
        for other in seeds:
            view, value = self.taps[other].view, known[other]
            data = initial[view.storage] = value.new_empty(value.numel())
            data.as_strided(view.shape, view.strides).copy_(value.reshape(view.shape))
        entries = [self.tape.entries[place] for place in places]
        return Tape(self.tape.device, entries, self.tape.dtypes, initial, atomics=self.tape.atomics)

    def _walk(self, index: int, known: set[int]) -> tuple[list[int], list[int], set[int]]:
        """Goes back from a tap. Gives the entries on the way, the taps at which it stops, and the storages left."""
        stops: dict[int, list[int]] = {}
        for other in known:
            if self.taps[other].whole:
                stops.setdefault(self.taps[other].position, []).append(other)
        needed, places, seeds = {self.taps[index].view.storage}, list[int](), dict[int, int]()
        for position in range(self.taps[index].position, 0, -1):
            for other in stops.get(position, ()):
                if (storage := self.taps[other].view.storage) in needed:
                    seeds[storage] = other
                    needed.remove(storage)
            reads, produces = self._storages[position - 1]
            if produces & needed:
                # A storage that is written in place may be needed as it was earlier too, and can start as only one.
                if twice := seeds.keys() & (reads | produces):
                    return self._walk(index, known - {seeds[storage] for storage in twice})
                needed |= reads
                places.append(position - 1)
        return places[::-1], list(seeds.values()), needed

    @cached_property
    def feeders(self) -> list[list[int]]:
        """For each tap, the taps that its layer reads."""
        return [self._walk(index, set(range(index)))[1] for index in range(len(self.taps))]

    def in_float64(self, index: int, known: Seen) -> torch.Tensor:
        """What a tap should hold, given the `known` values of earlier taps."""
        return Replay(self.cut(index, known)).run([self.taps[index].view])[0]

    def on_eager(self, index: int, known: Seen) -> torch.Tensor:
        """What eager's own kernels make of the same values, widened."""
        return widen(_OnEager(self.cut(index, known, wide=False)).run([self.taps[index].view])[0])

    @cached_property
    def reference(self) -> dict[int, torch.Tensor]:
        """Each tap's value when the whole model runs in float64."""
        found: dict[int, torch.Tensor] = {}
        for index in range(len(self.taps)):
            found[index] = self.in_float64(index, found)
        return found

    @cached_property
    def random(self) -> set[int]:
        """The storages that depend on random numbers."""
        drawn: set[int] = set()
        for entry, (reads, produces) in zip(self.tape.entries, self._storages, strict=True):
            drawn.update(produces if entry.random or reads & drawn else ())
        return drawn


def _widened(tape: Tape, storage: int) -> torch.Tensor:
    return widen(tape.initial[storage])


class _OnEager(Replay):
    """Runs each entry at the tested dtype, on weights that are never widened."""

    def run(self, views: Sequence[View]) -> list[torch.Tensor]:
        self.storages = dict(self.tape.initial)
        for entry in self.tape.entries:
            self.step(entry)
        return [self.read(view) for view in views]

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        return self.at_tested_dtype(entry)
