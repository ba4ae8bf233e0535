"""What a compiler simplifies away: calls that undo each other, constants and ranges."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from difftest.core import dtypes
from difftest.strategies.program.rewrites.writer import Writer, pattern
from difftest.strategies.program.sketch import Term


@pattern(3)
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


@pattern(4)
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


@pattern(2)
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
