"""What oracles may know about a backend."""

from dataclasses import dataclass

import torch

from difftest.core.context.data import Kind


@dataclass(frozen=True, slots=True)
class Traits:
    """What a backend can show. An oracle that needs more is reported as not tested."""

    strides: bool = True
    mutation: bool = True
    aliasing: bool = True
    gradients: bool = True
    dynamic: bool = False
    # Whether a dynamic build takes Python numbers as arguments.
    scalars: bool = True
    # Whether it flushes subnormal numbers to zero on purpose, so that they are neither drawn nor judged.
    flushes: bool = False
    # How many cases to build at once. More than 1 also tells the engine that building is slow and running is cheap.
    batch: int = 1
    # How many sets of values to run through each signature. A backend whose builds are slow asks for more.
    value_sets: int = 10
    # The dtype of the autocast under which it runs cases, and eager must too.
    autocast: torch.dtype | None = None
    # Whether it is eager itself, whose own error then excuses nothing.
    is_eager: bool = False
    # Whether it returns eager's own containers and types of tensor. If not, a flat list of dense tensors will do too.
    containers: bool = False
    # The parts of a program's context that it builds. Programs get no others, and a stored case loses them.
    contexts: frozenset[Kind] = frozenset()
    # The ways to a forward-mode or second derivative that it builds, as keys of `core.transform.MODES`.
    transforms: frozenset[str] = frozenset()
    # Whether it stands in for eager whole, errors included, so that campaigns try invalid calls on it unasked.
    validates: bool = False
