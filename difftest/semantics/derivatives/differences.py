"""Derivatives from differences of the float64 forward, each with an estimate of its own error."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch

from difftest.core import dtypes
from difftest.core.case import Case, Values
from difftest.semantics import baseline, factorisations, operators
from difftest.semantics.baseline import Subject
from difftest.semantics.bounds import real
from difftest.semantics.properties import Family
from difftest.semantics.reference.replay import Replay, unless, widen
from difftest.semantics.reference.tape import Tape, View

# A direction: how far each element of some inputs moves, by the inputs' positions.
Move = Mapping[int, torch.Tensor]
# By the order of the derivative, weights for the forward at -3 to 3 steps: the central formula, and one for each side.
_STENCILS = {
    1: ([-1 / 60, 3 / 20, -3 / 4, 0, 3 / 4, -3 / 20, 1 / 60], [0, 0, 0, -11 / 6, 3, -3 / 2, 1 / 3]),
    2: ([1 / 90, -3 / 20, 3 / 2, -49 / 18, 3 / 2, -3 / 20, 1 / 90], [0, 0, 0, 2, -5, 4, -1]),
}
# The first step suits most functions. The smaller ones get past a kink that is near, and show up a fine staircase.
STEPS = {1: (2.0**-10, 2.0**-16, 2.0**-22, 2.0**-28), 2: (2.0**-8, 2.0**-11, 2.0**-14, 2.0**-17)}
_EPSILON = 2.0**-52
# Two steps contradict each other when their results lie further apart than this many times the error of one.
_CONTRADICTION = 4.0


class NoDifferences(Exception):
    """Differences say nothing of this call's derivatives. The text says why."""


@dataclass(frozen=True, slots=True)
class Estimate:
    """A derivative of each element of the outputs, which are laid end to end. Where there is none, the error is inf."""

    value: torch.Tensor
    error: torch.Tensor

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.error + other.error)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * abs(factor))


def combined(first: Move, second: Move, factor: float = 1.0) -> Move:
    """`first + factor * second`."""
    return {index: first.get(index, 0) + factor * second.get(index, 0) for index in {*first, *second}}  # type: ignore[misc]


def without_rounding(tape: Tape) -> Tape:
    """The tape with casts that do not round, which is how autograd takes them."""
    entries = (entry._replace(properties=replace(entry.properties, casts=False)) for entry in tape.entries)
    return replace(tape, entries=list(entries))


class Forward:
    """Some outputs of a call as a function of its inputs, in float64. The derivative oracle makes one for a check.

    It replays eager's tape, so that whatever depends on the tested dtype, such as a default epsilon, stays as it is.
    """

    def __init__(self, case: Case, values: Values, like: Tape, outputs: Sequence[int]) -> None:
        """`like` is the check's tape, whose device and free choices it takes. Raises `NoDifferences`."""
        plain = replace(case, transform=None).dense().with_inputs(lambda item: replace(item, requires_grad=False))
        taken = baseline.take(plain, values, like.device, None, 0)
        if taken.eager.error or any(Subject("output", index) not in taken.views for index in outputs):
            raise NoDifferences("the forward could not be recorded by itself")
        _refuse_unfit(taken)
        self._tape = without_rounding(factorisations.choosing_like(taken.tape, like))
        self._views: list[View] = [taken.views[Subject("output", index)] for index in outputs]
        # The tape numbers its storages as it meets them, and it meets the inputs first.
        self._inputs = {index: widen(data) for index, data in self._tape.initial.items()}
        if (here := self._run({})) is None:
            raise NoDifferences("the forward does not run in float64")
        self.here = here

    def _run(self, move: Move) -> torch.Tensor | None:
        moved = {index: self._inputs[index] + step.reshape(-1) for index, step in move.items()}
        replay = Replay(replace(self._tape, initial=self._inputs | moved))
        with unless("the moved inputs are outside the operator's domain", (Exception,)):
            outputs = replay.run(self._views)
            if not (replay.narrow or replay.spoilt):
                return torch.cat([real(output).reshape(-1) for output in outputs])
        return None

    def at(self, move: Move) -> torch.Tensor:
        """The outputs for moved inputs, or NaN if the call is refused there."""
        found = self._run(move)
        return torch.full_like(self.here, torch.nan) if found is None else found

    def on_line(self, move: Move, order: int, step: float) -> Estimate:
        """The derivative along one direction. Its error is how far the one-sided formulas are from the central one.

        That covers truncation and noise, and at a kink, where the two sides differ, it is as large as the kink.
        """
        points = [self.at(combined({}, move, n * step)) if n else self.here for n in range(-3, 4)]
        samples = torch.stack(points)
        central, right = (torch.tensor(weights, dtype=torch.float64) for weights in _STENCILS[order])
        weights = torch.stack([central, right, right.flip(0) * (-1) ** order])
        value, *sides = weights @ (samples - self.here) / step**order
        rounding = _EPSILON * samples.abs().amax(0) * float(central.abs().sum()) / step**order
        error = torch.maximum(*((side - value).abs() for side in sides)) + rounding
        known = error.isfinite()
        return Estimate(value.where(known, 0.0), error.where(known, torch.inf))

    def at_step(self, along: Sequence[Move], step: float) -> Estimate:
        """The derivative along one direction, or the mixed second derivative along two."""
        if len(along) == 1:
            return self.on_line(along[0], 1, step)
        plus, minus = (self.on_line(combined(along[0], along[1], sign), 2, step) for sign in (1, -1))
        return plus * 0.25 + minus * -0.25

    def quickly(self, along: Sequence[Move]) -> Estimate:
        """Good enough to confirm a formula, and not to accuse one."""
        return self.at_step(along, STEPS[len(along)][0])

    def carefully(self, along: Sequence[Move]) -> Estimate:
        """For each element, from the two neighbouring steps that agree best, unless another step contradicts them."""
        found = [self.at_step(along, step) for step in STEPS[len(along)]]
        values, errors = (torch.stack(rows) for rows in zip(*((e.value, e.error) for e in found), strict=True))
        pairs = itertools.pairwise(found)
        gaps = [torch.maximum(a.error, b.error).maximum((a.value - b.value).abs()) for a, b in pairs]
        error, best = torch.stack(gaps).min(0)
        value = values.gather(0, best[None])[0]
        contradiction = ((values - value).abs() - _CONTRADICTION * errors).amax(0)
        return Estimate(value, error.maximum(contradiction))


def _refuse_unfit(taken: baseline.Baseline) -> None:
    if taken.random:
        raise NoDifferences("the call draws random numbers")
    if any(found.has_free_derivative for found in factorisations.of(taken)):
        raise NoDifferences("how its vectors turn as the matrix moves is the implementation's choice")
    inputs = range(len(taken.case.inputs))
    for entry in taken.tape.entries:
        if entry.properties.no_differences:
            raise NoDifferences(entry.properties.no_differences)
        for name in entry.properties.alters_derivative:
            if entry.named[name] != operators.bind(str(entry.op), (), {})[name]:
                raise NoDifferences(f"{name} changes the derivative on purpose")
        if entry.properties.truncates and entry.named.get("hermitian"):
            raise NoDifferences("it reads one triangle, and its formulas take the other to move with it")
        if entry.family is Family.BITS:
            raise NoDifferences(f"{entry.op} is defined by the bits of its dtype")
        kept = any(view.storage in inputs and dtypes.inexact(view.dtype) for view, _ in entry.writes)
        if kept and not entry.properties.running_statistics:
            raise NoDifferences("the call changes its inputs")
