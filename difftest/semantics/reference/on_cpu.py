"""Runs a user's function on the CPU although it keeps tensors on an accelerator, or makes them there.

On an accelerator torch picks fused kernels, such as flash attention, that the CPU lacks. A tape of those cannot be
replayed in float64, so the reference would be eager's own rounding.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from difftest.core.runtime import internals


class Moved(TorchFunctionMode):
    """Hands each torch function CPU copies of its tensors, and moves what it returns to the CPU."""

    def __init__(self) -> None:
        super().__init__()
        # By the original's id, so that a write to a copy is seen by later calls. Holding the original keeps its id.
        self._copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._moved(func(*self._moved(args), **self._moved(kwargs or {})))

    def _moved(self, tree: Any) -> Any:
        # Mapping rebuilds every container, and would turn a `torch.Size` into a plain tuple.
        return internals.tree_map(self._copy, tree) if any(map(_elsewhere, internals.tree_leaves(tree))) else tree

    def _copy(self, leaf: Any) -> Any:
        if not _elsewhere(leaf):
            return leaf
        if id(leaf) not in self._copies:
            self._copies[id(leaf)] = leaf, leaf.cpu()
        return self._copies[id(leaf)][1]


def _elsewhere(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor) and not leaf.is_cpu and not leaf.is_meta


@contextlib.contextmanager
def unfused() -> Iterator[None]:
    """For a function that must stay on the accelerator: torch picks plain operators where it has the choice."""
    usual, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cudnn.enabled = usual
