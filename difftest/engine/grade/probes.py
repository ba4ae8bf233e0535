"""The calls that a problem's submissions are judged on, each with what the reference made of it."""

import functools
import itertools
import logging
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.case import Function
from difftest.core.errors import UsageError, first_line
from difftest.core.tolerances import Tolerances
from difftest.core.traits import Traits
from difftest.core.user_code import pairing
from difftest.engine.grade import shapes, variations
from difftest.engine.grade.problems import Numbers, Problem
from difftest.oracles.base import Check
from difftest.semantics import baseline
from difftest.strategies import examples

_log = logging.getLogger(__name__)
_TRAITS = Traits(gradients=False, containers=True)
_MULTIPLES = 5
_SMALL_SHAPES = 20
_SMALL_VALUES = ("values of both signs", "negative values", "")
# A problem that cannot be shrunk is still run at this many times the limit.
_OVERDRAFT = 16


@dataclass(frozen=True, eq=False)
class Instance:
    """The reference at one shape. A submission constructs its own model from the same `arguments` and `seed`."""

    numbers: Numbers
    model: Function
    arguments: list[Any]
    seed: int
    evaluates: bool = False  # whether both are put in evaluation mode
    weights: Mapping[str, torch.Tensor] = field(default_factory=dict)  # that replace what the constructor made

    @property
    def state(self) -> dict[str, torch.Tensor]:
        assert isinstance(self.model.callable, torch.nn.Module)
        self.model.rewind()
        return pairing.state_of(self.model.callable)


@dataclass(frozen=True, eq=False)
class Probe:
    """One call. `variation` says how its inputs differ from what `get_inputs` gave, if they do."""

    instance: Instance
    check: Check
    variation: str = ""

    def __str__(self) -> str:
        inputs = ", ".join(f"{dtypes.name(item.dtype)}{list(item.sizes)}" for item in self.check.case.inputs)
        arguments = ", ".join("..." if torch.is_tensor(item) else repr(item) for item in self.instance.arguments)
        return f"ModelNew({arguments})({inputs})" + (f", with {self.variation}" if self.variation else "")


class Rejected(Exception):
    """The reference cannot be run on a call."""


