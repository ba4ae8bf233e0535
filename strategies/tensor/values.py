"""Value recipes. A draw is only a class and a seed; NumPy fills in the elements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from difftest.core import dtypes
from difftest.core.case import Case, Input, Values
from difftest.core.runtime import tensors
from difftest.semantics import validity
from difftest.strategies.tensor import matrices

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Recipe:
    """All that `fill` needs to make a case's values. The engine passes recipes around in place of tensors."""

    value_class: str = "ordinary"
    seed: int = 0


@dataclass(frozen=True, slots=True)
class _Filler:
    """The random generator for one input's elements, with the facts about the input that a value class needs."""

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
        """Puts special values at one place (often an end), along one row, at a few places or at most places."""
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


def _exp_range(f: _Filler) -> Floats:
    edge = math.log(dtypes.limits(f.dtype).max)
    reach = f.choose((edge * 1.3, 30.0, 115.0))
    if f.rng.random() < 0.3:
        return f.normal() * 3 + f.choose((reach, -reach))
    return f.rng.uniform(-reach, reach, f.count)


def _large_mean(f: _Filler) -> Floats:
    return f.normal() + f.choose((1, 1, -1)) * math.pow(dtypes.unit(f.dtype), -f.choose((0.4, 0.55, 0.7)))


def _extremes(f: _Filler) -> Floats:
    most = dtypes.limits(f.dtype).max
    if f.rng.random() < 0.5:
        return f.sprinkle((most, -most, most / 2, dtypes.limits(f.dtype).tiny))
    return f.magnitudes(math.sqrt(most) / 4, min(math.sqrt(most) * 64, most))


def _outliers(f: _Filler) -> Floats:
    """The few activations of a trained model that are hundreds or thousands of times the rest."""
    size = min(f.choose((300.0, 2000.0, 15_000.0)), dtypes.limits(f.dtype).max)
    return f.sprinkle((size, -size, size / 3))


def _special(f: _Filler) -> Floats:
    pool = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 0.5, -2.0)
    return np.array(pool)[f.rng.integers(len(pool), size=f.count)]


_FLOATS: dict[str, Callable[[_Filler], Floats]] = {
    "ordinary": lambda f: f.normal() * f.choose((1.0, 1.0, 3.0, 0.3)),
    "positive": lambda f: f.rng.uniform(0.05, f.choose((1.0, 3.0)), f.count),
    "negative": lambda f: -f.rng.uniform(0.05, f.choose((1.0, 5.0)), f.count),
    "wide": lambda f: f.magnitudes(1e-4, f.choose((10.0, 1e3, 3e4))),
    "ties": lambda f: np.round(f.normal() * f.choose((0.0, 1.0, 1.0, 3.0))) + f.choose((0.0, 0.0, 1.0)),
    "halves": lambda f: np.round(f.normal() * 5) / 2,
    "scalar": lambda f: f.sprinkle(f.scalars),
    "zeros": lambda f: f.sprinkle((0.0, -0.0)),
    "nan": lambda f: f.sprinkle((math.nan,)),
    "inf": lambda f: f.sprinkle((math.inf, -math.inf, -math.inf)),
    "special": _special,
    "tiny": lambda f: f.normal() * f.choose((1e-3, 1e-5, 1e-8, 1e-12, 1e-20)),
    "subnormal": lambda f: f.magnitudes(dtypes.smallest(f.dtype), dtypes.limits(f.dtype).tiny),
    "exp-range": _exp_range,
    "extremes": _extremes,
    "large-mean": _large_mean,
    "tiny-variance": lambda f: 1 + f.normal() * f.choose((1e-2, 1e-3, dtypes.unit(f.dtype) * 8)),
}
VALUE_CLASSES = (*_FLOATS, "masked", "outliers")
_IGNORED = -100  # PyTorch's default `ignore_index`
_TILE_WIDTHS = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
# Values on which gradients are well conditioned enough to be compared.
MODERATE = ("ordinary", "positive", "negative", "ties", "halves", "scalar", "zeros")
# For a forward-mode or second derivative. Differences need finite results, and tell for themselves where they hold.
DIFFERENTIABLE = (*["positive"] * 4, *["ordinary"] * 3, "negative", "zeros", "halves", "exp-range", "wide", "wide")
# Most value sets are finite and distinct, since an all-NaN output hides everything.
POOL = (*["ordinary"] * 6, "positive", "positive", "negative", "scalar", "wide", "nan", "inf", *[*_FLOATS][1:])


