"""Replays that round differently, as honest implementations do. Their spread is the error budget."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.runtime.internals import OpOverload
from difftest.semantics.properties import Factors, Family
from difftest.semantics.reference.replay import Adjust, Replay, rounded, unless
from difftest.semantics.reference.tape import Entry, Tape, View
from difftest.semantics.rounding import atomics, cancellation, formulas, matrices
from difftest.semantics.rounding.perturbation import ROUNDINGS, Perturbation, Style

# A sum of n terms is the exact sum of terms that moved by at most n roundings of the accumulator. Even a
# loop over equal terms, whose errors all lean one way, stays under half of that.
PER_TERM = 0.5
# Where eager keeps a norm whose squares are subnormal, a kernel may lose this share of it, and no more.
UNDERFLOW = 0.02


class Rounding(Replay):
    """A replay that rounds in one `Style`. `bounds.Reference` runs several, and keeps the spread of their results."""

    def __init__(self, tape: Tape, style: Style, narrow: Iterable[str], least: float = 0.0) -> None:
        super().__init__(tape, narrow)
        self._style, self._perturb = style, Perturbation(style, least)
        self.compares_in_float32 = style.pattern == "scaled"
        self._computes = any(entry.family in (Family.POINTWISE, Family.SUMMING) for entry in tape.entries)
        self._chained = len(tape.entries) > 1
        # A later call may test for zero or equality, which numbers that move at random would never meet.
        self._coincides = self._chained and self._computes and style.seed % 2 == 1

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        if entry.properties.nearest and self._style.pattern == "scaled":
            entry = self._with_rounded_scales(entry)
        plain = self.call(entry)
        moved = self._moved(entry, plain)
        if entry.properties.root and self._style.pattern in ("narrow", "formula", "stepwise"):
            moved[0] = self._without_underflow(entry, moved[0], plain[0])
        return moved

    def roundings_of_sum(self, entry: Entry) -> float:
        """By how many roundings of the accumulator each term of a sum moves."""
        return PER_TERM * entry.terms

    def _with_rounded_scales(self, entry: Entry) -> Entry:
        """A coordinate that should be whole may fall just short, unless its scale is a power of two."""
        sizes = entry.named["output_size"]
        before = (entry.named["input_size"] if entry.properties.backward else entry.reads[0].shape)[-len(sizes) :]
        given = [value for name, value in entry.named.items() if name.startswith("scales")]
        nudge = 1 + 2 * ROUNDINGS * dtypes.unit(torch.float32) * self._style.sign
        scales = [scale or new / old for scale, old, new in zip(given, before, sizes, strict=True)]
        scales = [scale if math.frexp(scale)[0] == 0.5 else scale * nudge for scale in scales]
        return entry._replace(args=[*entry.args[: 3 if entry.properties.backward else 2], *scales])

    def _without_underflow(self, entry: Entry, moved: torch.Tensor, plain: torch.Tensor) -> torch.Tensor:
        limits = dtypes.limits(dtypes.accumulator(entry.produces[0].dtype))
        small = (plain > 0) & (plain < limits.tiny**0.5 / limits.eps)
        if not small.any():
            return moved
        kept = small & self.eager_keeps(entry, plain)
        return torch.where(kept, moved.clamp(plain * (1 - UNDERFLOW), plain * (1 + UNDERFLOW)), moved)

    def _moved(self, entry: Entry, plain: list[torch.Tensor]) -> list[torch.Tensor]:
        dtype = next((view.dtype for view in (*entry.produces, *entry.reads) if dtypes.inexact(view.dtype)), None)
        if dtype is None and entry.properties.interpolates:
            # Bytes are resampled in fixed point, and rounded after each axis.
            return [(plain[0].int() + 2 * self._style.sign).clamp(0, 255).to(plain[0].dtype)]
        if dtype is None or entry.family is Family.BITS:
            return plain
        if self._style.pattern == "narrow":
            return self._narrow(entry, plain, dtype)
        if entry.family is Family.EXACT:
            return self._exact(entry, plain)
        sums = entry.family is Family.SUMMING and not entry.properties.product
        drift = self.roundings_of_sum(entry) * dtypes.unit(dtypes.accumulator(dtype)) if sums else 0.0
        if entry.properties.structure:
            moved = matrices.perturbed(self, self._perturb, entry, plain)
        elif self._style.pattern in ("formula", "stepwise"):
            moved = formulas.perturbed(self, self._perturb, entry, plain, dtype, drift)
        else:
            moved = self._attempt(entry, plain, self._operands(entry, dtype, drift))
            moved = [_finite_change(m, p) if dtypes.inexact(p.dtype) else m for m, p in zip(moved, plain, strict=True)]
        for index, reach in enumerate(cancellation.movement(self, entry, plain)):
            moved[index] = moved[index] + ROUNDINGS * self._perturb.noise(moved[index]) * reach.nan_to_num(0.0, 0.0)
        if (worst := atomics.movement(self, entry)) is not None:
            moved[0] = moved[0] + PER_TERM * self._perturb.noise(moved[0]) * worst
        moved = [self._result(entry, value, view, drift) for value, view in zip(moved, entry.produces, strict=True)]
        for index in _without_free_signs(entry) if self._coincides else ():
            moved[index] = _zero_if_near(moved[index], plain[index])
        return moved

    def _operands(self, entry: Entry, dtype: torch.dtype, drift: float) -> Adjust:
        # Arithmetic on float8 is always done in something wider.
        perturb, coarsest = self._perturb, max(dtypes.unit(torch.bfloat16), self._perturb.least)

        def adjust(value: Any, view: View | None) -> Any:
            if view is None:
                # A whole number is held exactly, and a power or a count must stay whole.
                if isinstance(value, int) or value.is_integer() or entry.family is Family.SUMMING:
                    return value
                return value * (1 + ROUNDINGS * perturb.unit(dtype) * perturb.rng.choice((-1, 1)) * self._style.sign)
            if not dtypes.inexact(view.dtype):
                cast = entry.named.get("dtype") is dtype and view is entry.reads[0] and view.dtype is not torch.bool
                return perturb.move(value.double(), ROUNDINGS * perturb.unit(dtype) + drift) if cast else value
            share = ROUNDINGS * min(max(perturb.unit(view.dtype), perturb.unit(dtype)), coarsest)
            if view is entry.named.get("grid"):  # a coordinate is shifted by 1 before it is scaled
                return value + share * perturb.noise(value) * (1 + value.abs())
            return perturb.move(value, share + drift)

        return adjust

    def _result(self, entry: Entry, value: torch.Tensor, view: View, drift: float) -> torch.Tensor:
        if not dtypes.inexact(view.dtype):
            return value
        if self._chained and not entry.properties.keeps_subnormals and self._perturb.rng.random() < 0.5:
            # One call may flush a subnormal result to zero while the next keeps its own.
            value = value.masked_fill(value.abs() < dtypes.limits(dtypes.accumulator(view.dtype)).tiny, 0)
        share = self._perturb.share(view.dtype, entry.properties.correctly_rounded) + drift
        return self._either_zero(self._perturb.move(value, share, dtypes.smallest(view.dtype)))

    def _either_zero(self, value: torch.Tensor) -> torch.Tensor:
        if not self._chained or not value.is_floating_point() or value.all():
            return value
        return torch.where(value == 0, torch.copysign(value, self._perturb.noise(value)), value)

    def _exact(self, entry: Entry, plain: list[torch.Tensor]) -> list[torch.Tensor]:
        computed = (view for view in entry.reads if view.storage not in self.tape.initial)
        when_equal = entry.properties.when_equal
        if self._coincides and when_equal is not None and any(dtypes.inexact(view.dtype) for view in computed):
            return [self._nearly_equal(entry) == when_equal]
        if not entry.properties.casts:
            return [self._either_zero(value) for value in plain]
        target, source = entry.produces[0].dtype, entry.reads[-1]
        upcasts = source.dtype in (torch.float16, torch.bfloat16) and target in (torch.float32, torch.float64)
        if self._computes and upcasts:
            # A reference that upcasts first does not bind a kernel to do so.
            return [self._perturb.move(plain[0], ROUNDINGS * self._perturb.unit(source.dtype))]
        if not target.is_floating_point or target.itemsize >= 4 or source.dtype.is_complex:
            return plain
        if self._chained and target.itemsize == 2 and self._style.sign > 0 and self._style.seed % 2 == 0:
            # A compiler may keep an intermediate in float32 where the program casts it to 16 bits.
            return [self.read(source).double().expand(plain[0].shape).contiguous()]
        if source.dtype not in (torch.float64, torch.int32, torch.int64):
            return plain
        # Rounding by way of float32 is as usual as rounding at once, and differs just beside a tie.
        share, move = 2 * dtypes.unit(torch.float32), self._perturb.move
        return self._attempt(entry, plain, lambda v, view: move(v.double(), share) if view is source else v)

    def _nearly_equal(self, entry: Entry) -> torch.Tensor:
        a, b = (self.read(side) if isinstance(side, View) else torch.tensor(side) for side in entry.args[:2])
        share = max(self._perturb.share(view.dtype) for view in entry.reads if dtypes.inexact(view.dtype))
        return (a == b) | (((a - b).abs() <= ROUNDINGS * share * a.abs()) & a.isfinite())

    def _narrow(self, entry: Entry, plain: list[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
        summing = entry.family is Family.SUMMING
        promotes = entry.family is Family.POINTWISE or entry.properties.promotes
        if entry.properties.logical:  # both sides take the dtype of the side that has dimensions
            ranked = (view.dtype for view in entry.reads if dtypes.inexact(view.dtype) and view.shape)
            promotes, dtype = True, next(ranked, dtype)
        factors = [entry.named.get("alpha"), entry.named.get("beta")]
        may_flush = summing and not entry.properties.plain_sum
        flushes = may_flush and self._style.sign < 0
        tiny = dtypes.limits(dtypes.accumulator(dtype)).tiny
        lost = tiny**0.5 if _hangs_on_squares(entry, tiny) else tiny

        def adjust(value: Any, view: View | None) -> Any:
            if view is None:
                kept = type(value) is int or (summing and value not in factors)
                return value if kept else rounded(torch.tensor(value), dtype).item()
            if not dtypes.inexact(view.dtype):
                cast = promotes or (entry.named.get("dtype") and view is entry.reads[0])
                return rounded(value, dtype) if cast and view.dtype is not torch.bool else value
            if flushes:
                return value.masked_fill(value.abs() < lost, 0)
            return rounded(value, dtype) if promotes or "dtype" in entry.named else value

        moved = self._attempt(entry, plain, adjust)
        if flushes and moved[0].is_floating_point():  # each term may be flushed too
            moved[0] = torch.nn.functional.softshrink(moved[0], tiny * entry.terms)
        elif may_flush and entry.properties.multilinear and moved[0].is_floating_point():
            moved[0] = moved[0] + moved[0].sign() * (tiny * entry.terms)  # those that would have cancelled the rest
        results = zip(moved, entry.produces, strict=True)
        return [rounded(value, view.dtype) if dtypes.inexact(view.dtype) else value for value, view in results]

    def _attempt(self, entry: Entry, plain: list[torch.Tensor], adjust: Adjust) -> list[torch.Tensor]:
        """The results on adjusted operands, unless the operator refuses them (a probability just over 1)."""
        with unless("the operator refuses its perturbed operands", (RuntimeError, ValueError)):
            moved = self.call(entry, adjust)
            if all(m.shape == p.shape for m, p in zip(moved, plain, strict=True)):
                return [m.to(p.dtype) for m, p in zip(moved, plain, strict=True)]
        return list(plain)


def _hangs_on_squares(entry: Entry, tiny: float) -> bool:
    """Whether a product of tiny operands may underflow, although the result is not tiny."""
    properties = entry.properties
    if properties.multilinear or (entry.named.get("eps") or 0) > tiny**0.5:
        return False
    return properties.root or properties.moments or properties.backward or not isinstance(entry.op, OpOverload)


def _finite_change(moved: torch.Tensor, plain: torch.Tensor) -> torch.Tensor:
    """The real operands are exact, so a perturbation that moves them over a pole excuses nothing."""
    found = plain + (moved - plain).nan_to_num_(0.0, 0.0, 0.0)
    return found.masked_fill_(cancellation.passed_zero(plain, moved), torch.nan)


def _without_free_signs(entry: Entry) -> list[int]:
    """The results that are unique. A factor whose sign was chosen otherwise has not passed through zero."""
    places = range(len(entry.produces))
    if entry.properties.factors in (Factors.SVD, Factors.EIGH):
        return [place for place in places if len(entry.produces[place].shape) < len(entry.reads[0].shape)]
    return [] if entry.properties.factors else list(places)


def _zero_if_near(moved: torch.Tensor, plain: torch.Tensor) -> torch.Tensor:
    return torch.where(plain.abs() < (moved - plain).abs(), 0, moved) if plain.is_floating_point() else moved