class Probes:
    """All of a problem's probes. Each is made when it is first wanted, and then serves every submission."""

    def __init__(self, problem: Problem, device: torch.device, tolerances: Tolerances, limit: int, seed: int) -> None:
        self.problem, self.device, self.limit = problem, device, limit
        self._tolerances, self._seed = tolerances, seed
        self._evaluates = False
        self._made: dict[tuple[Numbers, int, str], Probe | None] = {}
        self._instances: dict[Numbers, Instance] = {}
        own = shapes.own(problem, limit)
        self._demand_room(own[0])
        try:
            first = self._first(own[0])
        except Rejected as error:
            shrunk = "" if own[0] == problem.numbers else " once it is shrunk (--max-elements sets how far)"
            raise UsageError(f"{problem.path} does not run on {device}{shrunk}: {error}") from error.__cause__
        self.own = [first, *filter(None, map(self.at, own[1:]))]

    def _demand_room(self, numbers: Numbers) -> None:
        footprint = self.problem.footprint(numbers)
        # Of a problem that does not run on meta tensors, nothing is known but the numbers that it states.
        held = [tuple(set(numbers))] if footprint is None else [*footprint.inputs, *footprint.results]
        if (most := max(map(math.prod, held), default=0)) > self.limit * _OVERDRAFT * (1 if footprint else _OVERDRAFT):
            raise UsageError(
                f"{self.problem.path} cannot be shrunk below a tensor of about {most:,} elements. State its sizes as "
                "constants at the top level, or raise --max-elements."
            )

    def _first(self, numbers: Numbers) -> Probe:
        probe = self._make(self._instance(numbers), 0, "")
        if probe.check.baseline.random:  # no kernel can repeat dropout's draws
            self._evaluates = True
            self._instances.clear()
            probe = self._make(self._instance(numbers), 0, "")
        self._made[numbers, 0, ""] = probe
        return probe

    def notes(self) -> Iterator[str]:
        """What holds for every submission."""
        if self.own[0].instance.numbers != self.problem.numbers:
            yield f"the problem's own shape was shrunk to {self.own[0]}" + (" and the like" if self.own[1:] else "")
        if self._evaluates:
            yield "the model draws random numbers in training, so both were run in evaluation mode"
        if not self.problem.sizes:
            yield "no size of the problem could be changed, so no other shape was tried"

    def at(self, numbers: Numbers, draw: int = 0, variation: str = "") -> Probe | None:
        """The call at a shape, on one `draw` of `get_inputs`. None if the reference has no answer there."""
        key = (numbers, draw, variation)
        if key not in self._made:
            try:
                self._made[key] = self._make(self._instance(numbers), draw, variation)
            except Rejected as error:
                _log.debug("%s is not run at %s: %s", self.problem.path, key, error)
                self._made[key] = None
        return self._made[key]

    def with_other_weights(self, probe: Probe) -> Probe | None:
        """The call with other values in the weights that start as a constant. The seed has varied the rest."""
        model, generator = Function.of(probe.instance.model.callable), torch.Generator().manual_seed(self._seed)
        instance, weights = replace(probe.instance, model=model), {}
        for name, tensor in instance.state.items():
            trained = isinstance(tensor, torch.nn.Parameter) or self._evaluates
            if trained and tensor.is_floating_point() and tensor.numel() > 1 and pairing.is_uniform(tensor):
                weights[name] = tensor.add_(torch.rand(tensor.shape, generator=generator).to(tensor))
        instance = replace(instance, model=Function.of(model.callable), weights=weights)
        try:
            return replace(self._make(instance, 0, ""), variation="other weights") if weights else None
        except Rejected:
            _log.debug("%s rejects other weights", self.problem.path, exc_info=True)
            return None

    @functools.cached_property
    def other_shapes(self) -> list[Probe]:
        """Smallest first, so that the call that a grade shows is easy to follow."""
        own = self.own[0].instance.numbers
        multiples = filter(None, map(self.at, shapes.multiples(self.problem, own, self.limit * 2)))
        found = {probe.instance.numbers: probe for probe in itertools.islice(multiples, _MULTIPLES)}
        wanted = len(found) + _SMALL_SHAPES
        for numbers in shapes.others(self.problem, own, random.Random(self._seed), _SMALL_SHAPES):
            if numbers not in found and numbers != own:
                varied = self.at(numbers, 0, _SMALL_VALUES[len(found) % len(_SMALL_VALUES)])
                if probe := varied or self.at(numbers):
                    found[numbers] = probe
            if len(found) == wanted:
                break
        return sorted(found.values(), key=lambda probe: probe.check.case.elements)

    def _instance(self, numbers: Numbers) -> Instance:
        if numbers not in self._instances:
            try:
                module, arguments = self.problem.model(numbers, self._seed)
                module = module.to(self.device).requires_grad_(False)
                model = Function.of(module.eval() if self._evaluates else module)
            except Exception as error:
                raise Rejected(f"constructing Model raises {first_line(error)}") from error
            self._instances[numbers] = Instance(numbers, model, arguments, self._seed, self._evaluates)
        return self._instances[numbers]

    def _make(self, instance: Instance, draw: int, variation: str) -> Probe:
        try:
            inputs: list[Any] | None = self.problem.inputs(instance.numbers, self._seed + 1 + draw)
        except Exception as error:
            raise Rejected(f"get_inputs raises {first_line(error)}") from error
        if variation and inputs is not None:
            inputs = variations.applied((variations.VALUES | variations.LAYOUTS)[variation], inputs)
        if inputs is None:
            raise Rejected(f"it has no input that could have {variation}")
        case, values = examples.case_of(instance.model, inputs, {})
        case = case.with_inputs(lambda item: replace(item, requires_grad=False))
        taken = baseline.take(case, values, self.device, None, self._seed)
        if taken.eager.error is not None:
            raise Rejected(f"Model raises {first_line(taken.eager.error)}") from taken.eager.error
        # Such values are outside the problem's domain, as a negative variance is.
        if variation and not all(output is None or output.isfinite().all() for output in taken.eager.outputs):
            raise Rejected("Model's result is not finite")
        return Probe(instance, Check(case, values, taken, _TRAITS, self._tolerances, thorough=False), variation)
