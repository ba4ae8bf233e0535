"""Random operators."""

import torch

from difftest.core import dtypes
from difftest.strategies import operands, scalars
from difftest.strategies.draw import UNBOUNDED, Arguments, Draw
from difftest.strategies.ops import factory
from difftest.strategies.ops.pointwise import unary
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_WIDTHS = (1.0, 1.0, 2.0, 0.5, 0.02, 10.0, 1e-3)
_CENTRES = (0.0, 0.0, 1.0, -1.0, 0.5, -2.5, 100.0)

rule("rand randn")(factory.sized)
rule("rand_like randn_like bernoulli")(unary)
rule("bernoulli_.float", p=scalars.PROBABILITIES)(unary)
rule("normal_", mean=_CENTRES, std=(*_WIDTHS, 0.0))(unary)
rule("exponential_", lambd=_WIDTHS)(unary)
minor("cauchy_", median=_CENTRES, sigma=_WIDTHS)(unary)
minor("log_normal_", mean=(0.0, 1.0, -1.0, 0.5), std=(1.0, 0.5, 0.25, 0.02))(unary)
minor("geometric_", p=(0.5, 0.25, 0.9, 0.75, 0.999))(unary)


@rule("uniform_")
def uniform(d: Draw) -> Arguments:
    low = d.pick("from", _CENTRES)
    return unary(d) | {"from": low, "to": low + d.pick("width", (*_WIDTHS, 0.0))}


def _whole_range(dtype: torch.dtype) -> tuple[int, int]:
    """The ends of the run of whole numbers that `dtype` holds exactly."""
    if dtypes.inexact(dtype):
        most = int(1 / dtypes.unit(dtype))
        return -most, most
    return (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


@rule("randint randint.low")
@minor("randint_like randint_like.low_dtype")
def randint(d: Draw) -> Arguments:
    least, most = _whole_range(d.dtype)
    lows = [low for low in (0, 0, 1, -1, -5, 100, 2**24 + 1, 2**53 + 1) if least <= low <= most]
    low = d.pick("low", lows) if d.has("low") else 0
    high = min(low + d.pick("width", (2, 2, 1, 3, 10, 100, 1000, 2**31, 2**40)), most + 1)
    if d.has("self"):
        return unary(d) | {"low": low, "high": high, "dtype": d.dtype if d.present("dtype", 25) else None}
    return {"low": low, "high": high, "size": operands.sizes_argument(d, "size")}


@rule("multinomial")
def multinomial(d: Draw) -> Arguments:
    shape, replacement = d.shape("self", 1, 2, low=1), d.flag("replacement")
    d.scale_room(shape[-1])
    count = 1 if d.flag("one sample", 40) else d.size("num_samples", 1, UNBOUNDED if replacement else shape[-1])
    return {"self": d.tensor("self", shape, allowed=layouts.DISTINCT), "num_samples": count, "replacement": replacement}


@minor("rrelu")
def rrelu(d: Draw) -> Arguments:
    training = d.dtype is not torch.float16 and d.flag("training")  # the CPU draws no float16 slopes
    lower = d.pick("lower", (0.125, 0.0, 0.1, 0.5, -1.0))
    upper = lower + d.pick("width", (0.25, 0.25, 1.0, 0.1, 0.0))
    return unary(d) | {"lower": lower, "upper": upper, "training": training}


@rule("randperm")
def randperm(d: Draw) -> Arguments:
    return {"n": d.size("n", high=min(_whole_range(d.dtype)[1], 2**20))}


@rule("native_dropout dropout")
@minor("alpha_dropout")
@minor("feature_dropout feature_alpha_dropout", min_rank=2)
def dropout(d: Draw, min_rank: int = 0) -> Arguments:
    unset = (None,) if d.type_of("train").startswith("Optional") else ()
    train = d.pick("train", (True, True, True, False, *unset))
    named = {"input": d.tensor("input", d.shape("input", min_rank)), "train": train}
    return named | {"p": d.number("p", scalars.PROBABILITIES)}


@rule("native_dropout_backward")
def dropout_backward(d: Draw) -> Arguments:
    shape = d.shape("grad_output")
    return {
        "grad_output": d.tensor("grad_output", shape),
        "mask": d.tensor("mask", shape, torch.bool),
        "scale": d.number("scale", (2.0, 1 / 0.9, 1.0, 10.0, 0.0)),
    }
