"""Padding, in every mode."""

import math

import torch

from difftest.core import dtypes
from difftest.core.strides import Shape
from difftest.strategies import scalars
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import rule

_AMOUNTS = (0, 0, 1, 1, 1, 2, 2, 3, 4, 7)
_CROPS = (-1, -1, -2, -3)
_MODES = ("constant", "constant", "reflect", "replicate", "circular")


def _amounts(d: Draw, name: str, rank: int) -> Shape:
    """The amounts before and after each padded dimension, starting from the last."""
    if isinstance(hint := d.recorded.get(name), tuple):
        d.recorded["crops"] = min(hint, default=0) < 0
    pool = (*_AMOUNTS, *_CROPS) if d.flag("crops", 30) else _AMOUNTS
    amounts = neural.per_dim(d, name, [pool] * (2 * rank))
    d.scale_room(1 / math.prod(1 + max(amount, 0) / 3 for amount in amounts))
    return amounts


def _least_sizes(mode: str, amounts: Shape) -> list[int]:
    """The least size of each padded dimension at which cropping leaves the elements that padding copies."""
    found = []
    for pair in zip(amounts[::2], amounts[1::2], strict=True):
        widest = max(*pair, 0)
        copied = {"constant": 0, "replicate": 1, "reflect": widest + 1, "circular": max(widest, 1)}[mode]
        found.append(copied - sum(min(amount, 0) for amount in pair))
    return found[::-1]


def _padded_dims(d: Draw, pool: Shape) -> int:
    if isinstance(hint := d.recorded.get("pad"), tuple):
        d.recorded["padded dims"] = len(hint) // 2
    return d.pick("padded dims", pool)


@rule("constant_pad_nd")
def constant(d: Draw) -> Arguments:
    amounts = _amounts(d, "pad", _padded_dims(d, (1, 1, 1, 1, 2, 2, 2, 2, 3, 4, 0)))
    lows = _least_sizes("constant", amounts)
    shape = d.shape("self", len(lows))
    shape = tuple(map(max, shape, [0] * (len(shape) - len(lows)) + lows))
    return {"self": d.tensor("self", shape), "pad": amounts} | ({} if d.has("mode") else {"value": d.scalar("value")})


def _copying(d: Draw, name: str, mode: str, rank: int) -> Arguments:
    amounts = _amounts(d, name, rank)
    sizes = neural.spatial(d, "self", _least_sizes(mode, amounts))
    return {"self": d.tensor("self", (*neural.planes(d, "self", rank), *sizes)), name: amounts}


@rule("reflection_pad1d reflection_pad2d reflection_pad3d", mode="reflect")
@rule("reflection_pad1d_backward reflection_pad2d_backward", mode="reflect")
@rule("replication_pad1d replication_pad2d replication_pad3d replication_pad2d_backward", mode="replicate")
def from_edges(d: Draw, mode: str) -> Arguments:
    return neural.with_gradient(d, _copying(d, "padding", mode, neural.named_rank(d) or 1))


@rule("pad")
def any_mode(d: Draw) -> Arguments:
    # Eager has no kernel that reflects or replicates these.
    plain = d.dtype in (torch.bool, *dtypes.FLOAT8)
    mode = d.pick("mode", ("constant", "circular") if plain else _MODES)
    if mode != "constant":
        return _copying(d, "pad", mode, _padded_dims(d, (1, 1, 2, 2, 2, 3))) | {"mode": mode, "value": None}
    # The value is a float whatever the dtype, so it cannot hold the largest integers.
    pool = [
        float(value)
        for value in scalars.pool(d.dtype, d.dtype.is_complex)
        if not (type(value) is int and value > 2**53)
    ]
    choose = d.number if d.dtype in dtypes.FLOATS else d.pick
    return constant(d) | {"mode": mode, "value": choose("value", pool) if d.present("value") else None}
