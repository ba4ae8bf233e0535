"""One file a kind of fault. All but the fault is left to eager, so that a kernel has no second one."""

from . import (
    arguments,
    contract,
    families,
    gradients,
    layouts,
    linalg,
    memory,
    precision,
    randomness,
    sizes,
    special,
    state,
)

__all__ = [
    "arguments",
    "contract",
    "families",
    "gradients",
    "layouts",
    "linalg",
    "memory",
    "precision",
    "randomness",
    "sizes",
    "special",
    "state",
]
