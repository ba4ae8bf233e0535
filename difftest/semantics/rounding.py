"""Replays that round differently, as honest implementations do. Their spread is the error budget."""

import contextlib
import warnings
from dataclasses import dataclass
from typing import Any

import torch

from difftest.core import dtypes, internals, literals
from difftest.core.internals import OpOverload
from difftest.semantics import families
from difftest.semantics.families import Family
from difftest.semantics.replay import Adjust, Replay, rounded
from difftest.semantics.tape import Entry, Tape, View

# Each operand and result moves by up to this many roundings.
ROUNDINGS = 2.0
# A sum of n terms is the exact sum of terms that moved by at most n roundings of the accumulator. Even a
# loop over equal terms, whose errors all lean one way, stays under half of that.
PER_TERM = 0.5
# The reference is no more exact than a float64 backend, and a change of one rounding would be rounded away.
_FLOAT64_UNIT = 4 * dtypes.unit(torch.float64)


@dataclass(frozen=True, slots=True)
class Style:
    """How one replay departs from the reference."""

    # "random": each number moves its own way. "scaled": all away from zero. "shifted": all upwards.
    # "narrow": operands and results are rounded to their dtypes, and tiny operands of sums are lost.
    # "formula": the steps of PyTorch's own decomposition of each operator move, and may overflow.
    pattern: str
    sign: int = 1
    seed: int = 0


def unit(dtype: torch.dtype, least: float) -> float:
    return max(dtypes.unit(dtype), _FLOAT64_UNIT, least)


