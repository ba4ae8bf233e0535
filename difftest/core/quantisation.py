"""How a model is quantised: its formats, without its scales, which are what is under test."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch

from difftest.core import dtypes

# As a group's size: all that one sum runs over, which is a weight's output channel or an activation's token.
ROW = 1 << 40


@dataclass(frozen=True, slots=True)
class Format:
    """The numbers that a tensor is rounded to."""

    bits: int
    group: int | None = None  # how many elements share a scale, along the dimension that is summed; None for all
    symmetric: bool = True  # whether zero lies in the middle of the range
    floats: torch.dtype | None = None  # such as float8, if they are not integers

    @classmethod
    def of_weight(cls, bits: int, elements: int, scales: int, floats: torch.dtype | None = None) -> "Format":
        return cls(bits, elements // scales if scales > 1 else None, floats=floats)

    def __str__(self) -> str:
        return dtypes.name(self.floats) if self.floats else f"{self.bits}-bit"


def coarsest(formats: Iterable[Format]) -> Format:
    # A float8 has at most 3 bits of fraction.
    return max(formats, key=lambda item: (-(4 if item.floats else item.bits), item.group or 2 * ROW, item.symmetric))


@dataclass(frozen=True, slots=True)
class Scheme:
    """What a quantised file or module declares. Names do not survive an export, so weights go by their size."""

    weights: Mapping[int, Format]  # by number of elements
    activations: Format | None = None  # of the other operand, in a product with a quantised weight
    products: bool = False  # whether two activations are quantised for their product too, as in attention
    calibrated: bool = False  # whether activations have ranges that were fixed beforehand
    everywhere: bool = False  # whether they are quantised between any two operators

    @classmethod
    def of(cls, weights: Iterable[tuple[int, Format]], activations: Iterable[Format], **flags: bool) -> "Scheme | None":
        """From each quantised weight's size and format, and each activation's. None if there is none."""
        by_size: dict[int, list[Format]] = {}
        for elements, found in weights:
            by_size.setdefault(elements, []).append(found)
        if not (activations := list(activations)) and not by_size:
            return None
        formats = {elements: coarsest(found) for elements, found in by_size.items()}
        return cls(formats, coarsest(activations) if activations else None, **flags)

    def __str__(self) -> str:
        parts = [f"{' and '.join(sorted({*map(str, self.weights.values())}))} weights"] if self.weights else []
        if self.activations:
            parts.append(f"{self.activations} activations with {'fixed' if self.calibrated else 'dynamic'} ranges")
        return ", ".join(parts)
