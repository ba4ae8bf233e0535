"""Whole patterns as people write them, which compilers look for in order to rewrite them.

They follow the patterns that Inductor registers and that can fire on a CPU, the fusions of the ONNX exporter's
optimiser and of ONNX Runtime, and layers that people write by hand. `variations` then changes one thing.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from difftest.core import dtypes
from difftest.core.case import Formula
from difftest.strategies.choices import Choices
from difftest.strategies.program.sketch import Sketch, Term

T = TypeVar("T")
_SIZES = (2, 2, 3, 3, 4, 4, 5, 6, 8, 8, 16, 17)
_EPSILONS = (1e-5, 1e-5, 1e-6, 1e-12, 0.1)


class Writer:
    """What a pattern is written with. With `square`, all sizes are equal, so that a wrong dimension still fits."""

    def __init__(self, sketch: Sketch, choices: Choices, dtype: torch.dtype, square: bool) -> None:
        self.dtype, self.call, self.chance = dtype, sketch.call, choices.chance
        self._sketch, self._choices = sketch, choices
        self._only = self.pick(2, 3, 3, 4, 4) if square else None

    def pick(self, *options: T) -> T:
        return self._choices.one_of(options)

    def either(self, *forms: Callable[[], T]) -> T:
        """Writes one of these forms."""
        return self.pick(*forms)()

    def sizes(self, count: int) -> list[int]:
        """Sizes of 2 or more. Only the last two may be long."""
        return [self._only or self.pick(*_SIZES[: None if left <= 2 else 6]) for left in range(count, 0, -1)]

    def input(self, *sizes: int, dtype: torch.dtype | None = None) -> Term:
        return self._sketch.input(sizes, dtype or self.dtype)

    def rows(self) -> tuple[Term, int]:
        """An input of two or three dimensions, and the length of its rows."""
        sizes = self.sizes(self.pick(2, 3))
        return self.input(*sizes), sizes[-1]

    def number(self, value: float) -> Term:
        return self.call("full", [], value, dtype=self.dtype)

    def show(self, *terms: Term) -> None:
        """Returns these too, although later lines read them."""
        for line in (term.line for term in terms if term.line):
            line.shown = True


Pattern = Callable[[Writer], object]
PATTERNS: list[Pattern] = []  # each as often as its weight


def _pattern(weight: int = 1) -> Callable[[Pattern], Pattern]:
    def register(pattern: Pattern) -> Pattern:
        PATTERNS.extend([pattern] * weight)
        return pattern

    return register


# Attention.


def _heads(w: Writer, permuted: bool) -> tuple[Term, Term, Term, list[int]]:
    """Query, key and value, and the sizes of their scores. With `permuted`, the inputs have the sequence first."""
    batch, heads, queries, size = w.sizes(4)
    batch, keys = 1 if w.chance(20) else batch, queries if w.chance(60) else w.sizes(1)[0]
    shapes = [(batch, n, heads, size) if permuted else (batch, heads, n, size) for n in (queries, keys, keys)]
    q, k, v = (w.input(*shape).permute([0, 2, 1, 3]) if permuted else w.input(*shape) for shape in shapes)
    return q, k, v, [batch, heads, queries, keys]


def _scale(w: Writer) -> float:
    return w.pick(2.0, 8.0, math.sqrt(8), math.sqrt(3), 0.125, 0.5)


def _bias(w: Writer, scores: Sequence[int]) -> Term:
    batch, _, queries, keys = scores
    return w.input(*w.pick(scores, (batch, 1, queries, keys), (batch, 1, 1, keys), (queries, keys)))


def _dropped(w: Writer, weights: Term, percent: int = 40) -> Term:
    """Dropout as a model in inference calls it."""
    return weights.dropout(0.1, False) if w.chance(percent) else weights


@_pattern(6)
def attention(w: Writer) -> Term:
    q, k, v, sizes = _heads(w, w.chance(35))
    scores = q @ k.transpose(-2, -1)
    scores = scores / _scale(w) if w.chance(65) else scores * _scale(w)
    scores = scores + _bias(w, sizes) if w.chance(35) else scores
    return _dropped(w, scores.softmax(-1), 25) @ v


@_pattern(2)
def attention_in_float32(w: Writer) -> Term:
    q, k, v, sizes = _heads(w, permuted=True)
    scaled = w.pick("query", "scores", "", "")
    scores = (q / _scale(w) if scaled == "query" else q) @ k.transpose(-2, -1)
    scores = scores / _scale(w) if scaled == "scores" else scores
    scores = scores + _bias(w, sizes) if not scaled and w.chance(60) else scores
    weights = scores.softmax(-1) if w.dtype is torch.float32 else scores.to(torch.float32).softmax(-1).to(w.dtype)
    if not scaled and w.chance(50):
        w.show(k, v)  # for a cache
    return _dropped(w, weights) @ v


@_pattern(2)
def attention_with_padding(w: Writer) -> Term:
    q, k, v, (batch, _, queries, keys) = _heads(w, w.chance(70))
    scores = (q / _scale(w)) @ k.transpose(-2, -1) if w.chance(35) else q @ k.transpose(-2, -1) / _scale(w)
    if w.chance(40):
        hidden = w.input(batch, 1, w.pick(1, queries), keys, dtype=torch.bool)
        return scores.masked_fill(hidden, w.pick(-math.inf, -1e4)).softmax(-1) @ v
    hidden = w.input(batch, keys).eq(0).view([scores.size(0), 1, 1, -1]).expand([scores.size(d) for d in range(4)])
    return _dropped(w, w.call("masked_fill.Tensor", scores, hidden, w.number(-math.inf)).softmax(-1)) @ v


@_pattern(2)
def causal_attention(w: Writer) -> Term:
    permuted = w.chance(40)
    q, k, v, sizes = _heads(w, permuted)
    scores = q @ k.permute([0, 1, 3, 2]) / w.number(_scale(w))
    seen = w.input(1, 1, *sizes[2:], dtype=torch.bool)
    scores = seen.where(scores, w.number(dtypes.limits(w.dtype).min))
    if permuted:
        w.show(k, v)
    elif w.chance(70):
        scores = scores + _bias(w, sizes)
    return _dropped(w, scores.softmax(-1)) @ v


@_pattern(2)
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


@_pattern()
def decomposed_attention(w: Writer) -> Term:
    """As an exported model holds it."""
    q, k, v, sizes = _heads(w, permuted=True)
    root = _scale(w) ** -0.5
    scores = w.call("mul.Scalar", q, root) @ w.call("mul.Scalar", k.transpose(-2, -1), root)
    return (scores + _bias(w, sizes) if w.chance(50) else scores)._safe_softmax(-1) @ v


# Normalisation, softmax and activations.


@_pattern(3)
def layer_norm(w: Writer) -> Term:
    x, length = w.rows()
    centred = x - x.mean([-1], True)
    squares = w.either(lambda: centred.pow(2), lambda: centred * centred)
    shifted = squares.mean([-1], True) + w.pick(*_EPSILONS)
    normed = centred / shifted.sqrt() if w.chance(70) else centred * shifted.rsqrt()
    normed = normed * w.input(length)
    return normed + w.input(length) if w.chance(70) else normed


@_pattern(2)
def rms_norm(w: Writer) -> Term:
    x, length = w.rows()
    wide = x if w.dtype is torch.float32 or w.chance(50) else x.to(torch.float32)
    shifted = wide.pow(2).mean([-1], True) + w.pick(*_EPSILONS)
    forms = (lambda: wide * shifted.rsqrt(), lambda: wide / shifted.sqrt(), lambda: wide * shifted.sqrt().reciprocal())
    normed = w.either(*forms)
    return w.input(length) * (normed if wide is x else normed.to(w.dtype))


@_pattern()
def standardised(w: Writer) -> Term:
    x, _ = w.rows()
    spread = x.var([-1], correction=w.pick(0, 1), keepdim=True)
    return (x - x.mean([-1], True)) / (spread + w.pick(*_EPSILONS)).sqrt()


@_pattern()
def residual_norm(w: Writer) -> Term:
    *front, length = w.sizes(3)
    total = w.input(*front, length) + w.input(*front, length)
    total = total + w.input(length) if w.chance(50) else total
    return total.layer_norm([total.size(-1)], w.input(length), w.input(length))


@_pattern(3)
def scaled_softmax(w: Writer) -> Term:
    rows, length = w.sizes(2)
    x, factor = w.input(rows, length), w.pick(_scale(w), -2.0, w.input(rows, 1), w.input())
    first = isinstance(factor, Term) and w.chance(40)
    scaled = w.call("mul", factor, x) if first else w.call(w.pick("mul", "div"), x, factor)
    scaled = scaled.to(w.pick(*dtypes.FLOATS)) if w.chance(40) else scaled
    return w.call(w.pick("softmax", "softmax", "log_softmax"), scaled, -1)


@_pattern()
def softmax_by_hand(w: Writer) -> Term:
    x, _ = w.rows()
    shifted = x - x.amax([-1], True)
    powers = shifted.exp()
    total = powers.sum([-1], True)
    return powers / total if w.chance(60) else shifted - total.log()


@_pattern(3)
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


@_pattern()
def gated_halves(w: Writer) -> Term:
    rows, length = w.sizes(2)
    halves = w.input(rows, 2 * length).chunk(2, -1)
    return w.call(w.pick("silu", "gelu", "sigmoid"), halves[0]) * halves[1]


@_pattern()
def rotary_embedding(w: Writer) -> Term:
    batch, heads, length, pairs = w.sizes(4)
    x = w.input(batch, heads, length, 2 * pairs)
    half = Formula("//", x.size(-1), 2)
    turned = w.call("cat", [x.slice(-1, half).neg(), x.slice(-1, None, half)], -1)
    return x * w.input(length, 2 * pairs) + turned * w.input(length, 2 * pairs)


# Products and convolutions.


def _activated(w: Writer, x: Term) -> Term:
    return w.call(w.pick("relu", "gelu", "silu", "sigmoid", "tanh", "hardswish", "leaky_relu", "hardtanh"), x)


@_pattern(4)
def product(w: Writer) -> Term:
    batch, rows, length, columns = w.sizes(4)
    rows = 1 if w.chance(15) else rows  # as in decoding one token
    a, b = w.input(rows, length), w.input(length, columns)
    bias = w.input(*w.pick((columns,), (rows, columns), (1, columns), (rows, 1)))
    forms: Sequence[Callable[[], Term]] = (
        lambda: a.mm(b) + bias,
        lambda: bias + a.mm(b),
        lambda: a.mm(b) + w.input(rows, length).mm(w.input(length, columns)),
        lambda: _activated(w, bias.addmm(a, b)),
        lambda: _activated(w, bias.baddbmm(w.input(batch, rows, length), w.input(batch, length, columns))),
        lambda: w.input(length, rows).transpose(0, 1) @ b * _scale(w),
        lambda: (a / _scale(w)) @ w.input(columns, length).t() + bias,
        lambda: (a @ b).transpose(0, 1),
        lambda: w.input(1, rows, length).bmm(w.input(1, length, columns)) + bias,
        lambda: w.input(batch, rows, length).reshape([-1, length]).mm(b).reshape([batch, rows, -1]),
    )
    return w.either(*forms)


@_pattern(2)
def linear_layers(w: Writer) -> Term:
    batch, rows, length, columns = w.sizes(4)
    x, biased = w.input(*w.pick((rows, length), (batch, rows, length))), w.chance(60)

    def layer(source: Term) -> Term:
        return source.linear(w.input(columns, length), w.input(columns) if biased else None)

    forms: Sequence[Callable[[], Term]] = (
        lambda: _activated(w, layer(x)),
        lambda: w.call(w.pick("add", "sub", "mul", "div"), layer(x), w.input(columns)),
        lambda: layer(x).silu() * layer(x),
        lambda: w.call("cat", [layer(x), layer(x), layer(x)], -1),
        lambda: layer(w.input(batch, length, rows).permute([0, 2, 1])),
        lambda: layer(w.input(batch, rows, length)).permute([0, 2, 1]),
    )
    return w.either(*forms)


@_pattern(3)
def projections(w: Writer) -> list[Term]:
    """Layers that read one input, as those for query, key and value do. Their weights may be stored as bytes."""
    rows, length, columns = w.sizes(3)
    x, form = w.input(rows, length), w.pick("plain", "plain", "biased", "bytes", "bytes in rows")

    def layer(width: int) -> Term:
        if form == "bytes":
            return x @ w.input(length, width, dtype=torch.int8).to(w.dtype) * w.input(width)
        if form == "bytes in rows":
            return x.linear(w.input(width, length, dtype=torch.int8).to(w.dtype)) * w.input(width)
        return x.linear(w.input(width, length), w.input(width) if form == "biased" else None)

    others = columns if w.chance(60) else w.sizes(1)[0]
    return [layer(width) for width in (columns, others, others)[: w.pick(1, 2, 3, 3)]]


@_pattern()
def partial_and_whole(w: Writer) -> tuple[Term, Term]:
    """The extreme of each row beside that of the tensor, as quantisation takes them. Only a large one is rewritten."""
    x, which = w.input(64, w.pick(64, 65)), w.pick("max", "min")
    x = x.abs() if w.chance(50) else x
    return w.call(f"a{which}", x, [w.pick(0, 1)], w.chance(50)), w.call(w.pick(which, f"a{which}"), x)


@_pattern(4)
def convolution(w: Writer) -> Term:
    rank, kernel = w.pick(1, 2, 2, 2), w.pick(1, 2, 3)
    batch, channels, filters = w.sizes(5)[:3]
    x = w.input(batch, channels, *(size + 2 for size in w.sizes(rank + 2)[:rank]))
    x = x.constant_pad_nd([w.pick(0, 1, 2) for _ in range(2 * rank)]) if w.chance(20) else x
    transposed, bias = w.chance(15), w.input(filters) if w.chance(60) else None
    weight = w.input(*((channels, filters) if transposed else (filters, channels)), *[kernel] * rank)
    name = ("conv_transpose1d", "conv_transpose2d.input")[rank - 1] if transposed else f"conv{rank}d"
    y = w.call(name, x, weight, bias, [w.pick(1, 1, 2)] * rank, [w.pick(0, 1) if kernel > 1 else 0] * rank)
    if w.chance(60):
        affine = [w.input(filters), w.input(filters)] if w.chance(75) else [None, None]
        y = y.batch_norm(*affine, w.input(filters), w.input(filters), False, 0.1, 1e-5, False)
    elif w.chance(70):
        y = w.call(w.pick("add", "sub", "mul", "div"), y, w.pick(w.input(filters, *[1] * rank), 2.0))
    return _activated(w, y) if w.chance(45) else y


@_pattern()
def fused_update(w: Writer) -> Term:
    """A step of an optimiser."""
    sizes = w.sizes(2)
    weight, moment, spread = (w.input(*sizes) for _ in range(3))
    return weight + moment / (spread.abs().sqrt() + 1e-3 if w.chance(50) else spread) * w.pick(-0.1, 0.5)


# Splits and joins.


@_pattern(4)
def split_and_join(w: Writer) -> Term:
    *front, length = w.sizes(w.pick(2, 3))
    count, dim = w.pick(2, 3, 3, 4), w.pick(len(front), len(front), -1)
    x = w.input(*front, count * length)
    lengths = [length] * count if w.chance(60) else [1, *[length] * (count - 2), 2 * length - 1]
    split = w.either(
        lambda: x.split_with_sizes(lengths, dim), lambda: x.split(length, dim), lambda: x.chunk(count, dim)
    )
    pieces = [split[index] for index in range(count)]
    if w.chance(15):
        again = pieces[-1].split(max(length // 2, 1), dim)
        pieces[-1:] = [again[0], again[1]]
    elif w.chance(20):
        step = w.pick("relu", "tanh", "sigmoid")
        pieces = [w.call(step, piece) for piece in pieces]
    elif w.chance(20):
        pieces = [w.call(w.pick("view", "reshape"), piece, [piece.size(0), 1, -1]) for piece in pieces]
        dim = w.pick(0, 1)
    elif w.chance(25):
        pieces.insert(w.pick(0, 1, count), w.input(*front, length))
    return w.call(w.pick("cat", "cat", "cat", "stack"), pieces, dim)


@_pattern(2)
def unbind_and_join(w: Writer) -> Term:
    sizes = w.sizes(3)
    x, count = w.input(*sizes), sizes[0]
    forms: Sequence[Callable[[], list[Term]]] = (
        lambda: [whole[index] for whole in [x.unbind(0)] for index in range(count)],
        lambda: [x.select(0, index) for index in range(count)],
        lambda: [whole[index].squeeze(0) for whole in [x.split(1, 0)] for index in range(count)],
    )
    pieces = w.either(*forms)
    if w.chance(25):
        pieces.insert(w.pick(0, count), w.input(*sizes[1:]))
    if w.chance(25):
        return w.call("cat", [piece.unsqueeze(1) for piece in pieces], 1)
    return w.call(w.pick("stack", "cat"), pieces, w.pick(0, 1))


@_pattern(3)
def join_and_split(w: Writer) -> object:
    rows, first, second = w.sizes(3)
    a, b = w.input(rows, first), w.input(rows, second)
    joined = w.call("cat", [a, b], 1)
    if w.chance(40):
        parts = joined.split_with_sizes([a.size(1), b.size(1)], 1)
        return parts[0].neg(), parts[1] * 2
    if w.chance(70):
        return w.call("cat", [joined, joined.slice(1, 0, w.pick(1, first, first + 1, -1))], 1)
    return _activated(w, joined.view([-1]) if w.chance(50) else joined)


# Calls that undo each other, and constants.


@_pattern(3)
def there_and_back(w: Writer) -> Term:
    sizes = w.sizes(3)
    x = w.input(*sizes)
    there, back = w.pick(([1, 0, 2], [1, 0, 2]), ([1, 2, 0], [2, 0, 1]), ([0, 2, 1], [0, 2, 1]))
    forms: Sequence[Callable[[], Term]] = (
        lambda: x.permute(there).permute(back),
        lambda: x.view([-1, x.size(2)]).view([x.size(0), x.size(1), -1]),
        lambda: x.view([x.size(0), x.size(1), -1]),
        lambda: x.to(w.pick(*dtypes.FLOATS)).to(w.pick(w.dtype, *dtypes.FLOATS)),
        lambda: x.unsqueeze(1).squeeze(1),
        lambda: x.slice(1, 0, 2**63 - 1).slice(2, w.pick(0, 1), None),
        lambda: w.input(*sizes).slice_scatter(x, 1, 0, 2**63 - 1),
        lambda: x.constant_pad_nd([1, 1]).slice(2, 1, -1),
        lambda: x.constant_pad_nd(w.pick([0, 0], [1, -1])),
        lambda: x.repeat([1, 1, 1]),
        lambda: x.flip([1]).flip([1]),
        lambda: x.pow(1),
        lambda: x.split(x.size(1), 1)[0],
        lambda: x.detach(),
    )
    y = w.either(*forms)
    return w.either(y.sin, lambda: y * 2, lambda: y.add_(1.0), lambda: y.sum([1]))


@_pattern(4)
def constant(w: Writer) -> Term:
    sizes = w.sizes(2)
    x, dtype = w.input(*sizes), w.pick(w.dtype, w.dtype, torch.int64, torch.int32, torch.bool, torch.uint8)
    value: Any = w.pick(1, 1, 0, 2, 3, 2.5)
    if w.chance(40):
        filled = x.full_like(value, dtype=dtype)
    else:
        filled = w.call("full", [x.size(0), x.size(1)], value, dtype=dtype)
    forms: Sequence[Callable[[], Term]] = (
        lambda: filled.cumsum(w.pick(0, 1)) + x,
        lambda: w.call("scatter.value", filled, 1, w.input(sizes[0], 1, dtype=torch.int64), w.pick(1, 0, 5)) * x,
        lambda: w.call(w.pick("add", "sub", "mul", "div"), x, filled),
        lambda: filled.sum([w.pick(0, 1)]) + x.sum([0, 1]),
        lambda: filled.to(w.dtype) * x,
        lambda: x.gt(0).where(x, filled),
        lambda: filled.triu(1) + x,
    )
    return w.either(*forms)


@_pattern(2)
def positions(w: Writer) -> Term:
    """Masks, biases and one-hot rows that are made of ranges."""
    rows, length = w.sizes(2)
    x = w.input(rows, length) * 2
    across = w.call("arange", x.size(1))

    def down() -> Term:
        return w.call("arange", x.size(0)).unsqueeze(1)

    forms: Sequence[Callable[[], Term]] = (
        lambda: x.masked_fill(w.call("gt.Tensor", across, down()), -1e4).softmax(-1),
        lambda: x - (across - down()).abs() * 0.25,
        lambda: x * w.call("lt.Tensor", across, w.input(rows, 1, dtype=torch.int64)),
        lambda: x + (across * w.pick(0.5, -0.1, 1 / 3)).sin(),
        lambda: x.index([None, across.floor_divide(2)]),
        lambda: x + (across - w.pick(1, 3)).remainder(w.pick(2, 3, -3)),
    )
    return w.either(*forms)
