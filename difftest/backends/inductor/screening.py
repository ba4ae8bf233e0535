"""Screening for `compiled`: eager, with Inductor's decompositions and lowerings in place of its own kernels."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor.decomposition import select_decomp_table

from difftest.backends.errors import DidNotRun
from difftest.backends.inductor import loops
from difftest.core.runtime import internals

_log = logging.getLogger(__name__)
_MOST_KEPT = 64


class Inductor(internals.DispatchMode):
    """Runs calls as Inductor would. A call that it cannot follow runs in eager, so it raises no error of its own."""

    def __init__(self) -> None:
        super().__init__()
        self._decompositions = select_decomp_table()
        self._lowered: dict[str, Callable[[Sequence[torch.Tensor]], Any] | None] = {}
        self._depth = 0
        self._used = False

    def run(self, work: Callable[[], Any]) -> Any:
        self._used = False
        with self:
            result = work()
        if not self._used:
            raise DidNotRun("Inductor hands these calls to ATen")
        return result

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        writes = any(item.written for item in internals.parameters(op))
        if not (writes or op.is_view or torch.Tag.nondeterministic_seeded in op.tags):
            for way in (self._decomposed, self._in_loops):
                try:
                    if (result := way(op, args, kwargs)) is not NotImplemented:
                        self._used |= way == self._in_loops or op in self._decompositions
                        return result
                except Exception:
                    _log.debug("screening cannot follow %s", op, exc_info=True)
        return op(*args, **kwargs)

    def _decomposed(self, op: Any, args: Any, kwargs: Any) -> Any:
        self._depth += 1
        try:
            with self:
                formula = self._decompositions.get(op)
                return formula(*args, **kwargs) if formula else internals.run_parts(op, args, kwargs)
        finally:
            self._depth -= 1

    def _in_loops(self, op: Any, args: Any, kwargs: Any) -> Any:
        # A decomposition makes dozens of elementwise calls, each of which is also tested by itself.
        plain = op.namespace == "prims" or torch.Tag.pointwise in op.tags
        if not loops.is_lowered(op) or (self._depth and plain):
            return NotImplemented
        leaves = internals.tree_leaves((args, kwargs))
        given = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        # Inductor hands complex tensors to ATen, and gives a factory its dtype, before it asks for a lowering.
        if not given or any(tensor.is_complex() for tensor in given):
            return NotImplemented
        key = repr([op, *((x.dtype, x.shape, x.stride()) if isinstance(x, torch.Tensor) else x for x in leaves)])
        if key not in self._lowered:
            if len(self._lowered) >= _MOST_KEPT:
                self._lowered.clear()
            self._lowered[key] = None  # in case it cannot be
            self._lowered[key] = loops.lower(op, args, kwargs)
        run = self._lowered[key]
        return run(given) if run else NotImplemented
