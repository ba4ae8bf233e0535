"""Elementwise operators by other formulas, in other widths and with other output strides."""

import math

import torch

from ..arithmetic import wide
from ..registry import INTEGERS, NUMBERS, honest_of, require

honest = honest_of("pointwise")


def _promoted(x, other):
    """Both operands in the result's dtype, which for a Python number must not cost it its range."""
    dtype = torch.result_type(x, other)
    if isinstance(other, torch.Tensor):
        require(other.dim() or other.dtype == dtype, "a tensor of rank 0 in the result's dtype")
        require(x.dim() or x.dtype == dtype, "a tensor of rank 0 in the result's dtype")
        return x.to(dtype), other.to(dtype)
    require(other == 0 or torch.finfo(dtype).tiny <= abs(other) <= torch.finfo(dtype).max, "a scalar in range")
    return x, torch.tensor(other, dtype=torch.float64)


@honest("exp.default")
def exp_via_exp2(x):
    """As GPUs do it; rounding the product acts like a rounding of the input."""
    return (wide(x) * math.log2(math.e)).exp2().to(x.dtype)


@honest("log.default")
def log_via_log2(x):
    """As GPUs do it."""
    return (wide(x).log2() * math.log(2)).to(x.dtype)


@honest("div.Scalar")
def div_by_reciprocal(x, other):
    """One reciprocal on the host, as eager does on CUDA."""
    require(1e-30 < abs(other) < 1e30, "a divisor whose reciprocal is a normal number")
    return (wide(x) * (1 / other)).to(x.dtype)


@honest("rsqrt.default")
def rsqrt_root_of_reciprocal(x):
    """The reciprocal first, in a type where it cannot overflow."""
    require(x.dtype != torch.float64, "a wider type to compute in")
    return x.double().abs().reciprocal().sqrt().copysign(x).masked_fill(x < 0, math.nan).to(x.dtype)


@honest("sigmoid.default")
def sigmoid_two_branches(x):
    """Never exponentiates a positive number."""
    small = (-wide(x).abs()).exp()
    return (torch.where(x < 0, small, 1) / (1 + small)).to(x.dtype)


@honest("tanh.default")
def tanh_via_expm1(x):
    """Through expm1 of a negative number, which neither overflows nor cancels."""
    shrunk = (-2 * wide(x).abs()).expm1()
    return (-shrunk / (shrunk + 2)).copysign(x).to(x.dtype)


@honest("gelu.default")
def gelu_without_cancellation(x, *, approximate="none"):
    """erfc or a sigmoid, so the negative tail is closer to the truth than eager's."""
    require(not x.isinf().any(), "no infinities, on which eager's own paths disagree")
    data = wide(x)
    if approximate == "tanh":
        return (data * (math.sqrt(8 / math.pi) * (data + 0.044715 * data**3)).sigmoid()).to(x.dtype)
    return (0.5 * data * (-data * math.sqrt(0.5)).erfc()).to(x.dtype)


@honest("logaddexp.default")
def logaddexp_in_float64(a, b):
    """Wider intermediates."""
    a, b = _promoted(a, b)
    gap = torch.where(a == b, 0, (a.double() - b.double()).abs())
    return (torch.maximum(a.double(), b.double()) + (-gap).exp().log1p()).to(a.dtype)


@honest("add.Tensor")
def add_fused_multiply_add(x, other, *, alpha=1):
    """Does not round alpha times the operand."""
    x, other = _promoted(x, other)
    return torch.sub(x.double(), other.double() * -alpha).to(x.dtype)


@honest("mul.out")
def mul_out_through_scratch(x, other, *, out):
    """Computes in float64 elsewhere, then scatters into `out`."""
    x, other = _promoted(x, other)
    result = (x.double() * other.double()).to(x.dtype)
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


@honest("relu.default", dtypes=NUMBERS)
def relu_column_major(x):
    """Its output has reversed strides, and it keeps the sign of zero."""
    backwards = list(reversed(range(x.dim())))
    return x.masked_fill(x < 0, 0).permute(backwards).contiguous().permute(backwards)


@honest("relu_.default", dtypes=NUMBERS)
def relu_stores_only_changes(x):
    """Writes just the negative elements."""
    require(0 not in x.stride(), "an input that is not expanded")
    return x.masked_fill_(x < 0, 0)


@honest("neg.default", dtypes=NUMBERS)
def neg_by_subtraction(x):
    """0 - x, whose zero is positive."""
    return torch.zeros_like(x) - x


@honest("remainder.Tensor", dtypes=INTEGERS)
def remainder_from_c(x, other):
    """C's `%`, corrected where the signs differ."""
    require(isinstance(other, torch.Tensor) and other.dtype == x.dtype, "one dtype")
    # Anything modulo -1 is 0, and the smallest integer would trap.
    rest = x.fmod(other.masked_fill(other.long() == -1, 1))
    return torch.where((rest != 0) & ((rest < 0) != (other < 0)), rest + other, rest)
