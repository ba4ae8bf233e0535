"""The distributions of random operators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from difftest.core import dtypes


@dataclass(frozen=True, slots=True)
class Placing:
    """Where each drawn element lies in its own distribution: between the quantiles `below` and `above`."""

    below: torch.Tensor
    above: torch.Tensor
    possible: torch.Tensor
    discrete: bool


# From the call's arguments by name, and the outputs of several runs stacked along a new first dimension.
Law = Callable[[Mapping[str, Any], list[torch.Tensor]], Placing]


def _number(value: Any) -> torch.Tensor:
    return torch.as_tensor(value, dtype=torch.float64)


def _continuous(drawn: torch.Tensor, cdf: Callable[[torch.Tensor], torch.Tensor], size: Any, possible: Any) -> Placing:
    blur = 4 * dtypes.unit(drawn.dtype) * (drawn.double().abs() + size) + dtypes.smallest(drawn.dtype)
    value = drawn.double()
    below, above = (
        cdf(value - blur).nan_to_num(0.0).clamp(0, 1),
        cdf(value + blur).nan_to_num(1.0).clamp(0, 1),
    )
    return Placing(below, above, possible(value, blur), discrete=False)


def _uniform(named: Mapping[str, Any], outputs: list[torch.Tensor]) -> Placing:
    low, high = named.get("from", 0.0), named.get("to", 1.0)
    drawn = torch.view_as_real(outputs[0]) if outputs[0].is_complex() else outputs[0]
    # The upper end is not held against it: rounding a wider draw to 16 bits reaches it.
    return _continuous(
        drawn,
        lambda x: (x - low) / (high - low),
        abs(high - low),
        lambda x, blur: (x >= low - blur) & (x <= high + blur),
    )


def _normal(named: Mapping[str, Any], outputs: list[torch.Tensor]) -> Placing:
    mean, std, drawn = _number(named.get("mean", 0.0)), _number(named.get("std", 1.0)), outputs[0]
    if drawn.is_complex():
        drawn, std = torch.view_as_real(drawn), std / 2**0.5
    tame = (mean.abs() + 16 * std) < dtypes.limits(drawn.dtype).max
    found = _continuous(
        drawn,
        lambda x: torch.special.ndtr((x - mean) / std),
        mean.abs() + std,
        lambda x, blur: ((x - mean).abs() <= 16 * std + blur) & x.isfinite() | ~tame,
    )
    return Placing(found.below * tame, found.above.where(tame, 1.0), found.possible, discrete=False)


def _exponential(named: Mapping[str, Any], outputs: list[torch.Tensor]) -> Placing:
    rate = named["lambd"]
    return _continuous(outputs[0], lambda x: -torch.expm1(-rate * x), 1 / rate, lambda x, _: x >= 0)


def _coin(heads: torch.Tensor, chance: torch.Tensor, known: Any, possible: torch.Tensor) -> Placing:
    below, above = torch.where(heads, 1 - chance, 0.0), torch.where(heads, 1.0, 1 - chance)
    known = torch.as_tensor(known)
    return Placing(below.where(known, 0.0), above.where(known, 1.0), possible & ((above > below) | ~known), True)


def _bernoulli(named: Mapping[str, Any], outputs: list[torch.Tensor]) -> Placing:
    chance, drawn = _number(named["p"] if "p" in named else named["self"]), outputs[0].double()
    # 1 - chance may round to 1, and a generator of 24 bits may draw exactly 0.
    chance = chance.where(chance == 0, chance.clamp(min=1e-9))
    return _coin(drawn == 1, chance, True, (drawn == 0) | (drawn == 1))


def _dropout(named: Mapping[str, Any], outputs: list[torch.Tensor]) -> Placing:
    source, drawn, keep = named["input"], outputs[0], 1 - named["p"]
    scaled = source.to(dtypes.wide(source.dtype)) * (1 / keep if keep else 0.0)
    limits = dtypes.limits(drawn.dtype)
    plain = (scaled.abs() > 4 * limits.tiny) & (scaled.abs() < limits.max / 2)
    kept = drawn != 0
    possible = ~kept | ((drawn - scaled).abs() <= 4 * limits.eps * scaled.abs()) | ~plain
    if len(outputs) > 1:  # the mask
        possible &= (outputs[1].bool() == kept) | ~plain
    return _coin(kept, _number(keep), plain, possible)


def _integers(named: Mapping[str, Any], outputs: list[torch.Tensor]) -> Placing:
    low, high, drawn = named.get("low", 0), named.get("high", named.get("n")), outputs[0]
    if drawn.is_floating_point():
        place = drawn.double() - low
        possible = (place >= 0) & (place < float(high - low)) & (place == place.floor())
    else:  # a double cannot tell large integers apart, and the difference may wrap
        possible = (drawn.long() >= low) & (drawn.long() < high)
        place = (drawn.long() - low).double() % 2.0**64
    return Placing(place / float(high - low), (place + 1) / float(high - low), possible, discrete=True)


def _permutation(named: Mapping[str, Any], outputs: list[torch.Tensor]) -> Placing:
    whole = (outputs[0].double().sort(-1).values == torch.arange(named["n"])).all(-1, keepdim=True)
    first = _integers(named, [outputs[0][:, :1]])  # the elements of one run depend on each other
    return Placing(first.below, first.above, first.possible & whole, discrete=True)


LAWS: dict[str, Law] = {
    **dict.fromkeys(("rand", "rand_like", "uniform"), _uniform),
    **dict.fromkeys(("randn", "randn_like", "normal"), _normal),
    **dict.fromkeys(("dropout", "native_dropout"), _dropout),
    **dict.fromkeys(("randint", "randint_like"), _integers),
    "bernoulli": _bernoulli,
    "exponential": _exponential,
    "randperm": _permutation,
}
