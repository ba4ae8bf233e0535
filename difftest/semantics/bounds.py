"""The reference: float64 results for a tape, and how far honest implementations may stray from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from difftest.core import dtypes
from difftest.semantics.properties import Family
from difftest.semantics.reference.replay import Replay, same, unless, widen
from difftest.semantics.reference.tape import Tape, View
from difftest.semantics.rounding.perturbation import Style
from difftest.semantics.rounding.replays import Rounding
from difftest.semantics.unspecified import reach, taint, ties, undefined


def _pairs(patterns: str, seeds: range) -> list[Style]:
    return [Style(pattern, sign, seed) for pattern in patterns.split() for seed in seeds for sign in (1, -1)]


# The spread only grows from stage to stage, so an output inside an early one needs no later one. Nearly all
# checks end at stage 0 or 1; only an accusation pays for the last.
STAGES: tuple[Sequence[Style], ...] = (
    (),
    _pairs("random", range(1)),
    [*_pairs("scaled shifted narrow", range(1)), *_pairs("random", range(1, 3))],
    _pairs("formula", range(2)),
    [*_pairs("random", range(3, 13)), *_pairs("formula", range(2, 6)), Style("stepwise")],
)
LAST_STAGE = len(STAGES) - 1


def real(tensor: torch.Tensor) -> torch.Tensor:
    """Complex numbers are judged part by part, with the parts in a last dimension."""
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def by_part(mask: torch.Tensor, view: View) -> torch.Tensor:
    """A mask of a view's elements, in the shape that `real` gives them."""
    return mask.unsqueeze(-1).expand(*mask.shape, 2) if view.dtype.is_complex else mask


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
            stack = stack if stack.dtype in dtypes.REALS else stack.long()  # torch cannot order wide unsigned ones
            return cls(stack.amin(0), stack.amax(0), never, never, never)
        inf = torch.inf
        low, high = stack.nan_to_num(inf, inf, inf).amin(0), stack.nan_to_num(-inf, -inf, -inf).amax(0)
        return cls(low, high, stack.isnan().any(0), (stack == inf).any(0), (stack == -inf).any(0))

    def __or__(self, other: "Spread") -> "Spread":
        low, high = torch.minimum(self.low, other.low), torch.maximum(self.high, other.high)
        return Spread(low, high, self.nan | other.nan, self.plus | other.plus, self.minus | other.minus)


class Reference:
    """What the given views should hold at the end of a tape. `Baseline` makes it, and the budget oracle asks it.

    Everything but `values` takes more replays, and is worked out on demand.
    """

    def __init__(self, tape: Tape, views: Sequence[View]) -> None:
        self.tape, self._views = tape, list(dict.fromkeys(views))
        # Widening a model's weights takes as long as the rest of a replay, so it is done once.
        self._wide = replace(tape, initial={index: widen(data) for index, data in tape.initial.items()})
        self._plain = Replay(self._wide)
        self.values = dict(zip(self._views, self._plain.run(self._views), strict=True))
        self._spreads: dict[tuple[float, int], dict[View, Spread]] = {}

    @property
    def not_widened(self) -> list[str]:
        return sorted(self._plain.narrow)

    def _tainted(self, source: taint.Source) -> dict[View, torch.Tensor]:
        with unless("the taint cannot be followed, so no element is known to be out of its reach"):
            return taint.Taint(self._wide, self._plain.narrow, source).masks(self._views)
        return {view: torch.ones(view.shape, dtype=torch.bool) for view in self._views}

    @cached_property
    def random(self) -> dict[View, torch.Tensor]:
        """The elements that depend on random numbers, for which `values` holds nothing of use. Empty if none can."""
        drawn = any(entry.random for entry in self.tape.entries)
        return self._tainted(taint.random) if drawn or self._plain.spoilt else {}

    @cached_property
    def after_nonfinite(self) -> dict[View, torch.Tensor]:
        """The elements that the backward computes from an infinity or a NaN."""
        return self._tainted(taint.nonfinite_in_backward)

    @cached_property
    def beyond_float16(self) -> dict[View, torch.Tensor]:
        """The elements on the way to which eager's own float16 sums and products may overflow."""
        return self._tainted(taint.float16_overflow)

    @cached_property
    def exact(self) -> bool:
        """Whether no operator on the tape computes anything, so that no error is excused."""
        return all(entry.family in (Family.EXACT, Family.BITS, Family.UNINITIALISED) for entry in self.tape.entries)

    @cached_property
    def keeps_subnormals(self) -> bool:
        return all(entry.family is Family.EXACT or entry.properties.keeps_subnormals for entry in self.tape.entries)

    def spread(self, view: View, stage: int, unit: float = 0.0) -> Spread:
        """The spread over all replays up to this stage. `unit` is a coarser rounding unit that the user allows."""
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
        replay = Rounding(self._wide, style, self._plain.narrow, unit)
        with unless("rounding made a computed index or divisor invalid"):
            pairs = zip(self._views, replay.run(self._views), strict=True)
            return {view: self.values[view] if view.storage in replay.spoilt else value for view, value in pairs}
        return self.values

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
    def may_be_open(self) -> bool:
        """Whether `open` could hold any element. One replay tells, where `open` takes five."""
        if any(ties.index_position(entry) is not None for entry in self.tape.entries):
            return True
        return any(bool(mask.any()) for mask in self._tainted(undefined.unspecified).values())

    @cached_property
    def open(self) -> dict[View, torch.Tensor]:
        """The elements for which PyTorch fixes no result."""
        found = [self._marked()]
        if any(ties.index_position(entry) is not None for entry in self.tape.entries):
            found.append(self._tainted(taint.tied(self._views)))
        return {view: by_part(reach.union(masks[view] for masks in found), view) for view in self._views}

    def _marked(self) -> dict[View, torch.Tensor]:
        masks = {view: torch.zeros(view.shape, dtype=torch.bool) for view in self._views}
        with unless("a marker was used as an index"):
            for marker in undefined.MARKERS + undefined.LIKELY if len(self.tape.entries) > 1 else undefined.MARKERS:
                replay = undefined.Marking(self.tape, marker, self._plain.narrow)
                for view, value in zip(self._views, replay.run(self._views), strict=True):
                    masks[view] |= ~same(value, self.values[view]) | (view.storage in replay.spoilt)
            if self.tape.transformed:  # a derivative that divides by zero is NaN whatever the marker
                reached = self._tainted(undefined.unspecified)
                masks = {view: mask | (reached[view] & self.values[view].isnan()) for view, mask in masks.items()}
            return masks
        return self._tainted(undefined.unspecified)
