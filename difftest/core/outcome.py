"""A run of a case that an oracle asks for, and the outcome that it is shown."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.core.case import Values
from difftest.core.runtime.forms import Form
from difftest.core.strides import Shape


@dataclass(frozen=True, slots=True)
class Run:
    """One execution of a check's case that an oracle asks for."""

    guarded: bool = True  # poison around and between the inputs' elements, and a dirty allocator
    # Values for an earlier call on the same tensors, which are then refilled.
    before: Values | None = None
    # A relation: called with the target's version of the operator and the call's arguments, in its place.
    through: Callable[..., Any] | None = None
    # An "input" or an "output", and its position, that is overwritten between the forward and the backward.
    late_write: tuple[str, int] | None = None


@dataclass(slots=True)
class Outcome:
    """What one run did. `Watch` records it and oracles judge it. Its tensors are dense copies on the CPU."""

    error: BaseException | None = None
    outputs: list[torch.Tensor | None] = field(default_factory=list)
    single: bool = True  # whether the call returned one value rather than a sequence
    numbers: set[int] = field(default_factory=set)  # outputs that were Python numbers
    forms: list[Form] = field(default_factory=list)  # each output's place among the containers, and its type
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
    overwrote_upstream: int | None = None  # an output whose upstream gradient the backward changed
    backward_error: BaseException | None = None
    detached: int | None = None  # an output that must have a backward, and has none
    instead: str = ""  # if a build's first call ran something other than its later ones: how it ran, as "as exported"
    same_draws: bool = True  # whether it drew from Python's and NumPy's generators just what eager did
