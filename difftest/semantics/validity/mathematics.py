"""Repairs for special functions, statistics and signals."""

import math
from types import SimpleNamespace

import torch

from difftest.core import dtypes
from difftest.semantics.validity.table import probabilities, repairs, replace, wrap

# Eager's zeta function counts up from a negative argument one at a time.
_LEAST_COUNTED_FROM = -100
_MOST_BINS = 100
_LARGEST_BINNED = 1e4
_WEIGHTS = (2.0**-10, 2.0**10)
_WINDOW = (0.125, 8.0)


def _within(tensor: torch.Tensor, least: float, most: float) -> None:
    """Makes each element a positive number between these."""
    replace(tensor, (tensor >= least) & (tensor <= most), tensor.nan_to_num(1.0).abs().clamp(least, most))


@repairs("polygamma special_polygamma special_zeta")
def _few_terms(a: SimpleNamespace) -> None:
    start = getattr(a, "other", a.self)
    if isinstance(start, torch.Tensor) and start.dtype.is_signed and not start.is_complex():
        near = ~(start < _LEAST_COUNTED_FROM)
        replace(start, near, start.double().nan_to_num(neginf=0.0).fmod(_LEAST_COUNTED_FROM))


@repairs("mvlgamma special_multigammaln")
def _within_domain(a: SimpleNamespace) -> None:
    """It is documented as undefined up to (p - 1) / 2."""
    if not a.self.is_complex():
        wide = a.self.double()
        replace(a.self, ~(wide <= (a.p - 1) / 2), wide.abs().nan_to_num().fmod(64) + a.p)


@repairs("igamma igammac special_gammainc special_gammaincc")
def _not_negative(a: SimpleNamespace) -> None:
    for operand in (a.self, a.other):
        if operand.is_floating_point():
            operand.abs_()


@repairs("gcd")
def _has_magnitude(a: SimpleNamespace) -> None:
    """The least integer's magnitude overflows."""
    for operand in (a.self, a.other):
        if operand.dtype in dtypes.INTEGERS and operand.dtype.is_signed:
            operand.clamp_(min=torch.iinfo(operand.dtype).min + 1)


@repairs("lcm")
def _product_fits(a: SimpleNamespace) -> None:
    if (dtype := torch.result_type(a.self, a.other)) in dtypes.INTEGERS:
        for operand in (a.self, a.other):
            operand.copy_(operand.long().fmod(math.isqrt(torch.iinfo(dtype).max) + 1))


def _no_nan(tensor: torch.Tensor) -> None:
    if tensor.is_floating_point():
        replace(tensor, ~tensor.isnan(), torch.zeros(()))


@repairs("mode unique_dim _unique2")
def _ordered(a: SimpleNamespace) -> None:
    """These sort to find equal elements, and no order is defined among NaNs."""
    _no_nan(a.self)


@repairs("isin")
def _unique_if_assumed(a: SimpleNamespace) -> None:
    for name in ("elements", "test_elements") if a.assume_unique else ():
        if (tensor := getattr(a, name, None)) is not None:
            numbers, seen = tensor.flatten().tolist(), set()
            unused = (number for number in range(2 * len(numbers)) if number not in numbers)
            for place, number in enumerate(numbers):
                if number in seen:
                    numbers[place] = next(unused)
                seen.add(numbers[place])
            if numbers != tensor.flatten().tolist():
                tensor.copy_(torch.tensor(numbers, dtype=tensor.dtype).view(tensor.shape))


@repairs("quantile nanquantile")
def _shares(a: SimpleNamespace) -> None:
    if isinstance(a.q, torch.Tensor):
        probabilities(a.q)


@repairs("histc histogram histogramdd")
def _finite_range(a: SimpleNamespace) -> None:
    """The edges must be finite and in order, and so must the values that give them."""
    given = isinstance(a.bins, torch.Tensor)
    if given or (a.min == a.max if hasattr(a, "min") else a.range is None):
        edges = a.bins if given else a.self
        edges.nan_to_num_().clamp_(-_LARGEST_BINNED, _LARGEST_BINNED)
    if given and not bool((a.bins.diff() > 0).all()):
        ordered = a.bins.sort().values
        a.bins.copy_(ordered if bool((ordered.diff() > 0).all()) else torch.arange(len(ordered)) - len(ordered) // 2)


@repairs("bincount")
def _bins(a: SimpleNamespace) -> None:
    wrap(a.self, _MOST_BINS)


@repairs("cov")
def _observation_weights(a: SimpleNamespace) -> None:
    if a.aweights is not None:
        _within(a.aweights, *_WINDOW)


@repairs("multinomial")
def _enough_categories(a: SimpleNamespace) -> None:
    """A negative weight becomes zero, unless that leaves too few categories to draw from."""
    zero = a.self <= 0
    _within(a.self, *_WEIGHTS)
    enough = (~zero).sum(-1, keepdim=True) >= (1 if a.replacement else a.num_samples)
    a.self.masked_fill_(zero & enough, 0)


@repairs("istft")
def _invertible_window(a: SimpleNamespace) -> None:
    """The frames' sum is divided by that of the window's squares."""
    if a.window is not None and not a.window.is_complex():
        _within(a.window, *_WINDOW)