class Rounding(Replay):
    """`least` is a rounding unit that the user has allowed, if coarser than a dtype's own."""

    def __init__(self, tape: Tape, style: Style, narrow: set[str], least: float = 0.0) -> None:
        super().__init__(tape)
        self.narrow = set(narrow)
        self._style, self._least = style, least
        self._generator = torch.Generator().manual_seed(style.seed)
        self._chained = len(tape.entries) > 1

    def noise(self, like: torch.Tensor) -> torch.Tensor:
        """From -1 to 1, to be scaled by an element's magnitude."""
        if self._style.pattern == "shifted":
            return like.sgn().conj().resolve_conj().real * self._style.sign
        if self._style.pattern == "scaled":
            return torch.full((), float(self._style.sign))
        return torch.empty_like(like).uniform_(-1, 1, generator=self._generator) * self._style.sign

    def move(self, tensor: torch.Tensor, share: float, floor: float = 0.0) -> torch.Tensor:
        noise = self.noise(tensor)
        moved = tensor * (1 + share * noise)
        if floor:
            moved = moved + floor * noise * (tensor != 0)
        return torch.where(moved.isfinite(), moved, tensor)

    def start(self, data: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if self.tape.backward_from is None or self._style.pattern != "random" or not dtypes.inexact(dtype):
            return data
        # At a kink (relu at 0, a tie in max) the derivative from either side is right.
        return self.move(data, unit(dtype, 0.0)) + 1e-200 * self.noise(data) if self._style.seed % 2 else data

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        plain = self.call(entry)
        inexact = [view.dtype for view in (*entry.produces, *entry.reads) if dtypes.inexact(view.dtype)]
        if not inexact or entry.family is Family.BITS:
            return plain
        if self._style.pattern == "narrow":
            return self._narrow(entry, plain, inexact[0])
        if entry.family is Family.EXACT:
            return self._exact(entry, plain)
        drift = self._drift(entry, inexact[0])
        if self._style.pattern == "formula":
            moved = self._formula(entry, plain, inexact[0])
        else:
            moved = self._attempt(entry, plain, self._operands(entry, inexact[0], drift))
            # The operands are exact in truth: moving one over a pole or out of the domain excuses nothing.
            moved = [
                torch.where(m.isfinite() & p.isfinite(), m, p) for m, p in zip(moved, plain, strict=True)
            ]
        return [self._result(value, view, drift) for value, view in zip(moved, entry.produces, strict=True)]

    def _drift(self, entry: Entry, dtype: torch.dtype) -> float:
        if entry.family is not Family.SUMMING or entry.stem in families.PRODUCTS:
            return 0.0
        shapes = [view.shape for view in entry.reads], [view.shape for view in entry.produces]
        return (
            PER_TERM
            * families.terms(entry.stem, entry.named, *shapes)
            * dtypes.unit(dtypes.accumulator(dtype))
        )

    def _operands(self, entry: Entry, dtype: torch.dtype, drift: float) -> Adjust:
        def adjust(value: Any, view: View | None) -> Any:
            if view is None:
                # A whole number is held exactly, and a power or a count must stay whole.
                whole = isinstance(value, int) or value.is_integer() or entry.family is Family.SUMMING
                share = ROUNDINGS * unit(dtype, self._least)
                return value if whole else self.move(torch.tensor(value), share).item()
            if not dtypes.inexact(view.dtype):
                return value
            held = min(unit(view.dtype, self._least), unit(torch.bfloat16, 0.0))  # float8 is always upcast
            return self.move(value, ROUNDINGS * max(held, min(unit(dtype, 0.0), 2.0**-8)) + drift)

        return adjust

    def _result(self, value: torch.Tensor, view: View, drift: float) -> torch.Tensor:
        if not dtypes.inexact(view.dtype):
            return value
        share = ROUNDINGS * unit(view.dtype, self._least) + drift
        return self._either_zero(self.move(value, share, dtypes.smallest(view.dtype)))

    def _either_zero(self, value: torch.Tensor) -> torch.Tensor:
        if not self._chained or not value.is_floating_point():
            return value
        return torch.where(value == 0, torch.copysign(value, self.noise(value)), value)

    def _exact(self, entry: Entry, plain: list[torch.Tensor]) -> list[torch.Tensor]:
        target = entry.produces[0].dtype
        source = entry.reads[-1] if entry.reads else None
        skippable = (
            self._chained and entry.stem in families.CASTS and target in (torch.float16, torch.bfloat16)
        )
        if skippable and source and self._style.sign > 0 and self._style.seed % 2 == 0:
            # A compiler may keep an intermediate in float32 where the program casts it to 16 bits.
            return [self.read(source).real.to(torch.float64).expand(plain[0].shape).contiguous()]
        if entry.stem in families.CASTS and source and target.itemsize < 4 <= source.dtype.itemsize:
            # Rounding by way of float32 is as usual as rounding at once, and differs just beside a tie.
            share = dtypes.unit(torch.float32) * (
                source.dtype is not torch.float32 and target.is_floating_point
            )
            return self._attempt(
                entry, plain, lambda v, view: self.move(v.double(), share) if view is source and share else v
            )
        return plain if entry.stem in families.CASTS else [self._either_zero(value) for value in plain]

    def _narrow(self, entry: Entry, plain: list[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
        summing = entry.family is Family.SUMMING
        promotes = entry.family is Family.POINTWISE or entry.stem in ("maximum", "minimum", "clamp")
        tiny = dtypes.limits(dtypes.accumulator(dtype)).tiny
        lost = 0.0 if not summing or entry.stem in families.PLAIN_SUMS else tiny**0.5

        def adjust(value: Any, view: View | None) -> Any:
            if view is None:
                return value if summing or type(value) is int else rounded(torch.tensor(value), dtype).item()
            if not dtypes.inexact(view.dtype):
                return rounded(value, dtype) if promotes and view.dtype is not torch.bool else value
            if lost and self._style.sign < 0:
                return value.masked_fill(value.abs() < lost, 0)
            return rounded(value, dtype) if promotes or "dtype" in entry.named else value

        results = zip(self._attempt(entry, plain, adjust), entry.produces, strict=True)
        return [
            rounded(value, view.dtype) if dtypes.inexact(view.dtype) else value for value, view in results
        ]

    def _attempt(self, entry: Entry, plain: list[torch.Tensor], adjust: Adjust) -> list[torch.Tensor]:
        """The results on adjusted operands, unless the operator refuses them (a probability just over 1)."""
        with contextlib.suppress(RuntimeError, ValueError):
            moved = self.call(entry, adjust)
            if all(m.shape == p.shape for m, p in zip(moved, plain, strict=True)):
                return [m.to(p.dtype) for m, p in zip(moved, plain, strict=True)]
        return plain

    def _formula(self, entry: Entry, plain: list[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
        """Only how far rounding moves the formula counts, so that a wrong decomposition excuses nothing."""
        formula = internals.decomposition(entry.op) if isinstance(entry.op, OpOverload) else None
        if formula is None:
            return plain

        def shaken(*args: Any, **kwargs: Any) -> Any:
            operands = [
                leaf for leaf in literals.leaves([args, [*kwargs.values()]]) if isinstance(leaf, torch.Tensor)
            ]
            with _Steps(self, operands, dtype, self._least):
                return formula(*args, **kwargs)

        try:
            with warnings.catch_warnings(action="ignore"):
                pairs = zip(plain, self.call(entry, op=formula), self.call(entry, op=shaken), strict=True)
                return [
                    torch.where(c.isfinite() & p.isfinite(), p + (s - c), p) if dtypes.inexact(p.dtype) else p
                    for p, c, s in pairs
                ]
        except Exception:  # decompositions are written for tracing, and some fail on real or empty tensors
            return plain


class _Steps(internals.DispatchMode):
    """Rounds each step of a decomposition."""

    def __init__(
        self, replay: Rounding, operands: list[torch.Tensor], dtype: torch.dtype, least: float
    ) -> None:
        super().__init__()
        self._replay, self._dtype, self._least = replay, dtype, least
        self._derived = {id(tensor): tensor for tensor in operands}

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        derived = any(id(leaf) in self._derived for leaf in literals.leaves(args))
        computes = torch.Tag.pointwise in op.tags or op.namespace == "prims"
        if isinstance(result, torch.Tensor) and dtypes.inexact(result.dtype) and computes and not op.is_view:
            moves = families.stem(op) in ("convert_element_type", "abs", "iota", "rev", "copy_to")
            if not (moves or families.is_exact(op) or internals.parameters(op)[0].written):
                result = self._round(result, derived)
        if derived:
            self._derived.update({id(leaf): leaf for leaf in literals.leaves(result)})
        return result

    def _round(self, value: torch.Tensor, derived: bool) -> torch.Tensor:
        accumulator = dtypes.accumulator(self._dtype)
        held = rounded(value, accumulator)
        if derived:
            moved = self._replay.move(
                value, ROUNDINGS * unit(self._dtype, self._least), dtypes.smallest(self._dtype)
            )
            return torch.where(held.isinf() | (held == 0), held, moved)
        # Arithmetic on coordinates is never done in 16 bits, and is exact where its result can be held.
        return torch.where(held == value, value, self._replay.move(value, ROUNDINGS * unit(accumulator, 0.0)))
