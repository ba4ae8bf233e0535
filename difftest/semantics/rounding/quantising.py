"""A replay that quantises a tape's operands as an honest quantiser could, with scales from their own values."""

import math
from typing import Any

import torch

from difftest.core.quantisation import Format, Scheme
from difftest.semantics.properties import Family
from difftest.semantics.reference.replay import Replay
from difftest.semantics.reference.tape import Entry, Tape, View

# A calibrated range holds other inputs too, so it is taken to be this many times as wide as this input needs.
_HEADROOM = 3.0
_JITTER = 0.1  # of a scale, so that each replay rounds anew
_MASK = 1e30  # larger numbers stand for infinity, and belong to no range


class Quantising(Replay):
    """Replays of even `seed` really round. Odd ones add noise of a step's size, which a coarse grid cannot repeat."""

    def __init__(self, tape: Tape, scheme: Scheme, weights: dict[int, Format], seed: int) -> None:
        """`weights` has the format of each storage that holds a quantised weight."""
        super().__init__(tape)
        self._scheme, self._weights, self._rounds = scheme, weights, seed % 2 == 0
        self._generator = torch.Generator().manual_seed(seed)
        self.touched = False  # whether anything was quantised

    def result(self, view: View) -> torch.Tensor:
        (found,) = self.run([view])
        return self._activation(found, -1) if self._scheme.everywhere else found

    def compute(self, entry: Entry) -> list[torch.Tensor]:
        properties, summed = entry.properties, _summed_dimensions(entry)
        if properties.gathers and (table := entry.reads[0]).storage in self._weights:
            # Only the rows that are read, since a table may hold most of the model.
            format, (rows,) = self._weights[table.storage], self.call(entry)
            extent = None if format.group else float(max(-(values := self.read(table)).min(), values.max()))
            return [self._quantised(rows, format, -1, extent=extent)]
        weighted = any(view.storage in self._weights for view in summed)
        anywhere = self._scheme.everywhere and entry.family is not Family.EXACT and not self._is_folded(entry)

        def adjust(value: Any, view: View | None) -> Any:
            if view is None or not view.dtype.is_floating_point:
                return value
            if view in summed and view.storage in self._weights:
                return self._weight(value, entry, self._weights[view.storage], summed[view])
            if view in summed and (weighted or self._scheme.products):
                return self._activation(value, summed[view])
            # A norm's statistics are folded into weights, or kept as they are.
            return self._activation(value, -1) if anywhere and view not in _statistics(entry) else value

        results = self.call(entry, adjust) if summed or anywhere else self.call(entry)
        if properties.attends and self._scheme.products and self._scheme.activations:
            # The attention's weights are quantised too, between 0 and 1.
            step, values = 1 / (2**self._scheme.activations.bits - 1), self.read(entry.named["value"])
            size = values.square().sum(-2, keepdim=True).mean(-3, keepdim=True).sqrt()
            results[0] = results[0] + step * size * self._noise(results[0])
        return results

    def _weight(self, weight: torch.Tensor, entry: Entry, format: Format, dim: int) -> torch.Tensor:
        if not entry.properties.convolves:
            return self._quantised(weight, format, dim)
        if entry.named["transposed"]:
            return self._quantised(weight, Format(format.bits, floats=format.floats), -1)
        # An exporter folds a batch norm into the weights before it, which changes their range.
        factor = self._folded(entry)
        return (self._quantised(weight.flatten(1) * factor, format, -1) / factor).view(weight.shape)

    def _is_folded(self, entry: Entry) -> bool:
        """Whether it is a batch norm of a convolution's result, so that no tensor lies between the two."""
        convolutions = (earlier for earlier in self.tape.entries if earlier.properties.convolves)
        return entry.properties.running_statistics and any(entry.reads[0] in item.produces for item in convolutions)

    def _folded(self, entry: Entry) -> torch.Tensor:
        """What a batch norm that follows the entry multiplies each channel by."""
        for later in self.tape.entries:
            named = later.named
            if later.reads[:1] == entry.produces[:1] and named.get("running_var") and not named.get("training"):
                gain = self.read(named["weight"]).abs() if named.get("weight") else 1.0
                spread = torch.rsqrt(self.read(named["running_var"]) + named["eps"])
                return spread.mul(gain).clamp(min=1e-12)[:, None]
        return torch.ones(())

    def _activation(self, value: torch.Tensor, dim: int) -> torch.Tensor:
        if self._scheme.activations is None or value.numel() < 2:
            return value
        plain = value.abs() < _MASK
        headroom = _HEADROOM if self._scheme.calibrated else 1.0
        return self._quantised(value.where(plain, 0.0), self._scheme.activations, dim, headroom).where(plain, value)

    def _quantised(
        self, value: torch.Tensor, format: Format, dim: int, headroom: float = 1.0, extent: float | None = None
    ) -> torch.Tensor:
        """`extent` is the largest magnitude in the whole tensor, if `value` is a part of it."""
        self.touched = True
        rows = value.movedim(dim, -1).float()  # fine enough for this, and a weight may be large
        length = rows.shape[-1]
        group = min(format.group or length, length)
        groups = torch.nn.functional.pad(rows, (0, -length % group)).reshape(-1, group)
        over = (1,) if format.group else (0, 1)
        low, high = groups.amin(over, keepdim=True).clamp(max=0), groups.amax(over, keepdim=True).clamp(min=0)
        span = 2 * torch.maximum(-low, high) if format.symmetric or format.floats else high - low
        span = span if extent is None else torch.full_like(span, 2 * extent)
        span = (span * headroom * (1 + _JITTER * (self._noise(span) + 0.5))).clamp(min=1e-30)
        if format.floats:
            scale = span / 2 / torch.finfo(format.floats).max
            groups = (groups / scale).to(format.floats).float() * scale
        elif self._rounds:
            groups = (groups / (step := span / (2**format.bits - 1))).round_().mul_(step)
        else:
            groups = self._noise(groups).mul_(span / (2**format.bits - 1)).add_(groups)
        padded = groups.view(*rows.shape[:-1], math.ceil(length / group) * group)
        return padded[..., :length].movedim(-1, dim).double()

    def _noise(self, like: torch.Tensor) -> torch.Tensor:
        """As a rounding to integers makes."""
        return torch.rand(like.shape, generator=self._generator, dtype=torch.float32).sub_(0.5)


def _summed_dimensions(entry: Entry) -> dict[View, int]:
    """The factors of a product, each with the dimension that is summed over. Empty for any other entry."""
    properties, named = entry.properties, entry.named
    if properties.contracted:
        second = entry.reads[-1]
        return {second: -min(len(second.shape), 2), named[properties.contracted]: -1}
    if properties.convolves:
        return {named["input"]: 1, named["weight"]: 1}
    return {named["query"]: -1, named["key"]: -1, named["value"]: -2} if properties.attends else {}


def _statistics(entry: Entry) -> list[View]:
    return entry.reads[1:] if entry.properties.running_statistics else []
