"""How far rounding inside an operator can move it, judged by PyTorch's own formula for it.

`gelu(-5)` is well conditioned, yet `1 + erf(x)` loses most of its digits, and that formula is honest. Only the
formula's change under rounding counts, never its value, so that a wrong decomposition excuses nothing.
"""

import functools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from difftest.core import dtypes, internals, literals
from difftest.core.internals import OpOverload
from difftest.semantics import cancellation, families, operators
from difftest.semantics.replay import rounded
from difftest.semantics.tape import Entry

if TYPE_CHECKING:
    from difftest.semantics.rounding import Rounding

_MOVES = ("convert_element_type", "abs", "iota", "rev", "copy_to", "broadcast_in_dim", "collapse", "reshape")


@functools.cache
def _formula(op: object) -> Callable[..., Any] | None:
    if not isinstance(op, OpOverload) or cancellation.resamples(families.stem(op)):
        return None
    written = [item for item in internals.parameters(op) if item.written]
    if not written or "batch_norm" in str(op):
        return internals.decomposition(op)
    try:
        functional = internals.decomposition(operators.resolve(operators.functional(str(op))))  # type: ignore[arg-type]
    except (AttributeError, LookupError):
        return None

    def writing(*args: Any, **kwargs: Any) -> Any:
        assert functional is not None
        targets = [kwargs.pop(item.name) if item.keyword_only else args[0] for item in written]
        results = literals.leaves(functional(*args, **kwargs))
        return [target.copy_(result) for target, result in zip(targets, results, strict=True)]

    return functional and writing


def shaken(
    replay: "Rounding", entry: Entry, plain: list[torch.Tensor], dtype: torch.dtype, drift: float
) -> list[torch.Tensor]:
    """`plain`, moved as far as rounding each step moved the formula."""
    formula = _formula(entry.op)
    if formula is None:
        return list(plain)

    def with_rounding(*args: Any, **kwargs: Any) -> Any:
        with _Steps(replay, list(literals.leaves([args, [*kwargs.values()]])), dtype, drift):
            return formula(*args, **kwargs)

    try:
        with warnings.catch_warnings(action="ignore"):
            rows = [*zip(plain, replay.call(entry, op=formula), replay.call(entry, op=with_rounding), strict=True)]
            if replay.stepwise:  # a step that is rounded onto a pole excuses no infinity
                rows = [(value, clean, moved.where(moved.isfinite(), clean)) for value, clean, moved in rows]
            return [_moved_as(*row) if dtypes.inexact(row[0].dtype) else row[0] for row in rows]
    except Exception:  # decompositions are written for tracing, and some fail on real or empty tensors
        return list(plain)


def _moved_as(value: torch.Tensor, clean: torch.Tensor, moved: torch.Tensor) -> torch.Tensor:
    moved = moved.masked_fill(cancellation.passed_zero(clean, moved), torch.nan)
    # A step that overflows may meet an infinity of the other sign.
    overflowed = moved.isnan() & (clean == value)
    found = torch.where((clean.isfinite() & value.isfinite()) | overflowed, value + (moved - clean), value)
    # A result that the formula loses whole is zero exactly, which a later comparison can tell from nearly zero.
    return torch.where((moved == 0) & torch.isclose(clean, value, atol=0), moved, found)


class _Steps(internals.DispatchMode):
    def __init__(self, replay: "Rounding", operands: list[Any], dtype: torch.dtype, drift: float) -> None:
        super().__init__()
        self._replay, self._dtype, self._drift = replay, dtype, drift
        self._derived = {id(leaf): leaf for leaf in operands if isinstance(leaf, torch.Tensor)}

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        derived = any(id(leaf) in self._derived for leaf in literals.leaves(args))
        if families.stem(op) in ("var", "var_mean"):
            # A running mean is rounded, so the variance is that of slightly other numbers than later steps see.
            args = (self._replay.move(args[0], self._replay.share(dtypes.accumulator(self._dtype), "add")), *args[1:])
        result = op(*args, **(kwargs or {}))
        if _rounds(op):
            result = internals.tree_map(functools.partial(self._round, op, derived), result)
        if derived:
            self._derived.update({id(leaf): leaf for leaf in literals.leaves(result)})
        return result

    def _round(self, op: OpOverload, derived: bool, value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or not dtypes.inexact(value.dtype):
            return value
        stem, accumulator = families.stem(op), dtypes.accumulator(self._dtype)
        held = rounded(value, accumulator)
        if not derived:
            # Arithmetic on coordinates is never done in 16 bits, and is exact where its result can be held.
            return torch.where(held == value, value, self._replay.move(value, self._replay.share(accumulator, "add")))
        if self._replay.stepwise:
            narrow = rounded(value, self._dtype)
            return torch.where(narrow.isfinite() & (narrow != 0), narrow, value)
        summing = torch.Tag.pointwise not in op.tags and (op.namespace == "aten" or stem in ("sum", "var"))
        share = self._replay.share(self._dtype, stem) + self._drift * summing
        moved = self._replay.move(value, share, dtypes.smallest(self._dtype))
        if stem not in families.BASIC:  # fast functions flush subnormal results
            moved = moved.masked_fill(value.abs() < dtypes.limits(accumulator).tiny, 0)
        return torch.where(held.isinf() | (held == 0), held, moved)


@functools.cache
def _rounds(op: OpOverload) -> bool:
    stem, schema = families.stem(op), internals.parameters(op)
    exact = families.is_exact(op) and not stem.startswith(("clamp", "where"))  # which may select a rounded number
    moves = op.is_view or stem in _MOVES or exact or "empty" in stem or stem == "_unsafe_view"
    return not (moves or any(item.written for item in schema))
