"""Translates convolutions, products, pools, normalisation and losses into MegEngine source."""

import math
from collections.abc import Sequence

import torch

from difftest.backends.megengine.operands import FLOATS, Operand, Site, need, translates

_REDUCTIONS = ("none", "mean", "sum")
_FLOAT32 = (torch.float32,)
# MegEngine's CTC loss is a Python loop of some forty operators for each frame. More would be taken for a hang.
_MOST_FRAMES = 40


def _each(values: Sequence[int], count: int) -> tuple[int, ...]:
    return tuple(values) * count if len(values) == 1 else tuple(values)


def _missing(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    """The axes of size 1 that bring a shape up to this rank. MegEngine takes no unbatched or 1d inputs."""
    return (1,) * (rank - len(shape))


def _mode(site: Site) -> str:
    """The argument that stops MegEngine from accumulating float16 in float16."""
    return ", compute_mode='float32'" if site.dtype is torch.float16 else ""


@translates("conv1d conv2d conv3d conv_transpose1d conv_transpose2d.input conv_transpose3d.input convolution")
def convolution(site: Site) -> str:
    x, weight, groups = site.input, site.weight, site.groups
    given = len(weight.shape) - 2
    site.only(FLOATS if given < 3 else _FLOAT32, x, weight, site.bias)
    transposed = site.arguments.get("transposed", "transpose" in site.stem)
    need(not (transposed and given == 3 and groups > 1), "transposed 3d convolution in groups")
    rank, flat = max(given, 2), _missing(weight.shape, 4)
    options = {"stride": 1, "padding": 0, "dilation": 1} | ({"output_padding": 0} if transposed else {})
    named = {key: _each(site.arguments[key], given) + (usual,) * len(flat) for key, usual in options.items()}
    pairs = zip(named.get("output_padding", ()), named["stride"], strict=False)
    need(all(padding < stride for padding, stride in pairs), "output padding as long as the stride")
    batch = _missing(x.shape, len(weight.shape))
    # The groups have an axis of their own, and the bias is added as it is.
    split = (groups, weight.shape[0] // groups) if groups > 1 else weight.shape[:1]
    operands = [x.reshape(*batch, *x.shape, *flat), weight.reshape(*split, *weight.shape[1:], *flat)]
    if site.bias:
        operands.append(site.bias.reshape(1, *site.bias.shape, *(1,) * rank))
    keywords = [f"{key}={value}" for key, value in named.items()] + ([f"groups={groups}"] if groups > 1 else [])
    function = "conv_transpose" if transposed else "conv"
    call = f"F.{function}{rank}d({', '.join([*map(str, operands), *keywords])}{_mode(site)})"
    return site.result(call, (*batch, *site.shape, *flat))


@translates("linear")
def linear(site: Site) -> str:
    site.only(FLOATS, site.input, site.weight, site.bias)
    need(len(site.weight.shape) == 2, "linear layer whose weight is a vector")
    return f"F.linear({site.input}, {site.weight}, {site.bias}{_mode(site)})"


@translates("mm bmm matmul")
def product(site: Site) -> str:
    left, right = site.arguments.values()
    site.only(FLOATS, left, right)
    return f"F.matmul({left}, {right}{_mode(site)})"


def _image(site: Site) -> tuple[Operand, int, tuple[int, ...]]:
    """A pool's input as a batch of images, how many axes are pooled, and the shape of the result for that batch."""
    site.only(FLOATS, site.self)
    given = 1 if "1d" in site.stem else 2
    batch, flat = _missing(site.self.shape, given + 2), (1,) * (2 - given)
    return site.self.reshape(*batch, *site.self.shape, *flat), given, (*batch, *site.shape, *flat)


@translates("avg_pool1d avg_pool2d max_pool1d max_pool2d")
def pool(site: Site) -> str:
    x, given, shape = _image(site)
    kernel, stride, padding = (
        _each(values, given) + (usual,) * (2 - given)
        for values, usual in ((site.kernel_size, 1), (site.stride or site.kernel_size, 1), (site.padding, 0))
    )
    floors = ((n + 2 * p - k) // s + 1 for n, k, s, p in zip(x.shape[2:], kernel, stride, padding, strict=True))
    need(set(site.arguments.get("dilation", ())) <= {1}, "dilated pool")
    need(tuple(floors) == shape[2:], "ceil_mode")
    need(site.arguments.get("divisor_override") is None, "divisor_override")
    # Unlike PyTorch, MegEngine leaves the padding out of the count unless told otherwise.
    mode = ", mode='average'" if site.arguments.get("count_include_pad") else ""
    return site.result(f"F.{site.stem[:3]}_pool2d({x}, {kernel}, {stride}, {padding}{mode})", shape)


def _same_windows(size: int, count: int) -> bool:
    """MegEngine's windows are documented to have one length and one stride. PyTorch's vary."""
    stride = size // count
    length = size - (count - 1) * stride
    pytorchs = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    return stride > 0 and pytorchs == [(i * stride, i * stride + length) for i in range(count)]


@translates("adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d")
def adaptive_pool(site: Site) -> str:
    x, _, shape = _image(site)
    need(all(map(_same_windows, x.shape[2:], shape[2:])), "adaptive pool with uneven windows")
    return site.result(f"F.adaptive_avg_pool2d({x}, {shape[2:]})", shape)


@translates("batch_norm")
def batch_norm(site: Site) -> str:
    statistics = (site.running_mean, site.running_var)
    site.only(_FLOAT32, site.input, site.weight, site.bias, *statistics)
    batch, channels, *rest = site.input.shape
    x = site.input if len(rest) == 2 else site.input.reshape(batch, channels, math.prod(rest), 1)
    each = (vector and vector.reshape(1, channels, 1, 1) for vector in (*statistics, site.weight, site.bias))
    # MegEngine's momentum is the share that the running value keeps; PyTorch's is the share of the batch.
    options = f"training={bool(site.training)}, momentum={1 - site.momentum!r}, eps={site.eps!r}, inplace=False"
    call = f"F.batch_norm({x}, {', '.join(map(str, each))}, {options})"
    if not (site.training and any(statistics)):
        return site.result(call, x.shape)
    need(all(held.index is not None for held in statistics if held), "running statistics in an earlier result")
    site.lines.append(f"{site.name}_all = {call}")
    site.lines += [f"{s} = {site.name}_all[{i}].reshape({channels})" for i, s in enumerate(statistics, 1) if s]
    return site.result(f"{site.name}_all[0]", x.shape)


@translates("softmax.int")
def softmax(site: Site) -> str:
    site.only(_FLOAT32, site.self)
    need(site.shape, "softmax of rank 0")
    return f"F.softmax({site.self}, {site.dim % len(site.shape)})"


def _indices(site: Site, operand: Operand | Sequence[int], *shape: int) -> str:
    """An int64 input arrives as int32, which is MegEngine's widest."""
    if not isinstance(operand, Operand):
        return f"Tensor({list(operand)}, 'int32')"
    need(operand.dtype in (torch.int32, torch.int64) and 0 not in operand.shape, f"{site.stem} with such labels")
    return operand.reshape(*shape).text


@translates("cross_entropy_loss")
def cross_entropy(site: Site) -> str:
    x, target, ignored = site.self, site.target, site.ignore_index
    site.only(_FLOAT32, x)
    need(site.weight is None and target.dtype is torch.int64, "cross entropy with weights or probabilities")
    batch, kept = _missing(x.shape, 2), f"{site.name}_kept"
    labels = _indices(site, target, *batch, *target.shape)
    # MegEngine has no ignore_index, which most drawn labels hold somewhere. So those losses are masked, then reduced.
    call = f"F.nn.cross_entropy({x.reshape(*batch, *x.shape)}, {labels} * {kept}.astype('int32')"
    site.lines.append(f"{kept} = {labels} != {ignored}")
    site.lines.append(f"{site.name} = {call}, label_smooth={site.label_smoothing!r}, reduction='none')")
    each = f"F.where({kept}, {site.name}, F.zeros_like({site.name}))"
    if not site.reduction:
        return site.result(each, batch + site.shape)
    return f"{each}.sum() / {kept}.sum()" if _REDUCTIONS[site.reduction] == "mean" else f"{each}.sum()"


@translates("ctc_loss.IntList ctc_loss.Tensor")
def ctc(site: Site) -> str:
    site.only(_FLOAT32, site.log_probs)
    need(not site.zero_infinity, "zero_infinity")
    frames, *batch, classes = site.log_probs.shape
    need(frames <= _MOST_FRAMES, f"quick CTC loss of over {_MOST_FRAMES} frames")
    count = math.prod(batch)
    for lengths in (site.input_lengths, site.target_lengths):
        if isinstance(lengths, Operand):
            site.limit(lengths, lambda n: (n == 0).any(), "CTC loss of an empty sequence")
        else:
            need(all(lengths), "CTC loss of an empty sequence")
    # MegEngine takes probabilities, and PyTorch their logarithms. PyTorch's gradient is that of the logits.
    least = math.log(torch.finfo(torch.float32).tiny)
    site.limit(site.log_probs, lambda x: (~(x > least)).any(), "probability too small for float32")
    site.differentiable = False
    operands = (
        f"F.exp({site.log_probs.reshape(frames, count, classes)})",
        _indices(site, site.input_lengths, count),
        _indices(site, site.targets, *site.targets.shape),
        _indices(site, site.target_lengths, count),
    )
    call = f"F.nn.ctc_loss({', '.join(operands)}, blank={site.blank}, reduction={_REDUCTIONS[site.reduction]!r})"
    return site.result(call, () if site.reduction else (count,))
