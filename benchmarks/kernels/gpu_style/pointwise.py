"""Activations, quantisation and rotary embedding."""

import math

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from ..arithmetic import wide
from ..inputs import randn
from ..pointers import misread, packed
from ..registry import HALVES, require
from .catalog import fault_of, kernel, step
from .launch import block_for, next_power_of_2, remember, require_bounded, require_finite, tiles

_FP8_MAX = 448.0


def _dense(x):
    """Whether the elements fill a range of memory, in any order."""
    return x.permute(sorted(range(x.dim()), key=x.stride, reverse=True)).is_contiguous()


class _SwiGLU(torch.autograd.Function):
    """Dense operands are walked as flat memory, without index arithmetic."""

    @staticmethod
    def forward(ctx, gate, up, fault):
        same_order = gate.stride() == up.stride() or fault == "swiglu_flat_in_any_order"
        if _dense(gate) and _dense(up) and same_order:
            up = misread(up, gate.stride())
        ctx.save_for_backward(gate, up)
        ctx.fault = fault
        return (F.silu(wide(gate)) * wide(up)).to(gate.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        gate, up = (wide(t) for t in ctx.saved_tensors)
        dout = wide(misread(dy, packed(dy.shape)) if ctx.fault == "swiglu_upstream_as_contiguous" else dy)
        sigmoid = gate.sigmoid()
        dgate = dout * up * sigmoid * (1 + gate * (1 - sigmoid))
        return dgate.to(dy.dtype), (dout * F.silu(gate)).to(dy.dtype), None


def swiglu_reference(gate, up):
    return (F.silu(wide(gate)) * wide(up)).to(gate.dtype)


@kernel(swiglu_reference, lambda: (randn(2, 6, 32), randn(2, 6, 32, seed=1)), backward=True)
def swiglu(gate, up, *, fault=None):
    require(gate.shape == up.shape, "operands of one shape")
    require_bounded(gate, up)
    return _SwiGLU.apply(gate, up, fault)


@fault_of(swiglu)
def swiglu_flat_in_any_order():
    """Takes the flat path for any two dense operands, without asking whether their strides agree."""
    return step(randn(6, 32), randn(32, 6, seed=1).T)


@fault_of(swiglu)
def swiglu_upstream_as_contiguous():
    """The backward ignores the strides of the upstream gradient, which a later transpose or sum sets."""
    return step(randn(6, 32).requires_grad_(), randn(6, 32, seed=1), upstream=[randn(32, 6, seed=2).T])


@kernel(torch.ops.aten.gelu.default)
def gelu(x, *, approximate="none", fault=None):
    require_finite(x)
    h = wide(x)
    if approximate == "none":
        return (0.5 * h * torch.erfc(-h * math.sqrt(0.5))).to(x.dtype)
    twice = 2 * math.sqrt(2 / math.pi) * (h + 0.044715 * h**3)
    if x.dtype in HALVES and fault == "gelu_fast_tanh_overflows":
        return (h * (twice.exp() / (twice.exp() + 1))).to(x.dtype)
    return (h * twice.sigmoid()).to(x.dtype)


@fault_of(gelu)
def gelu_fast_tanh_overflows():
    """The half-precision path builds tanh from one exponential, and gets inf / inf above about 10."""
    return step(randn(4, 64, dtype=torch.float16) * 6, approximate="tanh")


def _through_fp8(h, scale):
    return (h / scale).clamp(-_FP8_MAX, _FP8_MAX).to(torch.float8_e4m3fn).to(h.dtype) * scale


def fake_fp8_reference(x):
    """Quantise each token to float8 with a scale of its own, and back."""
    h = wide(x)
    return _through_fp8(h, h.abs().amax(-1, keepdim=True).clamp(min=1e-10) / _FP8_MAX).to(x.dtype)


@kernel(fake_fp8_reference, lambda: (randn(6, 64),))
def fake_fp8(x, *, fault=None):
    require(x.dim() and x.shape[-1], "tokens with some width")
    h = wide(x)
    largest = tiles(h.abs(), block_for(x.shape[-1], 1024)).amax(-2).amax(-1, keepdim=True)
    if fault != "fake_fp8_zero_token":
        largest = largest.clamp(min=1e-10)
    return _through_fp8(h, largest / _FP8_MAX).to(x.dtype)


@fault_of(fake_fp8)
def fake_fp8_zero_token():
    """The scale has no floor, so a padding token of zeros becomes 0 / 0."""
    return step(F.pad(randn(5, 64), (0, 0, 0, 3)))


def _cos_and_sin(positions, width, base):
    frequencies = base ** (-torch.arange(0, width, 2, dtype=positions.dtype) / width)
    angles = (positions[:, None] * frequencies)[:, None]
    return angles.cos(), angles.sin()


def rope_reference(x, base):
    """Rotate the two halves of (batch, length, heads, width) by position."""
    h = wide(x)
    cos, sin = _cos_and_sin(torch.arange(x.shape[1], dtype=h.dtype), x.shape[-1], base)
    first, second = h.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


@kernel(rope_reference, lambda: (randn(2, 10, 4, 32), 10000.0))
def rope(x, base, *, fault=None):
    require(x.dim() == 4 and x.shape[3] and x.shape[3] % 2 == 0, "heads of even width")
    require(1 <= base <= 1e9, "a base between 1 and 1e9")
    require_bounded(x)
    h, length, width = wide(x), x.shape[1], x.shape[3]
    capacity = max(next_power_of_2(length), 512)

    def table():
        positions = torch.arange(capacity).to(x.dtype if fault == "rope_positions_in_half" else h.dtype)
        return _cos_and_sin(wide(positions), width, base)

    key = ("rope", fault, capacity, width, x.dtype, None if fault == "rope_table_ignores_base" else base)
    cos, sin = (t[:length] for t in remember(key, table))
    out = h.new_empty(h.shape)
    low, high = slice(width // 2), slice(width // 2, None)
    out[..., low] = h[..., low] * cos - h[..., high] * sin
    out[..., high] = h[..., high] * cos + h[..., low] * sin
    return out.to(x.dtype)


@fault_of(rope)
def rope_positions_in_half():
    """Builds the table from positions in the input's dtype, and bfloat16 cannot count past 256."""
    return step(randn(1, 400, 2, 32, dtype=torch.bfloat16), 10000.0)


@fault_of(rope)
def rope_table_ignores_base():
    """The cached table's key leaves out the base, which differs between a model's local and global layers."""
    return step(randn(1, 12, 2, 32), 1e4) + step(randn(1, 12, 2, 32), 1e6)
