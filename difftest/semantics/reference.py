"""The reference: float64 results for a tape, and how far honest implementations may stray from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from difftest.core import dtypes
from difftest.semantics import families, undefined
from difftest.semantics.families import Family
from difftest.semantics.replay import Replay
from difftest.semantics.rounding import Rounding, Style
from difftest.semantics.tape import Tape, View


def _pairs(pattern: str, seeds: range) -> list[Style]:
    return [Style(pattern, sign, seed) for seed in seeds for sign in (1, -1)]


# The spread only grows from stage to stage, so an output inside an early one needs no later one. Nearly all
# checks end at stage 0 or 1; only an accusation pays for the last.
STAGES: tuple[Sequence[Style], ...] = (
    (),
    _pairs("random", range(1)),
    [
        *_pairs("scaled", range(1)),
        *_pairs("shifted", range(1)),
        *_pairs("narrow", range(1)),
        *_pairs("random", range(1, 3)),
    ],
    _pairs("formula", range(2)),
    [*_pairs("random", range(3, 13)), *_pairs("formula", range(2, 6)), Style("stepwise")],
)
LAST_STAGE = len(STAGES) - 1


def real(tensor: torch.Tensor) -> torch.Tensor:
    """Complex numbers are judged part by part, with the parts in a last dimension."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


@dataclass(frozen=True, slots=True)
class Spread:
    """The least and greatest finite result seen for each element, and which other results were seen."""

    low: torch.Tensor
    high: torch.Tensor
    nan: torch.Tensor
    plus: torch.Tensor
    minus: torch.Tensor

    @classmethod
    def of(cls, samples: Sequence[torch.Tensor]) -> "Spread":
        stack = torch.stack([real(sample) for sample in samples])
        if not stack.is_floating_point():
            never = torch.zeros((), dtype=torch.bool)
            return cls(stack.amin(0), stack.amax(0), never, never, never)
        inf = torch.inf
        low, high = stack.nan_to_num(inf, inf, inf).amin(0), stack.nan_to_num(-inf, -inf, -inf).amax(0)
        return cls(low, high, stack.isnan().any(0), (stack == inf).any(0), (stack == -inf).any(0))

    def __or__(self, other: "Spread") -> "Spread":
        low, high = torch.minimum(self.low, other.low), torch.maximum(self.high, other.high)
        return Spread(low, high, self.nan | other.nan, self.plus | other.plus, self.minus | other.minus)


class Reference:
    """For the given views of a tape, as they are at its end. Everything but `values` is worked out on demand."""

    def __init__(self, tape: Tape, views: Sequence[View]) -> None:
        self.tape, self._views = tape, list(dict.fromkeys(views))
        self._plain = Replay(tape)
        self.values = dict(zip(self._views, self._plain.run(self._views), strict=True))
        self._spreads: dict[tuple[float, int], dict[View, Spread]] = {}

    @property
    def not_widened(self) -> list[str]:
        return sorted(self._plain.narrow)

    def spoilt(self, view: View) -> bool:
        """Whether it depends on random numbers, so that `values` holds nothing of use for it."""
        return view.storage in self._plain.spoilt

    @cached_property
    def exact(self) -> bool:
        """Whether no operator on the tape computes anything, so that no error is excused."""
        return all(entry.family in (Family.EXACT, Family.BITS, Family.UNINITIALISED) for entry in self.tape.entries)

    @cached_property
    def keeps_subnormals(self) -> bool:
        return all(entry.family is Family.EXACT or families.keeps_subnormals(entry.stem) for entry in self.tape.entries)

    def spread(self, view: View, stage: int, unit: float = 0.0) -> Spread:
        """`unit` is a coarser rounding unit that the user has allowed."""
        if (unit, stage) not in self._spreads:
            # With nothing computed, the few replays of the early stages show all that there is to show.
            styles = () if self.exact and stage > 2 else STAGES[stage]
            runs = [self._sample(style, unit) for style in styles] or [self.values]
            found = {v: Spread.of([run[v] for run in runs]) for v in self._views}
            if stage:
                found = {v: spread | self.spread(v, stage - 1, unit) for v, spread in found.items()}
            self._spreads[unit, stage] = found
        return self._spreads[unit, stage][view]

    def _sample(self, style: Style, unit: float) -> dict[View, torch.Tensor]:
        replay = Rounding(self.tape, style, self._plain.narrow, unit)
        try:
            found = replay.run(self._views)
        except (RuntimeError, IndexError, ValueError):  # rounding made a computed index or divisor invalid
            return self.values
        pairs = zip(self._views, found, strict=True)
        return {view: self.values[view] if view.storage in replay.spoilt else value for view, value in pairs}

    @cached_property
    def unsteady(self) -> dict[View, torch.Tensor]:
        """The elements on which eager's own vector and scalar loops disagree, so that it gives no one answer."""
        runs = [undefined.Looping(self.tape, vector, self._plain.narrow).run(self._views) for vector in (False, True)]
        found = {}
        for view, *values in zip(self._views, *runs, strict=True):
            a, b = (real(value).double() for value in values)
            found[view] = ~torch.isclose(a, b, rtol=1e-6, atol=1e-300, equal_nan=True)
        return found

    @cached_property
    def open(self) -> dict[View, torch.Tensor]:
        """The elements for which PyTorch fixes no result."""
        masks = {view: torch.zeros(view.shape, dtype=torch.bool) for view in self._views}
        for marker in (*undefined.MARKERS, *undefined.LIKELY * (len(self.tape.entries) > 1)):
            replay = undefined.Marking(self.tape, marker, self._plain.narrow)
            try:
                found = replay.run(self._views)
            except (RuntimeError, IndexError, ValueError):  # an undefined value was used as an index
                return {view: ~torch.zeros_like(mask) for view, mask in masks.items()}
            for view, value in zip(self._views, found, strict=True):
                plain = self.values[view]
                masks[view] |= (value != plain) & ~(value.isnan() & plain.isnan()) | (view.storage in replay.spoilt)
        return {
            view: mask.unsqueeze(-1) if dtypes.wide(view.dtype).is_complex else mask for view, mask in masks.items()
        }
