"""How each primitive operator rounds. This sorts operators by their arithmetic; it holds no tolerances."""

import enum
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from difftest.core.internals import OpOverload
from difftest.semantics import operators


class Family(enum.Enum):
    EXACT = "moves, selects or compares values, and never rounds them"
    BITS = "is defined by the bits of its dtype, so it is never widened"
    POINTWISE = "rounds each element a few times"
    SUMMING = "combines many elements, in an order of the backend's choosing"
    UNINITIALISED = "returns memory that nothing has written"


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMPARISONS = _set("eq ne lt le gt ge isin searchsorted bucketize equal")
CASTS = _set("_to_copy copy")
_EXACT = (
    COMPARISONS
    | CASTS
    | _set("""
    clone cat stack repeat repeat_interleave roll flip tril triu constant_pad_nd im2col pixel_shuffle
    pixel_unshuffle channel_shuffle reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
    replication_pad2d replication_pad3d lift_fresh_copy diag_embed block_diag
    index _unsafe_index index_select gather take embedding masked_select masked_scatter index_copy index_fill
    select_scatter slice_scatter diagonal_scatter as_strided_scatter select_backward slice_backward
    diagonal_backward nonzero _local_scalar_dense
    full full_like new_full zeros zeros_like new_zeros ones ones_like new_ones scalar_tensor fill zero eye
    where masked_fill neg sign signbit copysign floor ceil trunc relu clamp clamp_min clamp_max hardtanh
    threshold threshold_backward hardtanh_backward hardshrink nan_to_num maximum minimum fmax fmin
    isnan isinf isposinf isneginf logical_and logical_or logical_xor logical_not any all count_nonzero
    max min amax amin aminmax argmax argmin cummax cummin sort topk kthvalue median nanmedian mode
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d
    """)
)
_BITS = _set("nextafter frexp quantize_per_tensor quantize_per_channel dequantize int_repr")
_UNINITIALISED = _set("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
# Elementwise, but without torch's tag for it.
_POINTWISE = _set("""
    floor_divide rsub elu celu selu hardswish hardsigmoid leaky_relu softplus softshrink mish gelu silu glu
    log_sigmoid_forward _prelu_kernel elu_backward hardswish_backward hardsigmoid_backward leaky_relu_backward
    softplus_backward mish_backward log_sigmoid_backward softshrink_backward arange linspace complex polar
    """)
# Each result is one correctly rounded operation, which keeps even subnormals.
BASIC = _set("add sub rsub mul div")
PRODUCTS = _set("prod cumprod")
# Sums of the inputs themselves, where other summing operators add up products or squares.
PLAIN_SUMS = _set("""
    sum nansum mean cumsum trace avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d index_add
    index_put _index_put_impl scatter scatter_add scatter_reduce embedding_dense_backward col2im
    """)
# They subtract the maximum first, so no finite input is too large for them.
STABLE = _set("_softmax _log_softmax _safe_softmax logsumexp logcumsumexp")
# The argument whose last dimension is summed over.
MATRIX_PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "_int_mm", "_scaled_mm"), "self"),
    "addmm": "mat1",
    "baddbmm": "batch1",
    "addmv": "mat",
}


@functools.cache
def stem(op: object) -> str:
    return operators.stem(str(op)) if isinstance(op, OpOverload) else ""


def family(op: object, inputs: Sequence[torch.dtype], named: Mapping[str, Any]) -> Family:
    """An operator that is not listed counts as summing, which is the most cautious."""
    name = stem(op)
    if name in ("abs", "sgn"):
        return Family.POINTWISE if inputs[0].is_complex else Family.EXACT
    if name == "round":
        return Family.POINTWISE if named.get("decimals") else Family.EXACT
    if name in ("index_put", "_index_put_impl", "scatter"):
        return Family.SUMMING if named.get("accumulate") or named.get("reduce") else Family.EXACT
    if name in _EXACT:
        return Family.EXACT
    if name in _BITS:
        return Family.BITS
    if name in _UNINITIALISED:
        return Family.UNINITIALISED
    tagged = isinstance(op, OpOverload) and torch.Tag.pointwise in op.tags
    return Family.POINTWISE if tagged or name in _POINTWISE or _functional_is_pointwise(name) else Family.SUMMING


@functools.cache
def _functional_is_pointwise(name: str) -> bool:
    # Many in-place and `out=` overloads lack the tag that their functional form has.
    packet = getattr(torch.ops.aten, name, None) if name else None
    return packet is not None and any(torch.Tag.pointwise in getattr(packet, o).tags for o in packet.overloads())


def is_pointwise(op: str) -> bool:
    return _functional_is_pointwise(operators.stem(op))


def is_exact(op: object) -> bool:
    return stem(op) in _EXACT


def terms(name: str, named: Mapping[str, Any], inputs: Sequence[torch.Size], outputs: Sequence[torch.Size]) -> int:
    """At most how many terms a summing operator adds up for one result."""
    if name in MATRIX_PRODUCTS:
        return int(named[MATRIX_PRODUCTS[name]].shape[-1]) + 1
    largest = max((math.prod(shape) for shape in inputs), default=1)
    fewest = min((math.prod(shape) for shape in outputs if math.prod(shape)), default=1)
    shrinkage = -(-largest // fewest)
    if name.startswith("convolution"):
        weight = named["weight"].shape
        window = math.prod(weight[2:])
        if name == "convolution":
            return int(weight[0 if named["transposed"] else 1]) * window + 1
        return max(largest // max(min(inputs[0][1], inputs[1][1]), 1), max(weight[:2]) * window)
    if "keepdim" in named or name in ("native_layer_norm", "native_group_norm", "native_batch_norm"):
        return shrinkage
    if isinstance(named.get("dim"), int) and all(inputs):
        return max(int(shape[named["dim"]]) for shape in inputs if -len(shape) <= named["dim"] < len(shape))
    window = max(named["kernel_size"]) ** 3 if named.get("kernel_size") else 1
    return max(shrinkage, window, *(size for shape in inputs for size in shape))


def keeps_subnormals(name: str) -> bool:
    """Fast `exp` and its kin may flush a subnormal result; plain arithmetic may not."""
    return name in BASIC or name in PLAIN_SUMS
