"""Random operators."""

import torch

from difftest.core import dtypes
from difftest.strategies import operands, scalars
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops import factory
from difftest.strategies.rules import rule

_WIDTHS = (1.0, 1.0, 2.0, 0.5, 0.02, 10.0, 1e-3)
_CENTRES = (0.0, 0.0, 1.0, -1.0, 0.5, -2.5, 100.0)

rule("rand randn")(factory.sized)


@rule("rand_like randn_like bernoulli")
def like(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self"))}


@rule("bernoulli_.float")
def bernoulli(d: Draw) -> Arguments:
    return like(d) | {"p": d.number("p", scalars.PROBABILITIES)}


@rule("uniform_")
def uniform(d: Draw) -> Arguments:
    low = d.pick("from", _CENTRES)
    return like(d) | {"from": low, "to": low + d.pick("width", (*_WIDTHS, 0.0))}


@rule("normal_")
def normal(d: Draw) -> Arguments:
    return like(d) | {"mean": d.number("mean", _CENTRES), "std": d.number("std", (*_WIDTHS, 0.0))}


@rule("exponential_")
def exponential(d: Draw) -> Arguments:
    return like(d) | {"lambd": d.number("lambd", _WIDTHS)}


def _whole_range(dtype: torch.dtype) -> tuple[int, int]:
    """The ends of the run of whole numbers that `dtype` holds exactly."""
    if dtypes.inexact(dtype):
        most = int(1 / dtypes.unit(dtype))
        return -most, most
    return (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


@rule("randint randint.low")
def randint(d: Draw) -> Arguments:
    least, most = _whole_range(d.dtype)
    lows = [low for low in (0, 0, 1, -1, -5, 100, 2**24 + 1, 2**53 + 1) if least <= low <= most]
    low = d.pick("low", lows) if d.has("low") else 0
    high = min(low + d.pick("width", (2, 2, 1, 3, 10, 100, 1000, 2**31, 2**40)), most + 1)
    return {"low": low, "high": high, "size": operands.sizes_argument(d, "size")}


@rule("randperm")
def randperm(d: Draw) -> Arguments:
    return {"n": d.size("n", high=min(_whole_range(d.dtype)[1], 2**20))}


@rule("native_dropout dropout")
def dropout(d: Draw) -> Arguments:
    train = d.pick("train", (True, True, True, False, *[None] * (d.stem == "native_dropout")))
    named = {"input": d.tensor("input", d.shape("input")), "train": train}
    return named | {"p": d.number("p", scalars.PROBABILITIES)}


@rule("native_dropout_backward")
def dropout_backward(d: Draw) -> Arguments:
    shape = d.shape("grad_output")
    return {
        "grad_output": d.tensor("grad_output", shape),
        "mask": d.tensor("mask", shape, torch.bool),
        "scale": d.number("scale", (2.0, 1 / 0.9, 1.0, 10.0, 0.0)),
    }
