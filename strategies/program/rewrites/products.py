"""Products and convolutions, with what follows them."""

from collections.abc import Callable, Sequence

import torch

from difftest.core.context import settings
from difftest.strategies.program.rewrites.writer import Writer, pattern
from difftest.strategies.program.sketch import Term


@pattern(4)
def product(w: Writer) -> Term:
    batch, rows, length, columns = w.sizes(4)
    rows = 1 if w.chance(15) else rows  # as in decoding one token
    a, b = w.input(rows, length), w.input(length, columns)
    bias = w.input(*w.pick((columns,), (rows, columns), (1, columns), (rows, 1)))
    forms: Sequence[Callable[[], Term]] = (
        lambda: a.mm(b) + bias,
        lambda: bias + a.mm(b),
        lambda: w.activated(bias.addmm(a, b)),
        lambda: w.activated(bias.baddbmm(w.input(batch, rows, length), w.input(batch, length, columns))),
        lambda: w.input(length, rows).transpose(0, 1) @ b * w.scale(),
        lambda: (a / w.scale()) @ w.input(columns, length).t() + bias,
        lambda: (a @ b).transpose(0, 1),
        lambda: w.input(1, rows, length).bmm(w.input(1, length, columns)) + bias,
        lambda: w.input(batch, rows, length).reshape([-1, length]).mm(b).reshape([batch, rows, -1]),
    )
    return w.either(*forms)


@pattern(2)
def linear_layers(w: Writer) -> Term:
    batch, rows, length, columns = w.sizes(4)
    x, biased = w.input(*w.pick((rows, length), (batch, rows, length))), w.chance(60)

    def layer(source: Term) -> Term:
        return source.linear(w.input(columns, length), w.input(columns) if biased else None)

    forms: Sequence[Callable[[], Term]] = (
        lambda: w.activated(layer(x)),
        lambda: w.call(w.pick("add", "sub", "mul", "div"), layer(x), w.input(columns)),
        lambda: layer(x).silu() * layer(x),
        lambda: w.call("cat", [layer(x), layer(x), layer(x)], -1),
        lambda: layer(w.input(batch, length, rows).permute([0, 2, 1])),
        lambda: layer(w.input(batch, rows, length)).permute([0, 2, 1]),
    )
    return w.either(*forms)


@pattern()
def two_products(w: Writer) -> Term:
    """As in a recurrent cell."""
    w.under(settings.ONLY_AUTOTUNED)
    rows, first, second, columns = w.sizes(4)
    return w.input(rows, first).mm(w.input(first, columns)) + w.input(rows, second).mm(w.input(second, columns))


@pattern(2)
def one_token(w: Writer) -> Term:
    """Products of one row or of one batch, as in decoding."""
    w.under(settings.OPTIONAL)
    rows, columns = w.sizes(2)
    length = w.pick(8, 17, 24, 32)  # a decomposition takes products of up to 16 first
    forms: Sequence[Callable[[], Term]] = (
        lambda: w.input(1, length).linear(w.input(columns, length), w.input(columns)),
        lambda: w.input(columns).addmm(w.input(1, length), w.input(length, columns)),
        lambda: w.input(1, length) @ w.input(length, columns),
        lambda: w.input(1, rows, length).bmm(w.input(1, length, columns)),
        lambda: w.input(1, 1, length) @ w.input(1, columns, length).transpose(1, 2),
    )
    return w.activated(w.either(*forms))


@pattern()
def weighted_features(w: Writer) -> Term:
    """A small layer for each feature of each sample."""
    w.under(settings.OPTIONAL, public_names=True)
    batch, features, length, columns = w.sizes(4)
    operands = [w.input(batch, features, length), w.input(batch, features, length, columns)]
    return w.call("einsum", "bni,bnio->bno", operands) + w.input(features, columns)


@pattern(3)
def frozen_linear(w: Writer) -> Term:
    """Inductor packs a constant weight for oneDNN, and then fuses what follows. In float32 it mostly leaves it."""
    w.under(w.pick(settings.ONLY_FROZEN, settings.ONLY_FROZEN, settings.FROZEN))
    w.prefer(torch.bfloat16)
    batch, rows, length, columns = w.sizes(4)
    front = (batch, rows) if w.chance(25) else (rows,)
    x, weight = w.input(*front, length), w.input(columns, length)
    forms: Sequence[Callable[[], Term]] = (
        lambda: x.linear(weight) + w.input(columns),
        lambda: (x.linear(weight) + w.input(columns)).relu(),
        lambda: w.activated(x.linear(weight, w.input(columns))),
        lambda: x.linear(weight, w.input(columns)) + x.linear(w.input(columns, length)).relu(),
    )
    return w.either(*forms)


