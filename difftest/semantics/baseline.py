"""What PyTorch means by one check: eager's outcome, and the reference for each thing that it computed."""

import contextlib
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch

from difftest.core import strides, tensors, watch
from difftest.core.case import Case, Values
from difftest.core.outcome import Outcome
from difftest.core.watch import Watch
from difftest.semantics import operators, ties
from difftest.semantics.families import Family
from difftest.semantics.reference import Reference
from difftest.semantics.tape import Tape, View, is_plain


class Subject(NamedTuple):
    """One tensor to be judged."""

    kind: str  # "output", "input" (as it is afterwards) or "gradient" (of an input)
    position: int

    def of(self, outcome: Outcome, values: Values) -> torch.Tensor | None:
        if self.kind == "input":
            return outcome.changed.get(self.position, values[self.position])
        found = outcome.outputs if self.kind == "output" else outcome.gradients
        return found[self.position] if found else None


@dataclass
class Baseline:
    case: Case
    values: Values
    eager: Outcome
    tape: Tape
    views: dict[Subject, View] = field(default_factory=dict)
    opaque: bool = False  # the tape is one entry that runs the whole case

    @cached_property
    def reference(self) -> Reference:
        if not self.opaque:
            with contextlib.suppress(Exception):
                return self._reference()
            self._make_opaque()
        return self._reference()

    @property
    def random(self) -> bool:
        return any(entry.random for entry in self.tape.entries)

    @property
    def written(self) -> list[int]:
        """The inputs that eager writes to, even if with the values that they had."""
        return [subject.position for subject in self.views if subject.kind == "input"]

    def _reference(self) -> Reference:
        views = list(self.views.values())
        pointers = [ties.pointer(self.tape, view) for view in views if view.dtype is torch.int64]
        return Reference(self.tape, views + [pointer.source for pointer in pointers if pointer])

    def _make_opaque(self) -> None:
        """For a case whose steps cannot be seen or replayed, such as a function that goes through NumPy."""
        case = self.case.with_inputs(lambda item: replace(item, requires_grad=False)).dense()
        device = self.tape.device

        def whole(*given: torch.Tensor) -> list[Any]:
            leaves = tensors.flatten(operators.execute(case, given, given[0].device if given else device))
            return [tensors.snapshot(leaf) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]

        given = Watch(case, self.values, device).tensors
        written = sorted({*self.eager.changed, *self.written})
        self.tape, self.opaque = Tape(device), True
        results = self.tape.add(whole, given, {}, [given[index] for index in written])
        self.views = {Subject("input", index): self.tape.view(given[index]) for index in written}
        self._see("output", results)

    def _see(self, kind: str, leaves: list[Any]) -> None:
        for index, leaf in enumerate(leaves):
            if isinstance(leaf, torch.Tensor) and is_plain(leaf):
                self.views[Subject(kind, index)] = self.tape.view(leaf)


def take(case: Case, values: Values, device: torch.device, autocast: torch.dtype | None, seed: int) -> Baseline:
    """Run a static case on eager. The tape is from the CPU where the case can run there."""
    if any(item.extent * item.dtype.itemsize > tensors.MOST_GUARDED_BYTES for item in case.inputs):
        case = case.dense()
    there = _record(case, values, device, autocast, seed)
    if _overlaps(there):
        here = _record(case.dense(), values, device, autocast, seed)
    elif device.type == "cpu" or case.own or autocast:
        return there
    else:
        here = _record(case, values, tensors.CPU, None, seed)
    if here.eager.error or there.eager.error or _metadata(here) != _metadata(there):
        return there
    here.eager = there.eager
    return here


def _overlaps(baseline: Baseline) -> bool:
    """Whether eager gave a new tensor an input's overlapping strides, a fault that the reference must not copy."""
    if all(item.is_dense for item in baseline.case.inputs):
        return False
    made = (view for entry in baseline.tape.entries for view in entry.results if view)
    return any(strides.extent(view.shape, view.strides) < math.prod(view.shape) for view in made)


def _metadata(baseline: Baseline) -> list[Any]:
    return [None if output is None else (output.dtype, output.shape) for output in baseline.eager.outputs]


def _record(case: Case, values: Values, device: torch.device, autocast: torch.dtype | None, seed: int) -> Baseline:
    seen, tape = Watch(case, values, device), Tape(device)
    starts = [tape.view(tensor) for tensor in seen.tensors]
    try:
        with (
            torch.autocast(device.type, autocast) if autocast else contextlib.nullcontext(),
            tape.recording(case.own),
        ):
            result = operators.execute(case, seen.tensors, device)
        baseline = Baseline(case, values, seen.outcome(result), tape)
    except Exception as error:
        return Baseline(case, values, Outcome(error=error), tape)
    baseline._see("output", seen.results)
    for index, view in enumerate(starts):
        if tape.writes_to(view.storage):
            baseline.views[Subject("input", index)] = view
    # An extension writes through pointers, which the tape does not see.
    blank = {v.storage for entry in tape.entries if entry.family is Family.UNINITIALISED for v in entry.produces}
    unseen = case.own and any(v.storage in blank and not tape.writes_to(v.storage) for v in baseline.views.values())
    if tape.escaped or unseen or not set(baseline.eager.changed) <= set(baseline.written):
        baseline._make_opaque()
    elif case.requires_grad and (outputs := seen.differentiable()):
        given = {index: watch.upstream(output, seed + 6 * index) for index, output in outputs.items()}
        forward = len(tape.entries)
        try:
            with tape.recording():
                (gradients,) = watch.backward([(seen, baseline.eager, given)])
        except Exception as error:
            baseline.eager.backward_error = error
            del tape.entries[forward:]
        else:
            baseline._see("gradient", list(gradients))
    return baseline
