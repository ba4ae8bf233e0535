"""Turns one call into an outcome."""

import contextlib
import ctypes
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.case import Case, Function, Values
from difftest.core.outcome import Outcome
from difftest.core.runtime import accelerators, forms, internals, tensors
from difftest.core.runtime.forms import Form

_log = logging.getLogger(__name__)
# Seeds for upstream gradients of all ones, dense and expanded, which the reducer tries.
PLAIN_SEEDS = (-600, -595)
_M_PERTURB = -6  # glibc's option to fill memory as it is allocated and freed


class Watch:
    """Holds the inputs for one call of a static case, and sees what the call did to them."""

    def __init__(self, case: Case, values: Values, device: torch.device, guarded: bool = False) -> None:
        self._case, self._device = case, device
        # A compiler would take a guard for a part of the overlapping inputs' base.
        self._placed = tensors.place(case.inputs, values, device, guarded and not case.writes_with_overlap)
        self.tensors = self._placed.tensors
        for index in case.context.parameters:
            self.tensors[index] = torch.nn.Parameter(self.tensors[index].detach(), case.inputs[index].requires_grad)
        self.results: list[Any] = []
        self.late_write: tuple[str, int] | None = None  # as in `Run`
        self._begin(values)

    def _begin(self, values: Values) -> None:
        self._values = values
        self._before = {key: buffer.clone() for key, buffer in self._placed.buffers.items()}
        for call in self._case.calls:
            if isinstance(call.target, Function):
                call.target.rewind()

    def refill(self, values: Values) -> None:
        """Writes new values into the same tensors, for another call."""
        self._placed.refill(values)
        self._begin(values)

    def outcome(self, result: Any, expected: Sequence[Form] = ()) -> Outcome:
        """Records the result and what became of the inputs. For a backend's result, pass eager's forms."""
        accelerators.synchronize(self._device)  # so that a fault lands on its own case
        self.results, seen = forms.read(result, expected)
        found = Outcome(single=len(seen) == 1 and not seen[0].path, forms=seen)
        storages = [internals.storage_id(tensor) for tensor in self.tensors]
        starts: list[object] = []
        for index, leaf in enumerate(self.results):
            strided = isinstance(leaf, torch.Tensor) and leaf.layout is torch.strided
            held = strided and leaf.numel() > 0
            found.outputs.append(_as_tensor(leaf))
            if not isinstance(leaf, torch.Tensor):
                found.numbers.add(index)
            found.strides.append(leaf.stride() if strided else ())
            storage = internals.storage_id(leaf) if held else None
            found.aliases.append(storages.index(storage) if storage in storages else None)
            starts.append((storage, leaf.storage_offset()) if held else index)
            found.twins.append(starts.index(starts[-1]))
        for index, (item, tensor) in enumerate(zip(self._case.inputs, self.tensors, strict=True)):
            if tensor.shape != item.sizes or tensor.stride() != item.strides or tensor.storage_offset() != item.offset:
                found.reshaped[index] = tuple(tensor.shape)
            if item.storage not in self._before and not tensors.same_bits(tensor.cpu(), self._values[index]):
                found.changed[index] = tensors.snapshot(tensor)
        for storage, before in self._before.items():
            if not tensors.same_bits(before, self._placed.buffers[storage]):
                self._trace_change(storage, found)
        return found

    def _trace_change(self, storage: int, found: Outcome) -> None:
        """Attributes a change in a storage to the inputs that view it, or else to a write outside them."""
        buffer, guard = self._placed.buffers[storage], self._placed.guards[storage]
        explained = self._before[storage].clone()
        if len(buffer) != len(explained):  # resized
            return
        for index, item in enumerate(self._case.inputs):
            if item.storage == storage:
                now = buffer.as_strided(item.sizes, item.strides, guard + item.offset)
                tensors.write(explained.as_strided(item.sizes, item.strides, guard + item.offset), now)
                if not tensors.same_bits(now.cpu(), self._values[index]):
                    found.changed[index] = tensors.snapshot(now)
                first = index
        if not tensors.same_bits(explained, buffer):
            found.strayed = first

    def write_late(self) -> None:
        """Makes the write that was asked for between the forward and the backward, where autograd can notice it."""
        if self.late_write:
            kind, position = self.late_write
            (self.tensors if kind == "input" else self.results)[position].detach().zero_()

    def leaves(self) -> dict[int, torch.Tensor]:
        """The inputs that the case differentiates by. Others may require gradients only because they were written."""
        return {index: self.tensors[index] for index, item in enumerate(self._case.inputs) if item.requires_grad}

    def differentiable(self) -> dict[int, torch.Tensor]:
        leaves = enumerate(self.results)
        return {index: leaf for index, leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.requires_grad}

    def takes(self, upstream: Mapping[int, torch.Tensor]) -> bool:
        """Whether eager gave upstream gradients, and they fit the outputs of this call."""
        ours = {index: (output.shape, output.dtype) for index, output in self.differentiable().items()}
        return bool(upstream) and all(ours.get(index) == (g.shape, g.dtype) for index, g in upstream.items())


