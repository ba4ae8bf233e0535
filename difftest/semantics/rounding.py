"""Replays that round differently, as honest implementations do. Their spread is the error budget."""

import contextlib
import functools
import random
from dataclasses import dataclass
from typing import Any

import torch

from difftest.core import dtypes
from difftest.semantics import cancellation, families, formulas
from difftest.semantics.families import Family
from difftest.semantics.replay import Adjust, Replay, rounded
from difftest.semantics.tape import Entry, Tape, View

# Each operand and result moves by up to this many roundings.
ROUNDINGS = 2.0
# A library's exp, erf or tanh is good to about four ulps of the dtype in which it computes.
LIBRARY_ROUNDINGS = 8.0
# A sum of n terms is the exact sum of terms that moved by at most n roundings of the accumulator. Even a
# loop over equal terms, whose errors all lean one way, stays under half of that.
PER_TERM = 0.5
# The reference is no more exact than a float64 backend, and a change of one rounding would be rounded away.
_FLOAT64_UNIT = 4 * dtypes.unit(torch.float64)
_NOISE = 1 << 17


@dataclass(frozen=True, slots=True)
class Style:
    """How one replay departs from the reference."""

    # "random": each number moves its own way. "scaled": all away from zero. "shifted": all upwards.
    # "narrow": operands and results are rounded to their dtypes, and tiny operands of sums are lost.
    # "formula": the steps of PyTorch's own decomposition of each operator move, and may overflow.
    # "stepwise": those steps are really rounded, where random moves might have cancelled.
    pattern: str
    sign: int = 1
    seed: int = 0


@functools.cache
def _noise(sign: int) -> torch.Tensor:
    """Never near zero, so that no sample is wasted. Drawn once, since drawing costs more than the rest."""
    flat = torch.rand(_NOISE, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) - 0.5
    return (flat + 0.5 * flat.sign()) * sign


