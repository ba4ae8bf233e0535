"""Average, max and adaptive pooling."""

import math

import torch

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.core.strides import Shape
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_DIVISORS = (1, 2, 3, 7, -2)
# 0 is rare, since no backward takes it.
_OUTPUT_SIZES = (*(1, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8) * 4, 0)
_MAXIMA = """max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices
    max_pool2d_with_indices_backward max_pool3d_with_indices_backward"""


@rule(_MAXIMA, maximum=True)
@rule("avg_pool1d avg_pool2d avg_pool2d_backward")
@rule("avg_pool3d avg_pool3d_backward", holds_kernel=True)  # eager refuses an input smaller than the kernel
def sliding(d: Draw, maximum: bool = False, holds_kernel: bool = False) -> Arguments:
    rank = neural.named_rank(d) or 1
    kernel = neural.kernel_size(d, rank)
    if "stride" in d.recorded:
        d.recorded["stride is left out"] = not d.recorded["stride"]
    left_out = d.flag("stride is left out", 20)
    stride = kernel if left_out else neural.per_dim(d, "stride", [neural.STRIDES] * rank)
    padding = neural.per_dim(d, "padding", [range(size // 2 + 1) for size in kernel])
    dilation = neural.per_dim(d, "dilation", [neural.DILATIONS] * rank) if d.has("dilation") else (1,) * rank
    ceil_mode = d.flag("ceil_mode", 40)
    lows = [
        # A dilated window must not step over the whole input: its maximum and index would be of nothing.
        max(span - 2 * pad - (step - 1 if ceil_mode else 0), gap if pad else 1)
        for span, pad, step, gap in zip(neural.spans(kernel, dilation), padding, stride, dilation, strict=True)
    ]
    d.scale_room(1 / math.sqrt(math.prod(kernel)))
    sizes = neural.spatial(d, "self", kernel if holds_kernel else lows)
    named: Arguments = {
        "self": _input(d, sizes, maximum),
        "kernel_size": neural.spelled(d, "kernel_size", kernel),
        "stride": () if left_out else neural.spelled(d, "stride", stride),
        "padding": neural.spelled(d, "padding", padding),
        "dilation": neural.spelled(d, "dilation", dilation),
        "ceil_mode": ceil_mode,
    }
    if d.has("divisor_override"):
        overridden = d.present("divisor_override", 25)
        named["divisor_override"] = d.pick("divisor_override", _DIVISORS) if overridden else None
    return _with_saved(d, named, maximum)


@rule("""adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d
    _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward""")
@rule("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d adaptive_max_pool2d_backward", maximum=True)
def adaptive(d: Draw, maximum: bool = False) -> Arguments:
    rank = neural.named_rank(d) or 1
    if (gradient := d.recorded_tensor("grad_output")) is not None:
        d.recorded["output_size"] = gradient.sizes[-rank:]
    pool = _OUTPUT_SIZES[:-1] if d.has("grad_output") else _OUTPUT_SIZES
    # Eager takes complex numbers only when it can hand the call to `mean`.
    output = neural.per_dim(d, "output_size", [(1,) if d.dtype.is_complex else pool] * rank)
    sizes = neural.spatial(d, "self", (1,) * rank)
    if d.flag("windows are even", 20):
        sizes = tuple(-(-size // max(count, 1)) * max(count, 1) for size, count in zip(sizes, output, strict=True))
    d.scale_room(1 / math.sqrt(max(math.prod(output), 1)))
    return _with_saved(d, {"self": _input(d, sizes, maximum), "output_size": output}, maximum)


@minor("fractional_max_pool2d fractional_max_pool3d")
def fractional(d: Draw) -> Arguments:
    """The windows start where `random_samples` say, so the operator itself draws nothing."""
    rank = neural.named_rank(d) or 1
    kernel = neural.per_dim(d, "kernel_size", [(1, 2, 2, 3, 3)] * rank)
    # Eager works out the starts in the input's dtype.
    sizes = neural.spatial(d, "self", [size + 1 for size in kernel], 6 if d.dtype.itemsize == 2 else 257)
    output = [d.integer(f"output_size {dim}", 1, sizes[dim] - kernel[dim]) for dim in range(rank)]
    *batch, channels = neural.planes(d, "self", rank)
    return {
        "self": d.tensor("self", (*batch, channels, *sizes)),
        "kernel_size": kernel,
        "output_size": output,
        "random_samples": d.tensor("random_samples", (*(batch or [1]), channels, rank)),
    }


@minor("max_unpool2d max_unpool3d")
def unpool(d: Draw) -> Arguments:
    rank = neural.named_rank(d) or 1
    stride = neural.per_dim(d, "stride", [(1, 2, 2, 3)] * rank)
    d.scale_room(1 / math.prod(stride))
    sizes = neural.spatial(d, "self", (1,) * rank)
    shape = (*neural.planes(d, "self", rank), *sizes)
    return {
        "self": d.tensor("self", shape),
        "indices": d.tensor("indices", shape, torch.int64, layouts.DISTINCT),
        "output_size": [size * step for size, step in zip(sizes, stride, strict=True)],
        "stride": stride,
        "padding": neural.per_dim(d, "padding", [(0, 0, 1)] * rank),
    }


def _layouts(d: Draw, rank: int, maximum: bool) -> frozenset[str]:
    # Eager refuses an unbatched volume that looks like a channels-last image. For channels-last
    # integers it keeps the indices in the input's own dtype, and refuses what they cannot count.
    narrow = not dtypes.inexact(d.dtype) and d.dtype.itemsize < 4
    refused = maximum and (narrow or (neural.named_rank(d), rank) == (3, 4))
    return layouts.ANY - {"channels-last"} if refused else layouts.ANY


def _input(d: Draw, sizes: Shape, maximum: bool) -> InputRef:
    shape = (*neural.planes(d, "self", len(sizes)), *sizes)
    return d.tensor("self", shape, allowed=_layouts(d, len(shape), maximum))


def _with_saved(d: Draw, named: Arguments, maximum: bool) -> Arguments:
    allowed = _layouts(d, len(d[named["self"]].sizes), maximum)
    named = neural.with_gradient(d, named, allowed=allowed)
    if d.has("indices"):
        shape = d[named["grad_output"]].sizes
        named["indices"] = d.tensor("indices", shape, torch.int64, allowed & layouts.DISTINCT)
    return named
