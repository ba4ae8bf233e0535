"""Holds a tensor that is claimed to be a derivative against differences, and finds an element that is wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from difftest.core import dtypes
from difftest.core.case import Values
from difftest.semantics.bounds import real
from difftest.semantics.derivatives.differences import Estimate, Forward, Move, combined
from difftest.semantics.reference.replay import widen

# A claim may be off by this many times the differences' own error, by this share of its size, and by the floor. The
# last two allow for special functions, whose float64 forward is an approximation with a slightly different slope.
_MARGIN, _SHARE, _FLOOR = 8.0, 1e-6, 1e-9
# Differences confirm an element if a gross error would have shown: their tolerance is under this share of its size.
_TIGHT = 1 / 16
_LEAST_SIZE = 1e-3  # that a derivative counts as having, since directions and upstream gradients are of about 1
_SAMPLED = 4  # elements of a gradient that are tried alone, where a kink spoils trying them all at once
_SMOOTH_STEP = 2.0**-16
_SMOOTH_SHARE = 0.02

Method = Callable[[Sequence[Move]], Estimate]


@dataclass(frozen=True, slots=True)
class Wrong:
    """An element, counted along the flattened tensor, with what differences make of it."""

    index: int
    expected: float
    tolerance: float


@dataclass(frozen=True, slots=True)
class Answer:
    """What differences say of a tensor."""

    confirmed: float  # the share of its elements
    wrong: Wrong | None = None


@dataclass(frozen=True, slots=True)
class Claim:
    """What a tensor is meant to be: the forward's derivative `along` no, one or two directions, and then `by` an input.

    Without `by` it has an element for each of the output's, and differences give them all at once. With `by` it is a
    gradient, and differences give only its product with a direction. The derivative oracle makes claims.
    """

    forward: Forward
    values: Values
    variables: Sequence[int]  # all the inputs that are differentiated by
    along: Sequence[Move]
    by: int | None
    upstream: torch.Tensor  # laid out as the forward's outputs are
    hermitian: bool = False

    def answer(self, tensor: torch.Tensor, slack: torch.Tensor | None = None) -> Answer:
        """`slack` is how far rounding may move each element, and is infinite for one that is excused."""
        claimed = real(widen(tensor)).reshape(-1)
        claimed = self._spread(claimed) if self.hermitian and self.by is not None else claimed
        slack = torch.zeros_like(claimed) if slack is None else slack.reshape(-1)
        return self._of_tangent(claimed, slack) if self.by is None else self._of_gradient(claimed, slack)

    def confirms(self, index: int, claimed: float) -> bool:
        """Whether the function is smooth at this element, and has this derivative there."""
        found = self._element(index)
        tolerance = float(_tolerance(found))
        near = abs(claimed - float(found.value)) <= tolerance <= _TIGHT * max(abs(claimed), _LEAST_SIZE)
        return near and self._is_smooth(index)

    def _of_tangent(self, claimed: torch.Tensor, slack: torch.Tensor) -> Answer:
        for method in (self.forward.quickly, self.forward.carefully):
            found = method(self.along)
            tolerance = _tolerance(found) + slack
            error = (claimed - found.value).abs().nan_to_num(torch.inf, torch.inf)
            size = found.value.abs().clamp(min=_typical(found.value))
            confirmed = float(((error <= tolerance) & (tolerance <= _TIGHT * size)).double().mean())
            if not (wrong := error > tolerance).any() and confirmed > 0.5:
                break
        if wrong.any() and (wrong := wrong & self._smooth()).any():
            index = int((error / tolerance).where(wrong, 0.0).argmax())
            return Answer(confirmed, Wrong(index, float(found.value[index]), float(tolerance[index])))
        return Answer(confirmed)

    def _of_gradient(self, claimed: torch.Tensor, slack: torch.Tensor) -> Answer:
        usable = claimed.isfinite() & slack.isfinite()
        for index in (~claimed.isfinite() & slack.isfinite()).nonzero()[:_SAMPLED, 0].tolist():
            if wrong := self._wrong_alone(index, claimed, slack):
                return Answer(0.0, wrong)
        if not usable.any():
            return Answer(0.0)
        size = _typical(claimed[usable])

        def excess(probe: torch.Tensor, method: Method) -> tuple[float, float]:
            """By how many tolerances the product with `probe` is off, and that tolerance."""
            found = self._product(probe, method)
            weights = self._spread(probe).where(usable, 0.0)
            allowed = weights.abs() @ (slack + _SHARE * claimed.abs() + _FLOOR).where(usable, 0.0)
            error = abs(float(weights @ claimed.where(usable, 0.0) - found.value))
            return error / float(_tolerance(found) + allowed), float(_tolerance(found) + allowed)

        probe = _random(claimed.shape, 0) * usable
        for method in (self.forward.quickly, self.forward.carefully):
            ratio, tolerance = excess(probe, method)
            if ratio <= 1 and tolerance <= size * max(_TIGHT, min(len(claimed) * _SHARE * 16, 1.0)):
                return Answer(float(usable.double().mean()))
        places = usable.nonzero()[:, 0]
        if ratio > 1:  # halve the elements that move, until one is left
            while len(places) > 1:
                halves = places.chunk(2)
                ratios = [excess(_only(probe, half), self.forward.quickly)[0] for half in halves]
                places = halves[ratios[1] > ratios[0]]
        else:
            places = places[_random(places.shape, 1).argsort()[:_SAMPLED]]
        confirmed = 0
        for index in places.tolist():
            ratio, tolerance = excess(_only(torch.ones_like(claimed), index), self.forward.quickly)
            if ratio > 1 and (wrong := self._wrong_alone(index, claimed, slack)):
                return Answer(0.0, wrong)
            confirmed += ratio <= 1 and tolerance <= _TIGHT * max(abs(float(claimed[index])), size)
        return Answer(confirmed / max(len(places), min(_SAMPLED, len(claimed))))

    def _wrong_alone(self, index: int, claimed: torch.Tensor, slack: torch.Tensor) -> Wrong | None:
        found = self._element(index)
        tolerance = float(_tolerance(found) + slack[index])
        error = float((claimed[index] - found.value).abs().nan_to_num(torch.inf, torch.inf))
        return Wrong(index, float(found.value), tolerance) if error > tolerance and self._is_smooth(index) else None

    def _element(self, index: int) -> Estimate:
        if self.by is None:
            found = self.forward.carefully(self.along)
            return Estimate(found.value[index], found.error[index])
        return self._product(self._unit(index), self.forward.carefully)

    def _unit(self, index: int) -> torch.Tensor:
        assert self.by is not None
        return _only(torch.ones(real(self.values[self.by]).numel(), dtype=torch.float64), index)

    def _product(self, probe: torch.Tensor, method: Method) -> Estimate:
        """What the gradient's product with `probe` should be."""
        assert self.by is not None
        found = method([*self.along, {self.by: self._shaped(self.by, probe)}])
        return Estimate(
            self.upstream @ found.value, (self.upstream.abs() @ found.error).nan_to_num(torch.inf, torch.inf)
        )

    def _shaped(self, position: int, flat: torch.Tensor) -> torch.Tensor:
        """Real numbers as a move of an input. A Hermitian matrix must stay so, and its gradient is Hermitian too."""
        value = self.values[position]
        move = flat.reshape(real(value).shape)
        move = torch.view_as_complex(move.contiguous()) if value.is_complex() else move
        return (move + move.mH) / 2 if self.hermitian else move

    def _spread(self, probe: torch.Tensor) -> torch.Tensor:
        assert self.by is not None
        return real(self._shaped(self.by, probe)).reshape(-1)

    def _anywhere(self, seed: int) -> Move:
        """A random direction, in which each element moves in proportion to its size, as it does in rounding."""
        sizes = {i: real(widen(self.values[i])).abs().nan_to_num(0.0, 0.0).clamp(min=2.0**-4) for i in self.variables}
        return {i: self._shaped(i, size * _random(size.shape, seed + 8 * i)) for i, size in sizes.items()}

    def _smooth(self) -> torch.Tensor:
        """The outputs that have no kink within a rounding of the tested dtype.

        One line cannot tell: the median of three equal numbers is straight along each. But only where a function is
        differentiable do its derivatives along two directions add up to that along their sum.
        """
        step = max(_SMOOTH_STEP, *(2 * dtypes.unit(self.values[index].dtype) for index in self.variables))
        smooth = torch.ones_like(self.forward.here, dtype=torch.bool)
        for seed in (2, 4):
            a, b = self._anywhere(seed), self._anywhere(seed + 1)
            for order in range(1, len(self.along) + (self.by is not None) + 1):
                factors = (1, 1, -1, 0) if order == 1 else (2, 2, -1, -1)
                moves = zip((a, b, combined(a, b), combined(a, b, -1)), factors, strict=True)
                # Second differences need a longer step to rise above their noise.
                length = step if order == 1 else max(step, 2.0**-12)
                parts = [self.forward.on_line(move, order, length) * factor for move, factor in moves if factor]
                total = sum(parts[1:], parts[0])
                size = sum(part.value.abs() for part in parts)
                smooth &= total.value.abs() + total.error <= _SMOOTH_SHARE * size + _LEAST_SIZE**2
        return smooth

    def _is_smooth(self, index: int) -> bool:
        """For a gradient, that must hold of each output that the element reaches once any ties are broken."""
        smooth = self._smooth()
        if self.by is None or smooth.all():
            return bool(smooth[index if self.by is None else 0])
        near = combined({}, self._anywhere(6), 2.0**-12)
        before, unit = self.forward.at(near), {self.by: self._shaped(self.by, self._unit(index))}
        reached = [self.forward.at(combined(near, unit, length)) != before for length in (-0.25, 0.25)]
        return bool(smooth[reached[0] | reached[1]].all())


def _tolerance(found: Estimate) -> torch.Tensor:
    return _MARGIN * found.error + _SHARE * found.value.abs() + _FLOOR


def _typical(values: torch.Tensor) -> float:
    sizes = values.abs()
    return max(float(sizes[sizes > 0].median()), _LEAST_SIZE) if sizes.any() else _LEAST_SIZE


def _random(shape: Sequence[int], seed: int) -> torch.Tensor:
    """Numbers of either sign, from a half to one in size."""
    drawn = torch.rand(tuple(shape), generator=torch.Generator().manual_seed(seed), dtype=torch.float64) - 0.5
    return drawn + drawn.sign() / 2


def _only(probe: torch.Tensor, places: torch.Tensor | int) -> torch.Tensor:
    kept = torch.zeros_like(probe)
    kept[places] = probe[places]
    return kept
