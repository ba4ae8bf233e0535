"""How far rounding inside an operator can move it, judged by PyTorch's own formula for it.

`gelu(-5)` is well conditioned, yet `1 + erf(x)` loses most of its digits, and that formula is honest. Only the
formula's change under rounding counts, never its value, so that a wrong decomposition excuses nothing.
"""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from difftest.core import dtypes
from difftest.core.runtime import internals, tensors
from difftest.core.runtime.internals import OpOverload
from difftest.core.text import literals
from difftest.semantics import declarations, operators
from difftest.semantics.properties import Family
from difftest.semantics.reference.replay import Replay, rounded, unless
from difftest.semantics.reference.tape import Entry
from difftest.semantics.rounding import cancellation
from difftest.semantics.rounding.perturbation import Perturbation

# Decompositions are written for a compiler that fuses them, so some square a length, as cumsum's does. A formula is
# given up at a step that has more elements than the first number, and than the second times the largest operand.
_ALWAYS_ROOM, _GROWTH = 1 << 22, 32


@functools.cache
def _formula(op: object) -> Callable[..., Any] | None:
    properties = declarations.of(op)
    if not isinstance(op, OpOverload) or properties.interpolates:
        return None
    written = [item for item in internals.parameters(op) if item.written]
    if not written or properties.running_statistics:
        return internals.decomposition(op)
    functional = None
    with unless("the operator has no functional form", (AttributeError, LookupError)):
        functional = internals.decomposition(operators.resolve(operators.functional(str(op))))  # type: ignore[arg-type]

    def writing(*args: Any, **kwargs: Any) -> Any:
        assert functional is not None
        targets = [kwargs.pop(item.name) if item.keyword_only else args[0] for item in written]
        results = literals.leaves(functional(*args, **kwargs))
        return [target.copy_(result) for target, result in zip(targets, results, strict=True)]

    return functional and writing


def perturbed(
    replay: Replay, perturb: Perturbation, entry: Entry, plain: list[torch.Tensor], dtype: torch.dtype, drift: float
) -> list[torch.Tensor]:
    """The entry's `plain` results, moved as far as rounding each step of its formula moves that formula."""
    formula = _formula(entry.op)
    if formula is None:
        return list(plain)

    def with_rounding(*args: Any, **kwargs: Any) -> Any:
        operands = tensors.among([args, [*kwargs.values()]])
        room = max(_ALWAYS_ROOM, _GROWTH * max(tensor.numel() for tensor in (*operands, *plain)))
        with _Steps(perturb, operands, dtype, drift, room):
            return formula(*args, **kwargs)

    # Decompositions are written for tracing, and some fail on real or empty tensors.
    with unless("the decomposition fails", (Exception,)), warnings.catch_warnings(action="ignore"):
        moved = replay.call(entry, op=with_rounding)  # first, since only this call is kept within memory
        rows = [*zip(plain, replay.call(entry, op=formula), moved, strict=True)]
        if perturb.style.pattern == "stepwise":  # a step that is rounded onto a pole excuses no infinity
            rows = [(value, clean, moved.where(moved.isfinite(), clean)) for value, clean, moved in rows]
        return [_moved_as(*row) if dtypes.inexact(row[0].dtype) else row[0] for row in rows]
    return list(plain)


def _moved_as(value: torch.Tensor, clean: torch.Tensor, moved: torch.Tensor) -> torch.Tensor:
    moved = moved.masked_fill(cancellation.passed_zero(clean, moved), torch.nan)
    # A step that overflows may meet an infinity of the other sign.
    overflowed = moved.isnan() & (clean == value)
    found = torch.where((clean.isfinite() & value.isfinite()) | overflowed, value + (moved - clean), value)
    # A result that the formula loses whole is zero exactly, which a later comparison can tell from nearly zero.
    return torch.where((moved == 0) & torch.isclose(clean, value, atol=0), moved, found)


class _Steps(internals.DispatchMode):
    """Perturbs the result of each step that a decomposition takes. No step may have more than `room` elements."""

    def __init__(
        self, perturb: Perturbation, operands: list[torch.Tensor], dtype: torch.dtype, drift: float, room: int
    ) -> None:
        super().__init__()
        self._perturb, self._dtype, self._drift, self._room = perturb, dtype, drift, room
        self._derived = {id(leaf): leaf for leaf in operands}

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = tensors.among(args)
        if _elements(op, given) > self._room:
            raise MemoryError(f"a step of {op} is far larger than the operator's operands")
        derived = any(id(leaf) in self._derived for leaf in given)
        if declarations.of(op).variance:
            # A running mean is rounded, so the variance is that of slightly other numbers than later steps see.
            args = (self._round_once(args[0]), *args[1:])
        result = op(*args, **(kwargs or {}))
        if _rounds(op):
            result = internals.tree_map(functools.partial(self._round, op, derived), result)
        if derived:
            self._derived.update({id(leaf): leaf for leaf in literals.leaves(result)})
        return result

    def _round_once(self, value: torch.Tensor) -> torch.Tensor:
        return self._perturb.move(value, self._perturb.share(dtypes.accumulator(self._dtype), correctly_rounded=True))

    def _round(self, op: OpOverload, derived: bool, value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or not dtypes.inexact(value.dtype):
            return value
        declared, accumulator = declarations.of(op), dtypes.accumulator(self._dtype)
        held = rounded(value, accumulator)
        if not derived:
            # Arithmetic on coordinates is never done in 16 bits, and is exact where its result can be held.
            return torch.where(held == value, value, self._round_once(value))
        if self._perturb.style.pattern == "stepwise":
            narrow = rounded(value, self._dtype)
            return torch.where(narrow.isfinite() & (narrow != 0), narrow, value)
        may_sum = op.namespace == "aten" or declared.plain_sum or declared.variance
        drift = self._drift if may_sum and torch.Tag.pointwise not in op.tags else 0.0
        share = self._perturb.share(self._dtype, declared.correctly_rounded) + drift
        moved = self._perturb.move(value, share, dtypes.smallest(self._dtype))
        if not declared.correctly_rounded:  # fast functions flush subnormal results
            moved = moved.masked_fill(value.abs() < dtypes.limits(accumulator).tiny, 0)
        return torch.where(held.isinf() | (held == 0), held, moved)


def _elements(op: OpOverload, given: list[torch.Tensor]) -> int:
    """How many elements a step works on. Those of the `prims` namespace get their operands broadcast already."""
    if torch.Tag.pointwise in op.tags:
        return math.prod(np.broadcast_shapes(*(tensor.shape for tensor in given)))
    return max((tensor.numel() for tensor in given), default=0)


@functools.cache
def _rounds(op: OpOverload) -> bool:
    if op.is_view or any(item.written for item in internals.parameters(op)):
        return False
    declared = declarations.of(op)
    by_family = declared.family not in (Family.EXACT, Family.UNINITIALISED)
    return by_family if declared.rounds_in_formula is None else declared.rounds_in_formula
