"""What PyTorch means by one check: eager's outcome, and the reference for each thing that it computed."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch

from difftest.core import dtypes, strides
from difftest.core.case import Case, Values
from difftest.core.context import code
from difftest.core.outcome import Outcome
from difftest.core.runtime import accelerators, internals, randomness, tensors, watch
from difftest.core.runtime.randomness import States
from difftest.core.runtime.watch import Watch
from difftest.semantics import exactness, operators, validity
from difftest.semantics.bounds import Reference
from difftest.semantics.properties import Family
from difftest.semantics.reference import on_cpu
from difftest.semantics.reference.replay import unless, widen
from difftest.semantics.reference.tape import Entry, Tape, View, is_plain
from difftest.semantics.unspecified import ties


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
    """Eager's run of one check, with its tape. `take` makes it, and every oracle compares a backend with it."""

    case: Case
    values: Values
    eager: Outcome
    tape: Tape
    views: dict[Subject, View] = field(default_factory=dict)
    starts: list[View] = field(default_factory=list)  # the inputs, before the call
    opaque: bool = False  # the tape is one entry that runs the whole case
    # Whether eager's outputs change when its steps are recorded, so that the tape is of another function.
    # `eager` then holds the outputs of a run that was not recorded.
    disturbed: bool = False
    valid: bool = False  # whether the call is known to run on the CPU, whatever the device made of it

    @cached_property
    def reference(self) -> Reference:
        if not self.opaque:
            with unless("the tape cannot be replayed step by step", (Exception,)):
                return self._reference()
            self._make_opaque()
        return self._reference()

    @cached_property
    def exact(self) -> bool:
        """Whether every honest implementation gives eager's very numbers, so that no reference is needed."""
        return exactness.holds(self.case, self.values)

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
        """Replace the tape with one entry that runs the whole case, as a function that uses NumPy needs."""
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
            elif isinstance(leaf, float | complex) and (view := self.tape.source_of(leaf)):
                self.views[Subject(kind, index)] = view


def take(case: Case, values: Values, device: torch.device, autocast: torch.dtype | None, seed: int) -> Baseline:
    """Run a static case on eager. The tape is from the CPU where the case can run there."""
    if any(item.extent * item.dtype.itemsize > tensors.MOST_GUARDED_BYTES for item in case.inputs):
        case = case.dense()
    try:
        if device.type != "cpu" and not (case.own or autocast or case.context.casts):
            return _cpu_first(case, values, device, seed)
        return _device_first(case, values, device, autocast, seed)
    except Exception as error:
        if not accelerators.out_of_memory(error):
            raise
        return Baseline(case, values, Outcome(error=error), Tape(device))


def _cpu_first(case: Case, values: Values, device: torch.device, seed: int) -> Baseline:
    """The CPU politely refuses a value, such as a bad index, that would poison an accelerator."""
    here = _record(case, values, tensors.CPU, None, seed)
    if _overlaps(here):
        here = _record(case.dense(), values, tensors.CPU, None, seed)
    if here.eager.error and _refuses_the_values(case, here.eager.error):
        return here
    there = _record(case, values, device, None, seed)
    there.valid = not (here.eager.error or here.eager.backward_error)
    here.tape.atomics = True
    return _joined(here, there)


def _refuses_the_values(case: Case, error: BaseException) -> bool:
    """Whether the CPU takes the same call on other values, and so does not merely lack its operator or dtype."""
    with unless("the CPU takes no such call", (Exception,)):
        if not isinstance(error, IndexError):
            operators.execute(case, tensors.place(case.inputs, validity.ones(case)).tensors, tensors.CPU)
        return True
    return False


def _device_first(
    case: Case, values: Values, device: torch.device, autocast: torch.dtype | None, seed: int
) -> Baseline:
    """A user's function may hand pointers to a kernel, so it is given CPU tensors only once it is seen not to."""
    start = States.now() if case.own and device.type != "cpu" else None
    there = _record(case, values, device, autocast, seed)
    if _overlaps(there):
        return _joined(_record(case.dense(), values, device, autocast, seed), there)
    if device.type == "cpu" or there.eager.error or there.opaque or _widens(there):
        return there
    ways: list[tuple[torch.device, AbstractContextManager[Any]]]
    ways = [(tensors.CPU, on_cpu.Moved()), (device, on_cpu.unfused())]
    # Autocast has other rules on the CPU.
    for where, context in ways[1:] if autocast or case.context.casts else ways:
        with randomness.kept(device), context:
            if start:  # so that it draws what it drew the first time
                start.restore()
            here = _record(case, values, where, autocast, seed)
        here.tape.atomics = True
        if not here.opaque and _widens(here) and _joined(here, there) is here:
            return here
    return there


