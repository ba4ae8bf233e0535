"""Runs, and what they leave."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.core.case import Values
from difftest.core.strides import Shape


@dataclass(frozen=True, slots=True)
class Run:
    """One execution of a check's case that an oracle asks for."""

    guarded: bool = True  # poison around and between the inputs' elements, and a dirty allocator
    # Values for an earlier call on the same tensors, which are then refilled.
    before: Values | None = None
    # A relation: called with the target's version of the operator and the call's arguments, in its place.
    through: Callable[..., Any] | None = None


@dataclass(slots=True)
class Outcome:
    """Tensors here are dense copies on the CPU."""

    error: BaseException | None = None
    outputs: list[torch.Tensor | None] = field(default_factory=list)
    single: bool = True  # whether the call returned one value rather than a sequence
    numbers: set[int] = field(default_factory=set)  # outputs that were Python numbers
    strides: list[Shape] = field(default_factory=list)
    # For each output, the input whose storage it shares, and the first output that starts where it does.
    aliases: list[int | None] = field(default_factory=list)
    twins: list[int] = field(default_factory=list)
    changed: dict[int, torch.Tensor] = field(default_factory=dict)  # inputs whose bytes changed
    reshaped: dict[int, Shape] = field(default_factory=dict)  # the sizes of inputs whose view changed
    strayed: int | None = None  # an input whose storage changed outside every view
    overwrote: int | None = None  # an output of the earlier call (`Run.before`) that this one changed
    # For each input, once a backward has run; and the upstream gradient that each output was given.
    gradients: list[torch.Tensor | None] | None = None
    upstream: dict[int, torch.Tensor] = field(default_factory=dict)
    backward_error: BaseException | None = None