def _integers(value_class: str, f: _Filler) -> NDArray[np.generic]:
    if f.dtype is torch.bool:
        uniform = value_class not in ("ordinary", "wide", "halves")
        base = f.rng.random(f.count) < (f.choose((0.0, 1.0)) if uniform else 0.5)
        return f.sprinkle((0, 1), base) if uniform and value_class != "ties" else base
    least, most = torch.iinfo(f.dtype).min, min(torch.iinfo(f.dtype).max, 2**63 - 1)

    def between(low: int, high: int) -> NDArray[np.int64]:
        return f.rng.integers(max(low, least), min(high, most), f.count, endpoint=True)

    reach = int(f.choose((4, 12, 100)))
    if value_class == "positive":
        return between(1, reach)
    if value_class == "negative":
        return between(-reach, -1) if least else between(most - reach, most)
    if value_class in ("ties", "zeros", "tiny", "subnormal", "tiny-variance"):
        return between(-1, 2)
    if value_class == "special":
        return f.rng.choice(np.array((least, most, 0, 1, -1 if least else 2), dtype=np.int64), f.count)
    if value_class in ("extremes", "inf"):
        return f.sprinkle((least, most, least + 1, most - 1, -1 if least else 1), between(-2, 2))
    if value_class in ("large-mean", "exp-range"):  # past what a float16, float32 or float64 holds exactly
        edge = int(f.choose([edge for edge in (64, 2**11, 2**24, 2**53) if edge < most][-2:]))
        return between(edge, edge + 40) * int(f.choose((1, 1, -1 if least else 1)))
    if value_class in ("wide", "nan"):
        return between(least, most) >> f.rng.integers(0, f.dtype.itemsize * 8 - 2, f.count)
    whole = [int(value) + step for value in f.scalars for step in (0, 0, -1, 1) if least <= int(value) + step <= most]
    return f.sprinkle(whole or [0], between(-reach, reach)) if value_class == "scalar" else between(-reach, reach)