def _as_tensor(leaf: Any) -> torch.Tensor | None:
    if isinstance(leaf, torch.Tensor):
        return tensors.snapshot(leaf)
    if isinstance(leaf, bool | int | float | complex):
        return torch.tensor(leaf, dtype=dtypes.wide(torch.tensor(leaf).dtype))
    return None


def upstream(output: torch.Tensor, seed: int) -> torch.Tensor:
    """A random gradient for an output. For every third seed it is expanded, as that of a sum is."""
    generator = torch.Generator().manual_seed(seed)
    expanded = seed % 3 == 2
    sizes = [1 if expanded and (seed % 2 or dim == output.dim() - 1) else n for dim, n in enumerate(output.shape)]
    made = torch.randn(sizes, generator=generator, dtype=dtypes.wide(output.dtype))
    made = made if seed >= 0 else torch.ones_like(made)
    return made.to(output.dtype).to(output.device).expand(output.shape)


def backward(runs: Sequence[tuple[Watch, Outcome, dict[int, torch.Tensor]]]) -> list[list[torch.Tensor | None]]:
    """One backward pass for calls that may share a graph, each with its upstream gradients.

    Fills in the outcomes, and returns each call's gradients as autograd gave them.
    """
    for watch, _, _ in runs:
        watch.write_late()
    outputs = [watch.results[index] for watch, _, given in runs for index in given]
    upstreams = [g.to(watch.results[i].device) for watch, _, given in runs for i, g in given.items()]
    leaves = [tensor for watch, _, _ in runs for tensor in watch.leaves().values()]
    found = iter(torch.autograd.grad(outputs, leaves, upstreams, allow_unused=True))
    gradients = [
        [next(found) if index in watch.leaves() else None for index in range(len(watch.tensors))]
        for watch, _, _ in runs
    ]
    for (_, outcome, given), own in zip(runs, gradients, strict=True):
        outcome.upstream = given
        outcome.gradients = [None if gradient is None else tensors.snapshot(gradient) for gradient in own]
    return gradients


@functools.cache
def _mallopt() -> Callable[[int, int], int] | None:
    try:
        return ctypes.CDLL(None).mallopt
    except (OSError, AttributeError, TypeError):
        _log.debug("the C library has no mallopt, so the heap cannot be filled with garbage", exc_info=True)
        return None


@contextlib.contextmanager
def dirty_memory(device: torch.device, sizes: Sequence[int], whole_heap: bool) -> Iterator[None]:
    """Makes new tensors of these sizes in bytes hold garbage, so that an unwritten output is never right by luck."""
    mallopt = _mallopt() if device.type == "cpu" and whole_heap else None
    if mallopt is None:
        # Allocators hand back the block that was freed last.
        blocks = [torch.full((size,), 0xFE, dtype=torch.uint8, device=device) for size in sizes for _ in range(2)]
        del blocks
        yield
        return
    mallopt(_M_PERTURB, 1)
    try:
        yield
    finally:
        clean_memory()


def return_memory() -> None:
    """Hands freed memory back to the system. glibc keeps it, and then maps each large tensor beside it."""
    if _mallopt() is not None and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


def clean_memory() -> None:
    if (mallopt := _mallopt()) is not None:
        mallopt(_M_PERTURB, 0)
