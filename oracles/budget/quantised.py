"""One quantised layer, on the backend's own inputs: is its noise what quantisation explains?

A wrong scale of one channel hardly changes a layer's noise, so each channel, token and so on is judged by itself too.
"""

import math
from dataclasses import dataclass, replace

import torch

from difftest.core.quantisation import Format, Scheme
from difftest.oracles.budget import distances
from difftest.semantics.reference.tape import Tape, View
from difftest.semantics.rounding.quantising import Quantising

# How many times the replays' noise a whole layer may have. Quantisers differ in their ranges and their rounding.
_GAIN = 1.75
# The same for one slice, whose error may be a single draw of a normal variable, among a million slices.
_SLICE_GAIN = 7.0
_FEW, _MANY = 2, 24  # replays that may acquit a layer, and that an accusation takes
_LEAST_TO_FIT = 8  # elements of a channel


@dataclass(frozen=True, slots=True)
class Slice:
    """The part of a layer's result that is furthest beyond its limit, with its noise and that limit."""

    dim: int
    index: int
    noise: float
    limit: float


@dataclass(frozen=True)
class Noise:
    """What quantisation does to a layer. Figures are root mean squares over that of the result."""

    expected: torch.Tensor  # the result without quantisation
    power: torch.Tensor  # each element's mean squared error in the replays
    slack: float
    channels: int  # the dimension that has them

    @classmethod
    def of(
        cls,
        tape: Tape,
        view: View,
        expected: torch.Tensor,
        scheme: Scheme,
        weights: dict[int, Format],
        slack: float,
        thorough: bool = False,
    ) -> "Noise | None":
        """None if nothing in the layer is quantised. The other arguments are those of `Quantising`."""
        power, count = torch.zeros(expected.numel(), dtype=torch.float64), _MANY if thorough else _FEW
        for seed in range(count):
            replay = Quantising(tape, scheme, weights, seed)
            error = distances.comparable(replay.result(view), expected)[0]
            if not replay.touched:
                return None
            power += error.square() / count
        shape = expected.shape or (1,)
        images = len(shape) > 3 or any(entry.properties.convolves for entry in tape.entries)
        signal = distances.comparable(expected, expected)[1].view(shape)
        return cls(signal, power.view(shape), slack, min(1, len(shape) - 1) if images else len(shape) - 1)

    def with_rounding(self, eager: torch.Tensor) -> "Noise":
        """With eager's own error too, which in 16 bits is not far below that of quantisation."""
        return replace(self, power=self.power + self._squares(eager))

    @property
    def usual(self) -> float:
        return self._relative(self.power.mean())

    @property
    def limit(self) -> float:
        # The errors of one channel may all be one draw, and where a few channels have most of them, so is the layer's.
        shares = _rows(self.power, self.channels).sum(1) / self.power.sum().clamp(min=1e-300)
        return self.slack * (_GAIN + (_SLICE_GAIN - _GAIN) * float(shares.norm())) * self.usual

    def is_exceeded(self, actual: torch.Tensor) -> bool:
        return not self._relative(self._squares(actual).mean()) <= self.limit or self.worst_slice(actual) is not None

    def worst_slice(self, actual: torch.Tensor) -> Slice | None:
        """None if every slice is within its limit."""
        squares, found = self._squares(actual), list[Slice]()
        for dim in (dim for dim, size in enumerate(squares.shape) if size > 1):
            errors, usual = (_rows(side, dim).mean(1) for side in (squares, self.power))
            # A few replays may hardly move a slice by chance, so it is allowed the noise of the whole at least.
            limits = (self.slack * _SLICE_GAIN) ** 2 * usual.clamp(min=self.power.mean())
            index = int((errors / limits).nan_to_num(0.0).argmax())
            if errors[index] > limits[index]:
                signal = float(_rows(self.expected, dim)[index].square().mean()) or 1.0
                found.append(Slice(dim, index, *(math.sqrt(float(side[index]) / signal) for side in (errors, limits))))
        return max(found, key=lambda item: item.noise / (item.limit or 1e-300), default=None)

    def factors(self, actual: torch.Tensor) -> dict[int, float]:
        """The channels that are a multiple of what they should be, with that factor, if that is all.

        A bias is added after the scale, so each may be shifted too.
        """
        ours, theirs, usual = (
            _rows(side.double().reshape(self.power.shape), self.channels)
            for side in (actual, self.expected, self.power)
        )
        if ours.shape[1] < _LEAST_TO_FIT:
            return {}
        ours, theirs = (side - side.mean(1, keepdim=True) for side in (ours, theirs))
        slopes = ((ours * theirs).sum(1) / theirs.square().sum(1)).nan_to_num(1.0)
        noise = usual.mean(1).clamp(min=self.power.mean())
        left = (ours - slopes[:, None] * theirs).square().mean(1) / slopes.square().clamp(min=1)
        off = (ours - theirs).square().mean(1) > _GAIN**2 * noise
        if not off.any() or not (left[off] <= _GAIN**2 * noise[off]).double().mean() > 0.9:
            return {}
        return {index: float(slopes[index]) for index in off.nonzero().flatten().tolist()}

    def _squares(self, actual: torch.Tensor) -> torch.Tensor:
        ordinary = actual.double().where(actual.abs() < distances.HUGE, 0.0).where(~actual.isnan(), math.inf)
        return (ordinary - self.expected).square()

    def _relative(self, power: torch.Tensor) -> float:
        return math.sqrt(float(power) / (float(self.expected.square().mean()) or 1.0))


def _rows(tensor: torch.Tensor, dim: int) -> torch.Tensor:
    return tensor.movedim(dim, 0).reshape(tensor.shape[dim], -1)