@pattern(3)
def projections(w: Writer) -> list[Term]:
    """Layers that read one input, as those for query, key and value do."""
    w.under(w.pick(settings.FROZEN, settings.FROZEN, settings.FROZEN, settings.OPTIONAL))
    rows, length, columns = w.sizes(3)
    x, biased = w.input(rows, length), w.chance(45)
    others = columns if w.chance(60) else w.sizes(1)[0]
    widths = (columns, others, others)[: w.pick(2, 3, 3, 3)]
    return [x.linear(w.input(width, length), w.input(width) if biased else None) for width in widths]


@pattern(3)
def weights_in_bytes(w: Writer) -> list[Term]:
    """One layer, or three that read one input, with int8 weights and a scale for each column."""
    w.prefer(torch.bfloat16)
    batch, rows, length, columns = w.sizes(4)
    length = length if w.chance(5) else w.pick(16, 32)  # as models have it, and as the kernel for bytes expects
    count, in_rows = w.pick(1, 3), w.chance(50)
    if count > 1:
        w.under(settings.FROZEN)
    # The activations come first, since a module holds every input but the first.
    x = w.input(*((batch, rows) if count == 1 and in_rows else (rows,)), length).relu()

    def layer() -> Term:
        weight = w.input(columns, length, dtype=torch.int8)
        return (x.linear(weight.to(w.dtype)) if in_rows else x @ weight.t().to(w.dtype)) * w.input(columns)

    def stored_as_read() -> Term:
        return x @ w.input(length, columns, dtype=torch.int8).to(w.dtype) * w.input(columns)

    chosen = layer if count == 1 else w.pick(layer, stored_as_read)
    return [chosen() for _ in range(count)]


@pattern()
def partial_and_whole(w: Writer) -> tuple[Term, Term]:
    """The extreme of each row beside that of the tensor, as quantisation takes them. Only a large one is rewritten."""
    x, which = w.input(64, w.pick(64, 65)), w.pick("max", "min")
    x = x.abs() if w.chance(50) else x
    return w.call(f"a{which}", x, [w.pick(0, 1)], w.chance(50)), w.call(w.pick(which, f"a{which}"), x)


@pattern(4)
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
    return w.activated(y) if w.chance(45) else y


def _same_size(w: Writer, x: Term, channels: int) -> Term:
    """A convolution whose result can be added to its input."""
    kernel, bias = w.pick(1, 3), w.input(channels) if w.chance(60) else None
    return x.conv2d(w.input(channels, channels, kernel, kernel), bias, [1, 1], [kernel // 2] * 2)


@pattern(3)
def residual_block(w: Writer) -> Term:
    """As in ResNet and MobileNet, for inference."""
    w.under(settings.FROZEN)
    batch, channels, *_ = w.sizes(4)
    x = w.input(batch, channels, *w.sizes(2))
    y = _same_size(w, x, channels)
    if w.chance(35):
        return w.either(y.relu6, y.hardtanh, lambda: y.hardtanh(-0.5, 2.0), y.leaky_relu)
    shortcut = x if w.chance(25) else w.either(lambda: _same_size(w, x, channels), x.relu)
    total = y + shortcut if w.chance(50) else shortcut + y
    return total.relu() if w.chance(50) else total


@pattern(2)
def frozen_statistics(w: Writer) -> Term:
    """A layer and a batch norm that keeps its statistics, as in fine-tuning. A pass folds the norm into the weight."""
    w.under(settings.OPTIONAL, public_names=w.chance(50))
    batch, channels, *sizes = w.sizes(4)
    if w.chance(25):
        y = w.input(batch, sizes[0]).linear(w.input(channels, sizes[0]), w.input(channels))
    else:
        y = _same_size(w, w.input(batch, channels, *sizes), channels)
    weight, bias, mean, variance = (w.input(channels) for _ in range(4))
    return y.batch_norm(weight, bias, mean, variance, False, 0.1, 1e-5, False)


@pattern()
def fused_update(w: Writer) -> Term:
    """A step of an optimiser."""
    sizes = w.sizes(2)
    weight, moment, spread = (w.input(*sizes) for _ in range(3))
    return weight + moment / (spread.abs().sqrt() + 1e-3 if w.chance(50) else spread) * w.pick(-0.1, 0.5)