class Rounding(Replay):
    """`least` is a rounding unit that the user has allowed, if coarser than a dtype's own."""

    def __init__(self, tape: Tape, style: Style, narrow: set[str], least: float = 0.0) -> None:
        super().__init__(tape)
        self.narrow = set(narrow)
        self._style, self._least = style, least
        self.compares_in_float32 = style.pattern == "scaled"
        self.stepwise = style.pattern == "stepwise"
        self._computes = any(entry.family in (Family.POINTWISE, Family.SUMMING) for entry in tape.entries)
        self._rng = random.Random(style.seed)
        self._chained = len(tape.entries) > 1
        # A later call may test for zero or equality, which numbers that move at random would never meet.
        self._coincides = self._chained and self._computes and style.seed % 2 == 1

    def unit(self, dtype: torch.dtype) -> float:
        return max(dtypes.unit(dtype), _FLOAT64_UNIT, self._least)

    def share(self, dtype: torch.dtype, stem: str) -> float:
        """How far the result of one pointwise step may move."""
        library = 0.0 if stem in families.BASIC else LIBRARY_ROUNDINGS * dtypes.unit(dtypes.accumulator(dtype))
        return max(ROUNDINGS * self.unit(dtype), library)

    def noise(self, like: torch.Tensor) -> torch.Tensor:
        """Real numbers from -1 to 1, to be scaled by each element's magnitude."""
        if self._style.pattern == "shifted":
            return like.real.sign() * self._style.sign
        if self._style.pattern == "scaled":
            return torch.full((), float(self._style.sign))
        pool, count = _noise(self._style.sign), like.numel()
        if count > _NOISE // 2:
            pool = pool.repeat(count // _NOISE + 2)
        start = self._rng.randrange(_NOISE // 2)
        return pool[start : start + count].view(like.shape)

    def move(self, tensor: torch.Tensor, share: float, floor: float = 0.0) -> torch.Tensor:
        if tensor.is_complex():
            return torch.complex(self.move(tensor.real, share, floor), self.move(tensor.imag, share, floor))
        noise = self.noise(tensor)
        moved = tensor * (noise * share).add_(1)
        return moved.addcmul_(noise, tensor.sign(), value=floor) if floor else moved

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        plain = self.call(entry)
        dtype = next((view.dtype for view in (*entry.produces, *entry.reads) if dtypes.inexact(view.dtype)), None)
        if dtype is None and cancellation.resamples(entry.stem):
            # Bytes are resampled in fixed point, and rounded after each axis.
            return [(plain[0].int() + 2 * self._style.sign).clamp(0, 255).to(plain[0].dtype)]
        if dtype is None or entry.family is Family.BITS:
            return plain
        if self._style.pattern == "narrow":
            return self._narrow(entry, plain, dtype)
        if entry.family is Family.EXACT:
            return self._exact(entry, plain)
        drift = self._drift(entry, dtype)
        if self._style.pattern in ("formula", "stepwise"):
            moved = formulas.shaken(self, entry, plain, dtype, drift)
        else:
            moved = self._attempt(entry, plain, self._operands(entry, dtype, drift))
            moved = [_finite_change(m, p) if dtypes.inexact(p.dtype) else m for m, p in zip(moved, plain, strict=True)]
        for index, reach in enumerate(cancellation.reach(self, entry, plain)):
            moved[index] = moved[index] + ROUNDINGS * self.noise(moved[index]) * reach.nan_to_num(0.0, 0.0)
        moved = [self._result(entry, value, view, drift) for value, view in zip(moved, entry.produces, strict=True)]
        return list(map(_zero_if_near, moved, plain)) if self._coincides else moved

    def _drift(self, entry: Entry, dtype: torch.dtype) -> float:
        if entry.family is not Family.SUMMING or entry.stem in families.PRODUCTS:
            return 0.0
        return PER_TERM * entry.terms * dtypes.unit(dtypes.accumulator(dtype))

    def _operands(self, entry: Entry, dtype: torch.dtype, drift: float) -> Adjust:
        # Arithmetic on float8 is always done in something wider.
        coarsest = max(dtypes.unit(torch.bfloat16), self._least)

        def adjust(value: Any, view: View | None) -> Any:
            if view is None:
                # A whole number is held exactly, and a power or a count must stay whole.
                if isinstance(value, int) or value.is_integer() or entry.family is Family.SUMMING:
                    return value
                return value * (1 + ROUNDINGS * self.unit(dtype) * self._rng.choice((-1, 1)) * self._style.sign)
            if not dtypes.inexact(view.dtype):
                cast = entry.named.get("dtype") is dtype and view is entry.reads[0] and view.dtype is not torch.bool
                return self.move(value.double(), ROUNDINGS * self.unit(dtype) + drift) if cast else value
            share = ROUNDINGS * min(max(self.unit(view.dtype), self.unit(dtype)), coarsest)
            if view is entry.named.get("grid"):  # a coordinate is shifted by 1 before it is scaled
                return value + share * self.noise(value) * (1 + value.abs())
            return self.move(value, share + drift)

        return adjust

    def _result(self, entry: Entry, value: torch.Tensor, view: View, drift: float) -> torch.Tensor:
        if not dtypes.inexact(view.dtype):
            return value
        if self._chained and not families.keeps_subnormals(entry.stem) and self._rng.random() < 0.5:
            # One call may flush a subnormal result to zero while the next keeps its own.
            value = value.masked_fill(value.abs() < dtypes.limits(dtypes.accumulator(view.dtype)).tiny, 0)
        share = self.share(view.dtype, entry.stem) + drift
        return self._either_zero(self.move(value, share, dtypes.smallest(view.dtype)))

    def _either_zero(self, value: torch.Tensor) -> torch.Tensor:
        if not self._chained or not value.is_floating_point() or value.all():
            return value
        return torch.where(value == 0, torch.copysign(value, self.noise(value)), value)

    def _exact(self, entry: Entry, plain: list[torch.Tensor]) -> list[torch.Tensor]:
        computed = (view for view in entry.reads if view.storage not in self.tape.initial)
        if self._coincides and entry.stem in ("eq", "ne") and any(dtypes.inexact(view.dtype) for view in computed):
            return [self._nearly_equal(entry) ^ (entry.stem == "ne")]
        if entry.stem not in families.CASTS:
            return [self._either_zero(value) for value in plain]
        target, source = entry.produces[0].dtype, entry.reads[-1]
        if (
            self._computes
            and source.dtype in (torch.float16, torch.bfloat16)
            and target in (torch.float32, torch.float64)
        ):
            # A reference that upcasts first does not bind a kernel to do so.
            return [self.move(plain[0], ROUNDINGS * self.unit(source.dtype))]
        if not target.is_floating_point or target.itemsize >= 4 or source.dtype.is_complex:
            return plain
        if self._chained and target.itemsize == 2 and self._style.sign > 0 and self._style.seed % 2 == 0:
            # A compiler may keep an intermediate in float32 where the program casts it to 16 bits.
            return [self.read(source).double().expand(plain[0].shape).contiguous()]
        if source.dtype not in (torch.float64, torch.int32, torch.int64):
            return plain
        # Rounding by way of float32 is as usual as rounding at once, and differs just beside a tie.
        share = 2 * dtypes.unit(torch.float32)
        return self._attempt(entry, plain, lambda v, view: self.move(v.double(), share) if view is source else v)

    def _nearly_equal(self, entry: Entry) -> torch.Tensor:
        a, b = (self.read(one) if isinstance(one, View) else torch.tensor(one) for one in entry.args[:2])
        share = max(self.share(view.dtype, entry.stem) for view in entry.reads if dtypes.inexact(view.dtype))
        return (a == b) | (((a - b).abs() <= ROUNDINGS * share * a.abs()) & a.isfinite())

    def _narrow(self, entry: Entry, plain: list[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
        summing = entry.family is Family.SUMMING
        promotes = entry.family is Family.POINTWISE or entry.stem in ("maximum", "minimum", "clamp")
        if entry.stem.startswith("logical_"):  # both sides become the dtype of the one that has dimensions
            ranked = (view.dtype for view in entry.reads if dtypes.inexact(view.dtype) and view.shape)
            promotes, dtype = True, next(ranked, dtype)
        factors = [entry.named.get("alpha"), entry.named.get("beta")]
        tiny = dtypes.limits(dtypes.accumulator(dtype)).tiny
        lost = tiny**0.5 if summing and entry.stem not in families.PLAIN_SUMS and self._style.sign < 0 else 0.0

        def adjust(value: Any, view: View | None) -> Any:
            if view is None:
                kept = type(value) is int or (summing and value not in factors)
                return value if kept else rounded(torch.tensor(value), dtype).item()
            if not dtypes.inexact(view.dtype):
                cast = promotes or (entry.named.get("dtype") and view is entry.reads[0])
                return rounded(value, dtype) if cast and view.dtype is not torch.bool else value
            if lost:
                return value.masked_fill(value.abs() < lost, 0)
            return rounded(value, dtype) if promotes or "dtype" in entry.named else value

        results = zip(self._attempt(entry, plain, adjust), entry.produces, strict=True)
        return [rounded(value, view.dtype) if dtypes.inexact(view.dtype) else value for value, view in results]

    def _attempt(self, entry: Entry, plain: list[torch.Tensor], adjust: Adjust) -> list[torch.Tensor]:
        """The results on adjusted operands, unless the operator refuses them (a probability just over 1)."""
        with contextlib.suppress(RuntimeError, ValueError):
            moved = self.call(entry, adjust)
            if all(m.shape == p.shape for m, p in zip(moved, plain, strict=True)):
                return [m.to(p.dtype) for m, p in zip(moved, plain, strict=True)]
        return list(plain)


def _finite_change(moved: torch.Tensor, plain: torch.Tensor) -> torch.Tensor:
    """The operands are exact in truth, so moving one over a pole or out of the domain excuses nothing."""
    found = plain + (moved - plain).nan_to_num_(0.0, 0.0, 0.0)
    return found.masked_fill_(cancellation.passed_zero(plain, moved), torch.nan)


def _zero_if_near(moved: torch.Tensor, plain: torch.Tensor) -> torch.Tensor:
    return torch.where(plain.abs() < (moved - plain).abs(), 0, moved) if plain.is_floating_point() else moved
