"""Attention, in the forms that models write and that Inductor fuses."""

import math
from collections.abc import Sequence

import torch

from difftest.core import dtypes
from difftest.strategies.program.rewrites.writer import Writer, pattern
from difftest.strategies.program.sketch import Term


def _heads(w: Writer, permuted: bool, single: int = 20) -> tuple[Term, Term, Term, list[int]]:
    """Query, key and value, and the sizes of their scores. With `permuted`, the inputs have the sequence first.

    `single` percent have a batch of one, which needs no copy before a product and so has patterns of its own.
    """
    batch, heads, queries, size = w.sizes(4)
    batch, keys = 1 if w.chance(single) else batch, queries if w.chance(60) else w.sizes(1)[0]
    shapes = [(batch, n, heads, size) if permuted else (batch, heads, n, size) for n in (queries, keys, keys)]
    q, k, v = (w.input(*shape).permute([0, 2, 1, 3]) if permuted else w.input(*shape) for shape in shapes)
    return q, k, v, [batch, heads, queries, keys]


def _bias(w: Writer, scores: Sequence[int]) -> Term:
    batch, _, queries, keys = scores
    return w.input(*w.pick(scores, (batch, 1, queries, keys), (batch, 1, 1, keys), (queries, keys)))


def _dropped(w: Writer, weights: Term, percent: int = 40) -> Term:
    """Dropout as a model in inference calls it."""
    return weights.dropout(0.1, False) if w.chance(percent) else weights


def _cast(x: Term, dtype: torch.dtype, now: torch.dtype) -> Term:
    return x if dtype is now else x.to(dtype)


@pattern(5)
def attention(w: Writer) -> Term:
    q, k, v, sizes = _heads(w, w.chance(40))
    scores = q @ k.transpose(-2, -1)
    scores = scores / w.scale() if w.chance(55) else scores * w.scale()
    scores = scores + _bias(w, sizes) if w.chance(25) else scores
    return _dropped(w, scores.softmax(-1), 25) @ v


@pattern()
def attention_of_images(w: Writer) -> Term:
    """One projection holds query, key and value, so none of them is contiguous."""
    batch, heads, length, size = w.sizes(4)
    parts = w.input(batch, length, 3, heads, size).permute([2, 0, 3, 1, 4]).unbind(0)
    return _dropped(w, (parts[0] @ parts[1].transpose(-2, -1) * w.scale()).softmax(-1)) @ parts[2]


@pattern(2)
def attention_of_an_encoder(w: Writer) -> Term:
    """As BERT has it. In 16 bits, its mask may stay in float32."""
    if wide := w.chance(60):
        w.prefer(torch.bfloat16, torch.float16)
    q, k, v, (batch, _, _, keys) = _heads(w, permuted=True, single=10)
    mask = w.input(batch, 1, 1, keys, dtype=torch.float32 if wide else None)
    weights = _dropped(w, (q @ k.transpose(-2, -1) / w.scale() + mask).softmax(-1))
    return _cast(weights, w.dtype, mask.dtype) @ v


@pattern(4)
def attention_in_float32(w: Writer) -> Term:
    """The softmax is taken in float32, and the second product in float16."""
    w.prefer(torch.float16)
    w.needs.gradients = w.chance(60)
    q, k, v, _ = _heads(w, permuted=True, single=0)
    scores = (q / w.scale()) @ k.transpose(-2, -1) if w.chance(50) else q @ k.transpose(-2, -1) / w.scale()
    weights = _dropped(w, _cast(scores, torch.float32, w.dtype).softmax(-1))
    return _cast(weights, w.dtype, torch.float32) @ v


@pattern(6)
def attention_without_scale(w: Writer) -> Term:
    """As T5 has it, with a bias for positions, and with the key and value returned for a cache."""
    if w.chance(45):
        w.prefer(torch.bfloat16, torch.float16)
    q, k, v, sizes = _heads(w, permuted=True)
    scores, biased = q @ k.permute([0, 1, 3, 2]), w.chance(67)
    scores = scores + _bias(w, sizes) if biased else scores
    if not biased or w.chance(50):
        w.show(k, v)
    weights = _cast(scores, torch.float32, w.dtype).softmax(-1)
    return _dropped(w, _cast(weights, w.dtype, torch.float32)) @ v


@pattern(3)
def attention_with_padding(w: Writer) -> Term:
    q, k, v, (batch, _, queries, keys) = _heads(w, w.chance(85), single=10)
    scores = (q / w.scale()) @ k.transpose(-2, -1) if w.chance(50) else q @ k.transpose(-2, -1) / w.scale()
    if w.chance(25):
        hidden = w.input(batch, 1, w.pick(1, queries), keys, dtype=torch.bool)
        return scores.masked_fill(hidden, w.pick(-math.inf, -1e4)).softmax(-1) @ v
    kept = w.input(batch, keys, dtype=w.pick(torch.bool, torch.bool, w.dtype))
    hidden = kept.eq(0).view([scores.size(0), 1, 1, -1]).expand([scores.size(d) for d in range(4)])
    return _dropped(w, w.call("masked_fill.Tensor", scores, hidden, w.number(-math.inf)).softmax(-1)) @ v


@pattern(2)
def causal_attention(w: Writer) -> Term:
    permuted = w.chance(40)
    q, k, v, sizes = _heads(w, permuted)
    scores = q @ k.permute([0, 1, 3, 2]) / w.number(w.scale())
    seen = w.input(1, 1, *sizes[2:], dtype=torch.bool)
    scores = seen.where(scores, w.number(dtypes.limits(w.dtype).min))
    if permuted:
        w.show(k, v)
    elif w.chance(70):
        scores = scores + _bias(w, sizes)
    return _dropped(w, scores.softmax(-1)) @ v


@pattern(2)
def attention_of_batches(w: Writer) -> Term:
    batch, heads, length, size = w.sizes(4)
    if w.chance(65):
        q, k, v = (w.input(batch, length, size) for _ in range(3))
        return _dropped(w, q.bmm(k.transpose(1, 2)).softmax(-1)).bmm(v)
    given = [w.input(batch, heads, length, size) for _ in range(3)]
    q, k, v = (x.view([-1, x.size(2), x.size(3)]) for x in given)
    front = [given[0].size(dim) for dim in range(3)]
    scores = q.bmm(k.transpose(1, 2)).view([*front, -1]) + w.input(batch, 1, length, length)
    return scores.view([q.size(0), q.size(1), -1]).softmax(-1).bmm(v).view([*front, -1])


@pattern(2)
def decomposed_attention(w: Writer) -> Term:
    """As an exported model holds it."""
    q, k, v, sizes = _heads(w, permuted=True)
    root = w.scale() ** -0.5
    scores = w.call("mul.Scalar", q, root) @ w.call("mul.Scalar", k.transpose(-2, -1), root)
    return (scores + _bias(w, sizes) if w.chance(50) else scores)._safe_softmax(-1) @ v