def _widens(baseline: Baseline) -> bool:
    """Whether the CPU has every operator on the tape, and so can replay it in float64."""
    ops = (entry.op for entry in baseline.tape.entries)
    return all(internals.runs_on_cpu(op) for op in ops if isinstance(op, internals.OpOverload))


def _joined(here: Baseline, there: Baseline) -> Baseline:
    """The tape of `here` with the outcome of `there`, if the two runs are alike enough. Otherwise `there`."""
    if here.eager.error or there.eager.error or _metadata(here) != _metadata(there):
        return there
    if here.eager.backward_error and not there.eager.backward_error:
        return there
    here.eager, here.valid = there.eager, there.valid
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
    seen, tape = Watch(case, values, device), Tape(device, atomics=device.type != "cpu")
    states = States.now() if case.own else None
    starts = [tape.view(tensor) for tensor in seen.tensors]
    try:
        with code.autocast(device, autocast), tape.recording(case.own):
            result = operators.execute(case, seen.tensors, device)
        baseline = Baseline(case, values, seen.outcome(result), tape, starts=starts)
    except Exception as error:
        return Baseline(case, values, Outcome(error=error), tape)
    baseline._see("output", seen.results)
    tape.transformed = case.transform is not None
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
            tape.entries[forward:] = [entry._replace(in_backward=True) for entry in tape.entries[forward:]]
            baseline._see("gradient", list(gradients))
    if (case.requires_grad or case.transform) and any(map(_has_complex_vectors, tape.entries)):
        _refuse_as_unrecorded(baseline, device)
    repeatable = not baseline.random and not any(view.storage in blank for view in baseline.views.values())
    if states and repeatable and not baseline.opaque:
        states.restore()  # so that it draws the same from Python's and NumPy's generators
        _compare_unrecorded(baseline, device, autocast)
    return baseline


def _has_complex_vectors(entry: Entry) -> bool:
    return entry.properties.factors is not None and any(view.dtype.is_complex for view in entry.produces)


def _refuse_as_unrecorded(baseline: Baseline, device: torch.device) -> None:
    """Eager refuses a derivative that depends on the phase of a complex vector, but not while it is recorded."""
    seen, eager, outcome = Watch(baseline.case, baseline.values, device), baseline.eager, None
    try:
        outcome = seen.outcome(operators.execute(baseline.case, seen.tensors, device))
        if eager.upstream:
            watch.backward([(seen, outcome, eager.upstream)])
    except RuntimeError as error:
        baseline.eager = Outcome(error=error)
        if outcome is not None:
            baseline.eager = replace(eager, gradients=None, upstream={}, backward_error=error)


def _compare_unrecorded(baseline: Baseline, device: torch.device, autocast: torch.dtype | None) -> None:
    """Some of torch's functions take another path while they are watched, as its transformer layers do."""
    seen = Watch(baseline.case, baseline.values, device)
    with unless("the unrecorded run fails, so the recorded run stands", (Exception,)):
        with code.autocast(device, autocast):
            plain = seen.outcome(operators.execute(baseline.case, seen.tensors, device)).outputs
        if len(plain) == len(baseline.eager.outputs) and not all(map(alike, plain, baseline.eager.outputs)):
            baseline.disturbed, baseline.eager.outputs = True, plain


def alike(a: torch.Tensor | None, b: torch.Tensor | None) -> bool:
    """Whether two results agree in a third of their digits. Two implementations of one function agree in more."""
    if a is None or b is None or (a.dtype, a.shape) != (b.dtype, b.shape):
        return a is b
    if tensors.same_bits(a, b) or not dtypes.inexact(a.dtype):
        return tensors.same_bits(a, b)
    share = dtypes.unit(a.dtype) ** (1 / 3)
    a, b = widen(a), widen(b)
    largest = float(b.abs().nan_to_num(0.0, 0.0).max())
    return torch.allclose(a, b, rtol=0, atol=share * largest, equal_nan=True)
