"""Matrix products: grouped launch order, split-K, cached plans, quantised weights and experts."""

from typing import NamedTuple

import torch
from torch.autograd.function import once_differentiable

from ..arithmetic import wide
from ..inputs import randn, values
from ..registry import require
from .catalog import fault_of, kernel, step
from .launch import cdiv, next_power_of_2, remember, require_bounded, require_finite, require_indices

_TILE, _BLOCK_K, _GROUP_M = 64, 32, 8


class _Plan(NamedTuple):
    """The constants that a product is compiled for. With `even_k` the loop has no masked last step."""

    splits: int
    even_k: bool


def _plan(m, n, k, fault):
    def choose():
        splits = 4 if k >= 1024 and cdiv(m, _TILE) * cdiv(n, _TILE) <= 16 else 1
        return _Plan(splits, k % (_BLOCK_K if fault == "mm_even_k_ignores_splits" else _BLOCK_K * splits) == 0)

    sizes = map(next_power_of_2, (m, n, k)) if fault == "mm_plan_cached_by_bucket" else (m, n, k)
    return remember(("plan", fault, *sizes), choose)


def _stored(m, n, fault):
    """The elements that some program stores, when programs walk down groups of tile rows for the L2 cache's sake."""
    down, across = cdiv(m, _TILE), cdiv(n, _TILE)
    program = torch.arange(down * across)
    first, within = program // (_GROUP_M * across) * _GROUP_M, program % (_GROUP_M * across)
    height = min(down, _GROUP_M) if fault == "mm_short_last_group" else (down - first).clamp(max=_GROUP_M)
    stored = torch.zeros(down + _GROUP_M, across, dtype=torch.bool)
    stored[first + within % height, within // height] = True
    return stored[torch.arange(m) // _TILE][:, torch.arange(n) // _TILE]


def _gemm(a, b, fault, alpha=1, bias=None):
    require_bounded(a, b)
    (m, k), n, dtype = a.shape, b.shape[1], a.dtype
    if not m * n:
        return a.new_empty(m, n)
    if fault == "mm_silent_tf32" and dtype == torch.float32 and min(m, n, k) >= _TILE and n % 8 == k % 8 == 0:
        a, b = ((t.view(torch.int32) & -(1 << 13)).view(dtype) for t in (a, b))
    a, b = wide(a), wide(b)
    splits, even_k = _plan(m, n, k, fault)
    depth = _BLOCK_K * (k // (_BLOCK_K * splits) if even_k else cdiv(k, _BLOCK_K * splits))
    out = a.new_zeros(m, n)
    if splits > 1 and fault == "mm_workspace_zeroed_once":
        out = remember(("workspace", m, n, a.dtype), out.clone)
    for split in range(splits):
        part = slice(split * depth, (split + 1) * depth)
        out += alpha * (a[:, part] @ b[part])
        if bias is not None and (split == 0 or fault == "addmm_bias_in_every_split"):
            out += bias
    return out.masked_fill(~_stored(m, n, fault), 0).to(dtype)


@kernel(torch.ops.aten.mm.default)
def mm(a, b, *, fault=None):
    return _gemm(a, b, fault)


@fault_of(mm)
def mm_short_last_group():
    """Takes the last group of tile rows for a full one, so some of its tiles get no program."""
    return step(randn(600, 32), randn(32, 128))


@fault_of(mm)
def mm_even_k_ignores_splits():
    """Drops the masked step if K is a multiple of the block, though with split-K it must be one of all splits."""
    return step(randn(8, 1088), randn(1088, 16))


@fault_of(mm)
def mm_plan_cached_by_bucket():
    """Caches plans by sizes rounded up to powers of two, so a ragged K inherits the unmasked loop of an even one."""
    return step(randn(16, 128), randn(128, 32)) + step(randn(16, 100), randn(100, 32))


@fault_of(mm)
def mm_workspace_zeroed_once():
    """Zeroes the split-K accumulator only when allocating it, so the next call adds to the last result."""
    return step(randn(4, 2048), randn(2048, 32)) + step(randn(4, 2048, seed=1), randn(2048, 32))


@fault_of(mm)
def mm_silent_tf32():
    """Sizes that suit the tensor cores are multiplied in TF32, though full float32 was asked for."""
    return step(randn(128, 256), randn(256, 64))


@kernel(torch.ops.aten.addmm.default)
def addmm(bias, a, b, *, beta=1, alpha=1, fault=None):
    require(all(isinstance(s, int | float) for s in (alpha, beta)), "real scalars")
    require(1e-6 < abs(alpha) < 1e6 and (beta == 0 or 1e-6 < abs(beta) < 1e6), "scalars of moderate size")
    require_bounded(bias)
    return _gemm(a, b, fault, alpha, beta * wide(bias) if beta else None)


@fault_of(addmm)
def addmm_bias_in_every_split():
    """Each split of K runs the epilogue, so the bias is added once for each."""
    return step(randn(32), randn(4, 1024), randn(1024, 32))


def int8_linear_reference(x, weight, scales):
    """Each row of the int8 weight has a scale for each group of columns."""
    group = weight.shape[1] // scales.shape[1]
    return (wide(x) @ (weight * wide(scales).repeat_interleave(group, 1)).T).to(x.dtype)


def _quantised(columns, group):
    weight = (randn(24, columns) * 40).clamp(-127, 127).to(torch.int8)
    return randn(5, columns), weight, randn(24, columns // group).abs() / 100


@kernel(int8_linear_reference, lambda: _quantised(256, 128))
def int8_linear(x, weight, scales, *, fault=None):
    require(weight.dtype == torch.int8 and weight.dim() == scales.dim() == 2, "an int8 matrix and its scales")
    require(x.dim() and x.shape[-1] == weight.shape[1] and len(scales) == len(weight), "sizes that agree")
    require(weight.numel() and scales.numel() and weight.shape[1] % scales.shape[1] == 0, "whole groups")
    require_bounded(x, scales)
    column = torch.arange(weight.shape[1])
    if fault == "int8_linear_scale_per_block":
        column = column // _TILE * _TILE
    dequantised = weight * wide(scales)[:, column // (weight.shape[1] // scales.shape[1])]
    return (wide(x) @ dequantised.T).to(x.dtype)


@fault_of(int8_linear)
def int8_linear_scale_per_block():
    """Loads one scale for each step along K, which is wrong where a group ends inside the step."""
    return step(*_quantised(256, 32))


def _segments(experts, count):
    """The tokens of each expert, by a counting sort."""
    return experts.argsort(stable=True).split(experts.bincount(minlength=count).tolist())


class _ExpertLinear(torch.autograd.Function):
    """A grouped product, whose programs exit early for an expert without tokens."""

    @staticmethod
    def forward(ctx, x, weights, experts, fault):
        out = x.new_empty(len(x), weights.shape[2])
        for weight, tokens in zip(weights, _segments(experts, len(weights)), strict=True):
            if len(tokens):
                out[tokens] = (wide(x[tokens]) @ wide(weight)).to(x.dtype)
        ctx.save_for_backward(x, weights, experts)
        ctx.fault = fault
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        require_finite(dy)
        x, weights, experts = ctx.saved_tensors
        dx, dweights = x.new_empty(x.shape), weights.new_zeros(weights.shape)
        if ctx.fault == "expert_linear_idle_expert":
            dweights.copy_(randn(*weights.shape))  # what the allocator's block last held
        for expert, tokens in enumerate(_segments(experts, len(weights))):
            if len(tokens):
                dx[tokens] = (wide(dy[tokens]) @ wide(weights[expert]).T).to(x.dtype)
                dweights[expert] = wide(x[tokens]).T @ wide(dy[tokens])
        return dx, dweights, None, None


def expert_linear_reference(x, weights, experts):
    out = wide(x).new_zeros(len(x), weights.shape[2])
    for expert, weight in enumerate(wide(weights)):
        out = torch.where((experts == expert)[:, None], wide(x) @ weight, out)
    return out.to(x.dtype)


def _routed(*experts):
    return randn(len(experts), 16), randn(4, 16, 24), values(*experts)


@kernel(expert_linear_reference, lambda: _routed(2, 0, 3, 1, 1, 0, 2, 3, 0, 2), backward=True)
def expert_linear(x, weights, experts, *, fault=None):
    require(x.dim() == 2 and weights.dim() == 3 and x.shape[1] == weights.shape[1], "tokens and a stack of matrices")
    require(len(weights) and experts.shape == (len(x),), "an expert for each token")
    require_indices(experts, len(weights))
    require_finite(x, weights)
    return _ExpertLinear.apply(x, weights, experts, fault)


@fault_of(expert_linear)
def expert_linear_idle_expert():
    """The weights' gradient is allocated uninitialised, and stays so for an expert that got no token."""
    x, weights, experts = _routed(3, 0, 3, 1, 1, 0)
    return step(x, weights.requires_grad_(), experts, upstream=[randn(6, 24)])
