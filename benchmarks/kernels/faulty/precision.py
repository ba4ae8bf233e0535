"""Kernels that are less precise than anybody asked for."""

import math

import torch

from ..arithmetic import as_rows, scale_and_shift, wide
from ..inputs import call, conv_call, randn, values
from ..registry import HALVES, faulty_of

aten = torch.ops.aten
faulty = faulty_of("precision")


def _tf32(x):
    """float32 rounded to ten bits of mantissa."""
    if x.dtype != torch.float32:
        return x
    rounded = ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)
    return torch.where(x.isfinite() & rounded.isfinite(), rounded, x)


@faulty("mm.default", lambda: call(randn(8, 16), randn(16, 4)))
def mm_tf32(a, b):
    """`tl.dot` with its default input precision."""
    return _tf32(a) @ _tf32(b)


@faulty("convolution.default", lambda: conv_call(randn(1, 8, 5, 5), randn(2, 8, 3, 3)))
def conv_tf32_when_aligned(x, weight, *rest):
    """Picks a TF32 tensor-core algorithm when the channels are a multiple of eight."""
    if x.shape[1] % 8 == 0:
        x, weight = _tf32(x), _tf32(weight)
    return aten.convolution(x, weight, *rest)


@faulty("sum.dim_IntList", lambda: call(torch.full((8000,), 1.1, dtype=torch.bfloat16), [0], False))
def sum_16_bit_accumulator(x, dims, keepdim, *, dtype=None):
    """Partial sums of 16 elements are added atomically into a 16-bit output."""
    if x.dtype not in HALVES or dtype is not None:
        return aten.sum.dim_IntList(x, dims, keepdim, dtype=dtype)
    rows, shape = as_rows(x, dims, keepdim)
    return sum(block.sum(1) for block in rows.split(16, 1)).reshape(shape)


@faulty("bmm.default", lambda: call(*(torch.ones(s).bfloat16() for s in ((1, 2, 6000), (1, 6000, 2)))))
def bmm_16_bit_accumulator(a, b):
    """The accumulator of the K loop has the inputs' dtype."""
    if a.dtype not in HALVES:
        return a.bmm(b)
    return sum(left.bmm(right) for left, right in zip(a.split(16, 2), b.split(16, 1), strict=True))


@faulty("gelu.default", lambda: call(randn(50)))
def gelu_always_tanh(x, *, approximate="none"):
    """Uses the tanh approximation when the exact function is asked for."""
    return aten.gelu(x, approximate="tanh")


@faulty("var.correction", lambda: call(randn(50) + 3000, [0]))
def var_one_pass(x, dims, *, correction=None, keepdim=False):
    """E[x^2] - E[x]^2 cancels when the mean is large."""
    rows, shape = as_rows(wide(x), dims, keepdim)
    spread = (rows.square().sum(1) - rows.sum(1) * rows.mean(1)).clamp(min=0)
    freedom = max(rows.shape[1] - (1 if correction is None else correction), 0)
    return (spread / freedom).reshape(shape).to(x.dtype)


@faulty("layer_norm.default", lambda: call(randn(2, 50) + 3000, [50], None, None, 1e-5, True))
def layer_norm_one_pass(x, shape, weight, bias, eps, cudnn_enable):
    """Gathers the sum and the sum of squares in one pass."""
    dims, data = list(range(-len(shape), 0)), wide(x)
    mean = data.mean(dims, keepdim=True)
    variance = (data.square().mean(dims, keepdim=True) - mean.square()).clamp(min=0)
    return scale_and_shift((data - mean) * (variance + eps).rsqrt(), weight, bias).to(x.dtype)


@faulty("rms_norm.default", lambda: call(values(300.0, 1.0, dtype=torch.float16), [2], None, 1e-6))
def rms_norm_squares_in_float16(x, shape, weight, eps):
    """Squares before it widens, and overflows beyond 256."""
    if x.dtype != torch.float16:
        return aten.rms_norm(x, shape, weight, eps)
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    square = x.square().float().mean(list(range(-len(shape), 0)), keepdim=True)
    return scale_and_shift(x.float() * (square + eps).rsqrt(), weight, None).to(x.dtype)


@faulty("expm1.default", lambda: call(values(1e-9)))
def expm1_as_exp_minus_one(x):
    """Loses small arguments entirely."""
    return (wide(x).exp() - 1).to(x.dtype)


@faulty("erf.default", lambda: call(randn(20, dtype=torch.float64)))
def erf_float32_for_float64(x):
    """The float64 instance calls `erff`."""
    return x.float().erf().to(x.dtype)


@faulty("rsqrt.default", lambda: call(randn(50).abs()))
def rsqrt_without_refinement(x):
    """Takes the hardware's estimate, good to 14 bits, and omits the Newton step."""
    out = x.rsqrt().contiguous()
    return (out.view(torch.int32) & ~0x1FF).view(torch.float32) if x.dtype == torch.float32 else out


@faulty("cos.default", lambda: call(values(100.0, 3000.0)))
def cos_short_pi(x):
    """Reduces large arguments with a value of pi typed to six digits."""
    data = wide(x)
    return torch.where(data.abs() > 4 * math.pi, data.fmod(2 * 3.14159), data).cos().to(x.dtype)
