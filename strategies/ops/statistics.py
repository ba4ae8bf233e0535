"""Quantiles, histograms and covariances."""

from dataclasses import replace

import torch

from difftest.core.case import InputRef
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_QUANTILES = (0.5, 0.0, 1.0, 0.25, 0.75, 0.9, 0.1, 0.99, 1 / 3)
_RANGES = ((0.0, 1.0), (-1.0, 1.0), (-2.0, 2.0), (-3.0, 5.0), (0.5, 2.5), (0.1, 0.7), (-100.0, 100.0))
_BINS = (1, 2, 3, 4, 5, 7, 10, 16, 100)


@rule("quantile")
@minor("quantile.scalar nanquantile nanquantile.scalar")
def quantile(d: Draw) -> Arguments:
    shape = d.shape("self", low=1)
    return {
        "self": d.tensor("self", shape),
        "q": d.number("q", _QUANTILES) if d.type_of("q") == "float" else d.tensor("q", d.shape("q", 0, 1, low=1)),
        "dim": d.dim("dim", len(shape)) if d.present("dim", 75) else None,
        "interpolation": d.pick("interpolation", ("linear", "linear", "lower", "higher", "midpoint", "nearest")),
    }


@rule("histc")
def histc(d: Draw) -> Arguments:
    """A range of 0 to 0 stands for that of the data."""
    low, high = d.pick("range", _RANGES) if d.present("range", 70) else (0, 0)
    return {"self": d.any_tensor("self"), "bins": d.pick("bins", _BINS), "min": low, "max": high}


@minor("histogram.bin_ct histogram.bins_tensor")
def histogram(d: Draw) -> Arguments:
    shape, bins = d.shape("self"), d.pick("bins", _BINS)
    named = {"self": d.tensor("self", shape), "weight": d.tensor("weight", shape) if d.present("weight") else None}
    if d.has("range"):
        return named | {"bins": bins, "range": d.pick("range", _RANGES) if d.present("range") else None}
    return named | {"bins": d.tensor("bins", (bins + 1,), allowed=layouts.DISTINCT)}


@minor("histogramdd")
def histogramdd(d: Draw) -> Arguments:
    axes = range(d.pick("axes", (1, 2, 2, 3)))
    points = d.shape("points", 1, 2)
    given = d.present("range")
    return {
        "self": d.tensor("self", (*points, len(axes))),
        "bins": [d.pick(f"bins {axis}", _BINS[:-2]) for axis in axes],
        "range": [end for axis in axes for end in d.pick(f"range {axis}", _RANGES)] if given else None,
        "weight": d.tensor("weight", points) if d.present("weight") else None,
    }


@rule("bincount")
def bincount(d: Draw) -> Arguments:
    shape = (d.size("length"),)
    weights = d.pick("weights dtype", (torch.float32, torch.float64, torch.float16)) if d.present("weights") else None
    return {
        "self": d.tensor("self", shape),
        "weights": weights and d.tensor("weights", shape, weights),
        "minlength": d.pick("minlength", (0, 0, 1, 5, 64, 300)),
    }


@minor("cov corrcoef")
def covariance(d: Draw) -> Arguments:
    variables = () if d.flag("one variable", 20) else (d.size("variables", 1, 65),)
    count = d.size("observations", low=2)
    named: Arguments = {"self": d.tensor("self", (*variables, count))}
    if not d.has("correction"):
        return named
    real = d.dtype.to_real() if d.dtype.is_complex or d.dtype.is_floating_point else torch.float32
    named["aweights"] = d.tensor("aweights", (count,), real) if d.present("aweights", 40) else None
    named["fweights"] = _frequencies(d, count) if d.present("fweights", 40) else None
    return named | {"correction": d.pick("correction", (1, 1, 0, -1))}


def _frequencies(d: Draw, count: int) -> InputRef:
    found = d.tensor("fweights", (count,), torch.int64)
    d.inputs[-1] = replace(d.inputs[-1], bounds=(1, 5))
    return found
