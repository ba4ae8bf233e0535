"""Value recipes. A draw is only a class and a seed; NumPy fills in the elements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from difftest.core import dtypes, tensors
from difftest.core.case import Case, Input, Values
from difftest.semantics import validity

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Recipe:
    value_class: str = "ordinary"
    seed: int = 0


@dataclass(frozen=True, slots=True)
class _Order:
    """What one input's elements are made from."""

    rng: np.random.Generator
    count: int
    row: int  # the length of the last dimension
    dtype: torch.dtype
    scalars: Sequence[float]

    def normal(self) -> Floats:
        return self.rng.standard_normal(self.count)

    def choose(self, options: Sequence[float]) -> float:
        return options[int(self.rng.random() * len(options))]

    def magnitudes(self, low: float, high: float) -> Floats:
        return np.copysign(np.exp(self.rng.uniform(math.log(low), math.log(high), self.count)), self.normal())

    def sprinkle(self, special: Sequence[float], base: NDArray[np.generic] | None = None) -> Floats:
        """Special values at one place (often an end), along one row, at a few places or at most."""
        values = self.normal() if base is None else base
        where: slice | NDArray[np.intp]
        pattern = self.rng.random()
        if pattern < 0.4:
            start = int(
                self.choose((0, self.count - 1, self.count - 1, int(self.rng.integers(self.count)), self.count // 2))
            )
            where = slice(start, start + 1)
        elif pattern < 0.55:
            start = int(self.rng.integers(self.count // self.row)) * self.row
            where = slice(start, start + int(self.choose((self.row, self.row, (self.row + 1) // 2))))
            special = [self.choose(special)]
        else:
            where = self.rng.integers(self.count, size=1 + self.count // (8 if pattern < 0.8 else 1))
        pool = np.array(special, dtype=values.dtype)
        values[where] = pool[self.rng.integers(len(pool), size=len(values[where]))]
        return values  # type: ignore[return-value]


def _exp_range(o: _Order) -> Floats:
    edge = math.log(dtypes.limits(o.dtype).max)
    reach = o.choose((edge * 1.3, 30.0, 115.0))
    if o.rng.random() < 0.3:
        return o.normal() * 3 + o.choose((reach, -reach))
    return o.rng.uniform(-reach, reach, o.count)


def _large_mean(o: _Order) -> Floats:
    return o.normal() + o.choose((1, 1, -1)) * math.pow(dtypes.unit(o.dtype), -o.choose((0.4, 0.55, 0.7)))


def _extremes(o: _Order) -> Floats:
    most = dtypes.limits(o.dtype).max
    if o.rng.random() < 0.5:
        return o.sprinkle((most, -most, most / 2, dtypes.limits(o.dtype).tiny))
    return o.magnitudes(math.sqrt(most) / 4, min(math.sqrt(most) * 64, most))


def _special(o: _Order) -> Floats:
    pool = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 0.5, -2.0)
    return np.array(pool)[o.rng.integers(len(pool), size=o.count)]


_FLOATS: dict[str, Callable[[_Order], Floats]] = {
    "ordinary": lambda o: o.normal() * o.choose((1.0, 1.0, 3.0, 0.3)),
    "positive": lambda o: o.rng.uniform(0.05, o.choose((1.0, 3.0)), o.count),
    "negative": lambda o: -o.rng.uniform(0.05, o.choose((1.0, 5.0)), o.count),
    "wide": lambda o: o.magnitudes(1e-4, o.choose((10.0, 1e3, 3e4))),
    "ties": lambda o: np.round(o.normal() * o.choose((0.0, 1.0, 1.0, 3.0))) + o.choose((0.0, 0.0, 1.0)),
    "halves": lambda o: np.round(o.normal() * 5) / 2,
    "scalar": lambda o: o.sprinkle(o.scalars),
    "zeros": lambda o: o.sprinkle((0.0, -0.0)),
    "nan": lambda o: o.sprinkle((math.nan,)),
    "inf": lambda o: o.sprinkle((math.inf, -math.inf, -math.inf)),
    "special": _special,
    "tiny": lambda o: o.normal() * o.choose((1e-3, 1e-5, 1e-8, 1e-12, 1e-20)),
    "subnormal": lambda o: o.magnitudes(dtypes.smallest(o.dtype), dtypes.limits(o.dtype).tiny),
    "exp-range": _exp_range,
    "extremes": _extremes,
    "large-mean": _large_mean,
    "tiny-variance": lambda o: 1 + o.normal() * o.choose((1e-2, 1e-3, dtypes.unit(o.dtype) * 8)),
}
VALUE_CLASSES = tuple(_FLOATS)
# Values on which gradients are well conditioned enough to be compared.
MODERATE = ("ordinary", "positive", "negative", "ties", "halves", "scalar", "zeros")
# Most value sets are finite and distinct, since an all-NaN output hides everything.
POOL = (*["ordinary"] * 6, "positive", "positive", "negative", "scalar", "wide", "nan", "inf", *VALUE_CLASSES[1:])


def _integers(value_class: str, o: _Order) -> NDArray[np.generic]:
    if o.dtype is torch.bool:
        uniform = value_class not in ("ordinary", "wide", "halves")
        base = o.rng.random(o.count) < (o.choose((0.0, 1.0)) if uniform else 0.5)
        return o.sprinkle((0, 1), base) if uniform and value_class != "ties" else base
    least, most = torch.iinfo(o.dtype).min, min(torch.iinfo(o.dtype).max, 2**63 - 1)

    def between(low: int, high: int) -> NDArray[np.int64]:
        return o.rng.integers(max(low, least), min(high, most), o.count, endpoint=True)

    reach = int(o.choose((4, 12, 100)))
    if value_class == "positive":
        return between(1, reach)
    if value_class == "negative":
        return between(-reach, -1) if least else between(most - reach, most)
    if value_class in ("ties", "zeros", "tiny", "subnormal", "tiny-variance"):
        return between(-1, 2)
    if value_class == "special":
        return o.rng.choice(np.array((least, most, 0, 1, -1 if least else 2), dtype=np.int64), o.count)
    if value_class in ("extremes", "inf"):
        return o.sprinkle((least, most, least + 1, most - 1, -1 if least else 1), between(-2, 2))
    if value_class in ("large-mean", "exp-range"):  # past what a float16, float32 or float64 holds exactly
        edge = int(o.choose([edge for edge in (64, 2**11, 2**24, 2**53) if edge < most][-2:]))
        return between(edge, edge + 40) * int(o.choose((1, 1, -1 if least else 1)))
    if value_class in ("wide", "nan"):
        return between(least, most) >> o.rng.integers(0, o.dtype.itemsize * 8 - 2, o.count)
    whole = [int(value) + step for value in o.scalars for step in (0, 0, -1, 1) if least <= int(value) + step <= most]
    return o.sprinkle(whole or [0], between(-reach, reach)) if value_class == "scalar" else between(-reach, reach)


def elements(
    item: Input, value_class: str, rng: np.random.Generator, scalars: Sequence[float] = (0, 1)
) -> torch.Tensor:
    """Dense values for one input."""
    if item.blank or not item.elements:
        return torch.full(item.sizes, tensors.poison(item.dtype), dtype=item.dtype)
    order = _Order(rng, item.elements, item.sizes[-1] if item.sizes else 1, item.dtype, scalars)
    array: NDArray[np.generic]
    if item.dtype.is_complex:
        parts = [_FLOATS[value_class](order), _FLOATS[value_class](order)]
        array = np.stack(parts, -1).view(np.complex128)
    elif item.dtype.is_floating_point:
        array = _FLOATS[value_class](order)
    elif item.bounds is not None:
        array = rng.integers(*item.bounds, item.elements, endpoint=True)
    else:
        array = _integers(value_class, order)
    return torch.from_numpy(array.reshape(item.sizes)).to(item.dtype)


def fill(case: Case, recipe: Recipe) -> Values:
    """Valid values for a static case. At least one input is of the recipe's class; others may be ordinary."""
    rng = np.random.default_rng(recipe.seed)
    numbers = [leaf for call in case.calls for leaf in call.leaves() if type(leaf) in (int, float)]
    scalars = [number for number in numbers if math.isfinite(number)] or [0, 1]
    count = len(case.inputs)
    # Special values go wrong in pairs, as inf - inf does.
    chosen = rng.random(count) < (1.0 if rng.random() < (0.75 if recipe.value_class == "special" else 0.4) else 0.3)
    if count:
        chosen[rng.integers(count)] = True
    values = tuple(
        elements(item, recipe.value_class if special else "ordinary", rng, [0, *scalars])
        for item, special in zip(case.inputs, chosen, strict=True)
    )
    return validity.conform(case, values)
