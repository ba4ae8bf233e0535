"""What oracles may know about a backend."""

from dataclasses import dataclass

import torch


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
    # How many cases to build at once. Above 1 also says that building is the cost, and running is cheap.
    batch: int = 1
    # How many value sets to run through each signature: the dearer a build, the more.
    value_sets: int = 10
    # The dtype of the autocast under which it runs cases, and eager must too.
    autocast: torch.dtype | None = None
    # Whether it is eager itself, whose own error then excuses nothing.
    is_eager: bool = False