def _indices(rng: np.random.Generator, low: int, high: int, count: int) -> NDArray[np.int64]:
    """In a long range, half lie at its ends or beside the start of a block, which chance would never pick."""
    found = rng.integers(low, high, count, endpoint=True)
    widths = [width for width in _TILE_WIDTHS if low <= width < high]
    if len(widths) < 2 or high > 2**40:
        return found
    width = rng.choice(widths, count)
    edges = width * rng.integers(0, high // width + 1, endpoint=True) + rng.choice((-1, 0, 0, 1), count)
    return np.where(rng.random(count) < 0.5, edges.clip(low, high), found)


def holds_targets(item: Input) -> bool:
    """Whether an example's integers are a loss's classes, of which some are ignored and the rest are indices."""
    return item.bounds is not None and item.bounds[0] == _IGNORED and item.dtype in (torch.int64, torch.int32)


def _masked(item: Input, rng: np.random.Generator) -> torch.Tensor:
    """A mask, or scores to which one was added. Padding hides whole tiles at one end of some rows, but never a row."""
    longest = max(range(len(item.sizes)), key=lambda dim: (item.sizes[dim], dim))
    dim = longest if item.sizes[-1] < 2 or rng.random() < 0.3 else len(item.sizes) - 1
    length, rows = item.sizes[dim], (*item.sizes[:dim], 1, *item.sizes[dim + 1 :])
    tiles = [width for width in _TILE_WIDTHS if width < length]
    hidden = rng.choice([0, length // 2, length - 1, *tiles[-2:]], rows)
    hidden.flat[rng.integers(hidden.size)] = length - 1
    index = np.arange(length).reshape([length if at == dim else 1 for at in range(len(rows))])
    shown = torch.from_numpy(index >= hidden if rng.random() < 0.75 else index < length - hidden)
    if item.dtype is torch.bool:
        return shown
    lowest = -math.inf if rng.random() < 0.8 else dtypes.limits(item.dtype).min
    return torch.from_numpy(rng.standard_normal(item.sizes)).where(shown, lowest).to(item.dtype)


def _can_mask(item: Input) -> bool:
    return bool(item.sizes) and not item.blank and item.dtype in (torch.bool, *dtypes.FLOATS)


def _mask_among(inputs: Sequence[Input], rng: np.random.Generator) -> int:
    """The input that is likeliest to be a mask or to hold masked scores. Infinities in any other only give NaN."""
    fitting = [index for index, item in enumerate(inputs) if _can_mask(item)] or [0]
    masks = [index for index in fitting if inputs[index].dtype is torch.bool or "mask" in inputs[index].name]
    return int(rng.choice(masks or [fitting[0], fitting[0], fitting[-1], *fitting]))


def elements(
    item: Input, value_class: str, rng: np.random.Generator, scalars: Sequence[float] = (0, 1)
) -> torch.Tensor:
    """Dense values for one input."""
    if item.blank or not item.elements:
        return torch.full(item.sizes, tensors.poison(item.dtype), dtype=item.dtype)
    if value_class == "masked":
        return _masked(item, rng) if _can_mask(item) else elements(item, "ordinary", rng)
    filler = _Filler(rng, item.elements, item.sizes[-1] if item.sizes else 1, item.dtype, scalars)
    floats = _outliers if value_class == "outliers" else _FLOATS[value_class]
    array: NDArray[np.generic]
    if item.dtype.is_complex:
        parts = [floats(filler), floats(filler)]
        array = np.stack(parts, -1).view(np.complex128)
    elif item.state and item.dtype.is_floating_point:  # no trained module holds a NaN or 1e38
        array = _FLOATS[value_class if value_class in MODERATE else "ordinary"](filler) * item.state.scale
    elif item.dtype.is_floating_point:
        array = floats(filler)
    elif item.bounds is not None and holds_targets(item):
        array = _indices(rng, 0, max(item.bounds[1], 0), item.elements)
        array[rng.random(item.elements) < filler.choose((0.0, 0.2, 0.2, 0.6))] = _IGNORED
    elif item.bounds is not None:
        array = _indices(rng, *item.bounds, item.elements)
    else:
        array = _integers(value_class, filler)
    return torch.from_numpy(array.reshape(item.sizes)).to(item.dtype)


def fill(case: Case, recipe: Recipe) -> Values:
    """Valid values for a static case. At least one input is of the recipe's class; others may be ordinary."""
    rng = np.random.default_rng(recipe.seed)
    numbers = [leaf for call in case.calls for leaf in call.leaves() if type(leaf) in (int, float)]
    scalars = [number for number in numbers if math.isfinite(number)] or [0, 1]
    count = len(case.inputs)
    # Special values go wrong in pairs, as inf - inf does.
    all_chosen = 0.75 if recipe.value_class == "special" else 0.4
    chosen = rng.random(count) < (1.0 if rng.random() < all_chosen else 0.3)
    if count:
        arguments = [index for index, item in enumerate(case.inputs) if item.state is None] or range(count)
        chosen[arguments[rng.integers(len(arguments))]] = True
    if count and recipe.value_class == "masked":
        chosen = np.arange(count) == _mask_among(case.inputs, rng)
    values = tuple(
        elements(item, recipe.value_class if special else "ordinary", rng, [0, *scalars])
        for item, special in zip(case.inputs, chosen, strict=True)
    )
    return validity.conform(case, matrices.built(case, values, rng))
