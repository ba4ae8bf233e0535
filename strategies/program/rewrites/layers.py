"""Normalisation, softmax and activations, written by hand."""

import math
from collections.abc import Callable, Sequence

import torch

from difftest.core import dtypes
from difftest.core.case import Formula
from difftest.strategies.program.rewrites.writer import Writer, pattern
from difftest.strategies.program.sketch import Term

_EPSILONS = (1e-5, 1e-5, 1e-6, 1e-12, 0.1)


@pattern(3)
def layer_norm(w: Writer) -> Term:
    x, length = w.rows()
    centred = x - x.mean([-1], True)
    squares = w.either(lambda: centred.pow(2), lambda: centred * centred)
    shifted = squares.mean([-1], True) + w.pick(*_EPSILONS)
    normed = centred / shifted.sqrt() if w.chance(70) else centred * shifted.rsqrt()
    normed = normed * w.input(length)
    return normed + w.input(length) if w.chance(70) else normed


@pattern(2)
def rms_norm(w: Writer) -> Term:
    x, length = w.rows()
    wide = x if w.dtype is torch.float32 or w.chance(50) else x.to(torch.float32)
    shifted = wide.pow(2).mean([-1], True) + w.pick(*_EPSILONS)
    forms = (lambda: wide * shifted.rsqrt(), lambda: wide / shifted.sqrt(), lambda: wide * shifted.sqrt().reciprocal())
    normed = w.either(*forms)
    return w.input(length) * (normed if wide is x else normed.to(w.dtype))


@pattern()
def standardised(w: Writer) -> Term:
    x, _ = w.rows()
    spread = x.var([-1], correction=w.pick(0, 1), keepdim=True)
    return (x - x.mean([-1], True)) / (spread + w.pick(*_EPSILONS)).sqrt()


@pattern()
def residual_norm(w: Writer) -> Term:
    *front, length = w.sizes(3)
    total = w.input(*front, length) + w.input(*front, length)
    total = total + w.input(length) if w.chance(50) else total
    return total.layer_norm([total.size(-1)], w.input(length), w.input(length))


@pattern(3)
def scaled_softmax(w: Writer) -> Term:
    rows, length = w.sizes(2)
    x, factor = w.input(rows, length), w.pick(w.scale(), -2.0, w.input(rows, 1), w.input())
    first = isinstance(factor, Term) and w.chance(40)
    scaled = w.call("mul", factor, x) if first else w.call(w.pick("mul", "div"), x, factor)
    scaled = scaled.to(w.pick(*dtypes.FLOATS)) if w.chance(40) else scaled
    return w.call(w.pick("softmax", "softmax", "log_softmax"), scaled, -1)


@pattern()
def softmax_by_hand(w: Writer) -> Term:
    x, _ = w.rows()
    shifted = x - x.amax([-1], True)
    powers = shifted.exp()
    total = powers.sum([-1], True)
    return powers / total if w.chance(60) else shifted - total.log()


@pattern(3)
def activation(w: Writer) -> Term:
    x, length = w.rows()
    x = x + w.input(length) if w.chance(30) else x
    forms: Sequence[Callable[[], Term]] = (
        lambda: x * 0.5 * ((x / math.sqrt(2)).erf() + 1.0),
        lambda: x * 0.5 * (((x + x.pow(3) * 0.044715) * math.sqrt(2 / math.pi)).tanh() + 1.0),
        lambda: x * (x * 1.702).sigmoid(),
        lambda: x * x.sigmoid(),
        lambda: x * (x + 3).clamp(0, 6) / 6,
        lambda: (x + 3).clamp(0, 6) / 6,
        lambda: x.gt(0).where(x, x * 0.1),
        lambda: x.relu().clamp(w.pick(-1.0, 0.5), 6.0),
        lambda: x.maximum(w.number(-0.5)).minimum(w.number(1.0)),
        lambda: x.abs().sqrt().reciprocal(),
    )
    return w.either(*forms)


@pattern()
def gated_halves(w: Writer) -> Term:
    rows, length = w.sizes(2)
    halves = w.input(rows, 2 * length).chunk(2, -1)
    return w.call(w.pick("silu", "gelu", "sigmoid"), halves[0]) * halves[1]


@pattern()
def rotary_embedding(w: Writer) -> Term:
    batch, heads, length, pairs = w.sizes(4)
    x = w.input(batch, heads, length, 2 * pairs)
    half = Formula("//", x.size(-1), 2)
    turned = w.call("cat", [x.slice(-1, half).neg(), x.slice(-1, None, half)], -1)
    return x * w.input(length, 2 * pairs) + turned * w.input(length, 2 * pairs)
