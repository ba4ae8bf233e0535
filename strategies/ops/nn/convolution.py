"""Convolutions."""

import math

from difftest.core import dtypes
from difftest.core.strides import Shape
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import rule

_GROUPS = (2, 2, 2, 3, 3, 4, 4, 5, 8, 16, 17, 32)
_MULTIPLIERS = (1, 1, 1, 2, 3)


def _follow_record(d: Draw) -> None:
    """A record shows its kind of convolution only through its weight."""
    if (weight := d.recorded_tensor("weight")) is None:
        return
    groups, kernel = d.recorded.get("groups", 1), weight.sizes[2:]
    d.recorded |= {"spatial dims": len(kernel), "kernel_size": kernel, "1x1": set(kernel) == {1}}
    d.recorded |= {"grouped": groups > 1, "depthwise": groups > 1 and weight.sizes[1] == 1}
    if {"stride", "padding"} <= d.recorded.keys():
        still = (1,) * len(kernel), (0,) * len(kernel)
        d.recorded["1x1 moves"] = (d.recorded["stride"], d.recorded["padding"]) != still


def _channels(d: Draw, transposed: bool) -> tuple[int, int, int]:
    """Groups, and the input and output channels of each."""
    groups = d.pick("groups", _GROUPS) if d.flag("grouped", 45) else 1
    d.scale_room(1 / groups)
    if groups > 1 and d.flag("depthwise", 40):
        return groups, 1, d.pick("channel multiplier", _MULTIPLIERS)
    whole, each = d.recorded_size("weight", 0), d.recorded_size("weight", 1)
    hints = (whole and whole // d.recorded.get("groups", 1), each)
    ins, outs = hints if transposed else hints[::-1]
    found = d.size("input channels", 1, recorded=ins), d.size("output channels", 1, recorded=outs)
    # The input holds only one of the two, and so does the output.
    d.scale_room(math.sqrt(min(found)))
    return groups, *found


def _least(span: int, stride: int, padding: int) -> int:
    """The shortest input that fills a window. The windows must not all miss it, or oneDNN crashes."""
    return max(span - 2 * padding, stride if padding >= span else 1)


def _least_transposed(span: int, stride: int, padding: int, extra: int) -> int:
    """The shortest input that leaves an output once the padding is cut off."""
    return 1 + math.ceil((2 * padding + 1 - span - extra) / stride)


@rule("""convolution convolution_backward conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding
    conv_transpose1d conv_transpose2d.input conv_transpose3d.input""")
def convolution(d: Draw) -> Arguments:
    _follow_record(d)
    rank = neural.named_rank(d) or d.pick("spatial dims", (1, 1, 2, 2, 2, 2, 2, 3))
    # Eager has integer kernels only for the plain convolution.
    general = dtypes.inexact(d.dtype)
    transposed = general and d.flag("transposed", 25) if d.has("transposed") else d.has("output_padding")
    ones, zeros = (1,) * rank, (0,) * rank
    pointwise = d.flag("1x1", 30)
    kernel = ones if pointwise else neural.kernel_size(d, rank)
    moves = not pointwise or d.flag("1x1 moves", 30)
    word = d.pick("padding", ("valid", "same", "same", "same")) if d.type_of("padding") == "str" else None

    def window(name: str, pool: Shape, varies: bool) -> Shape:
        return neural.per_dim(d, name, [pool] * rank) if moves and varies else pool[:1] * rank

    stride = window("stride", neural.STRIDES, word != "same")
    padding = window("padding", neural.PADDINGS, word is None)
    dilation = window("dilation", neural.DILATIONS, general)
    spans, extra = neural.spans(kernel, dilation), zeros
    if transposed:
        extra = neural.per_dim(d, "output_padding", [range(max(p)) for p in zip(stride, dilation, strict=True)])
        lows = [_least_transposed(*dim) for dim in zip(spans, stride, padding, extra, strict=True)]
        d.scale_room(1 / math.prod(stride))
    else:
        lows = [1 if word == "same" else _least(*dim) for dim in zip(spans, stride, padding, strict=True)]
    # Set the least input aside first: unlike a drawn size, it cannot give way to the channels.
    least = math.prod(max(low, 1 + 2 * pad) for low, pad in zip(lows, padding, strict=True))
    d.scale_room(1 / least / math.sqrt(math.prod(kernel)))
    groups, ins, outs = _channels(d, transposed)
    d.scale_room(math.prod(max(low, 1) for low in lows) ** 0.5)
    sizes = neural.spatial(d, "input", lows)
    batch = neural.batch(d, "input", rank, optional=not d.has("transposed"))
    filters = (groups * ins, outs) if transposed else (groups * outs, ins)
    named: Arguments = {
        "input": d.tensor("input", (*batch, groups * ins, *sizes)),
        "weight": d.tensor("weight", (*filters, *kernel)),
        "bias": neural.optional(d, "bias", (groups * outs,)),
        "stride": neural.spelled(d, "stride", stride),
        "padding": word or neural.spelled(d, "padding", padding),
        "dilation": neural.spelled(d, "dilation", dilation),
        "transposed": transposed,
        "output_padding": extra,
        "groups": groups,
    }
    if d.has("output_mask"):
        biased = d.present("bias_sizes", 70)
        named["bias_sizes"] = (groups * outs,) if biased else None
        named["output_mask"] = neural.output_mask(d, (True, True, biased))
    return neural.with_gradient(d, named)
