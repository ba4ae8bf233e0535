"""Tiled attention for training and prefill, and split decoding over a paged cache."""

import math

import torch
from torch.autograd.function import once_differentiable

from ..arithmetic import wide
from ..inputs import randn, values
from ..pointers import misread
from ..registry import require
from .catalog import fault_of, kernel, step
from .launch import cdiv, finite_max, next_power_of_2, require_finite, require_indices, tiles

_BLOCK_M, _BLOCK_N = 128, 64
_PARTITION = 256


def _hidden(queries, keys, window):
    """Which keys each query may not see, from the positions of both."""
    distance = queries[:, None] - keys
    return (distance < 0) | (distance >= window)


def window_attention_reference(q, k, v, window):
    """The queries are the last positions of the keys, and several query heads may share a key head."""
    k, v = (wide(t).repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    keys = torch.arange(k.shape[2])
    scores = wide(q) @ k.mT * q.shape[-1] ** -0.5
    hidden = _hidden(keys[len(keys) - q.shape[2] :], keys, window)
    return (scores.masked_fill(hidden, -math.inf).softmax(-1) @ v).to(q.dtype)


def causal_attention_reference(q, k, v):
    return window_attention_reference(q, k, v, k.shape[2])


def _score_blocks(q, k, window, scale, fault):
    """For each block of keys: the queries whose tiles visit it, the keys, and their masked scores."""
    m, n = q.shape[2], k.shape[2]
    positions = torch.arange(n)
    spans = {}
    for first in range(0, m, _BLOCK_M):
        end = min(first + _BLOCK_M, m)
        oldest = end - 1 if fault == "attention_window_from_last_row" else first
        past = 0 if fault == "attention_bound_ignores_past" else n - m
        spans[first] = (oldest + n - m - window + 1, end + past)
    for start in range(0, n, _BLOCK_N):
        visitors = [first for first, (low, high) in spans.items() if low < start + _BLOCK_N and start < high]
        if visitors:
            rows, keys = slice(visitors[0], visitors[-1] + _BLOCK_M), slice(start, start + _BLOCK_N)
            hidden = _hidden(positions[n - m :][rows], positions[keys], window)
            yield rows, keys, (q[:, :, rows] @ k[:, :, keys].mT * scale).masked_fill(hidden, -math.inf)


class _FlashAttention(torch.autograd.Function):
    """Online softmax over blocks of keys. The backward recomputes the probabilities."""

    @staticmethod
    def forward(ctx, q, k, v, window, fault):
        dtype, width = q.dtype, q.shape[-1]
        if fault == "attention_values_with_key_strides":
            v = misread(v, k.stride())
        scale = (max(next_power_of_2(width), 16) if fault == "attention_scale_of_padded_width" else width) ** -0.5
        ctx.group = q.shape[1] // k.shape[1]
        q = wide(q).contiguous()
        k, v = (wide(t).repeat_interleave(ctx.group, 1) for t in (k, v))
        peak = q.new_full((*q.shape[:3], 1), -math.inf)
        total, out = torch.zeros_like(peak), torch.zeros_like(q)
        for rows, keys, scores in _score_blocks(q, k, window, scale, fault):
            higher = torch.maximum(peak[:, :, rows], scores.amax(-1, keepdim=True))
            shift = finite_max(higher)
            p, rescale = (scores - shift).exp(), (peak[:, :, rows] - shift).exp()
            total[:, :, rows] = total[:, :, rows] * rescale + p.sum(-1, keepdim=True)
            out[:, :, rows] = out[:, :, rows] * rescale + p @ v[:, :, keys]
            peak[:, :, rows] = higher
        total = total.masked_fill(total == 0, 1)
        ctx.save_for_backward(q, k, v, finite_max(peak), total)
        ctx.window, ctx.scale, ctx.fault = window, scale, fault
        return (out / total).to(dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        require_finite(dy)
        q, k, v, peak, total = ctx.saved_tensors
        dout = wide(dy).contiguous()

        def blocks():
            for rows, keys, scores in _score_blocks(q, k, ctx.window, ctx.scale, ctx.fault):
                p = (scores - peak[:, :, rows]).exp() / total[:, :, rows]
                yield rows, keys, p, dout[:, :, rows] @ v[:, :, keys].mT

        # Summed from the same products as below, so that it cancels exactly where one key has all the weight.
        delta = torch.zeros_like(total)
        for rows, _, p, dp in blocks():
            delta[:, :, rows] += (p * dp).sum(-1, keepdim=True)
        dq, dk, dv = (torch.zeros_like(t) for t in (q, k, v))
        for rows, keys, p, dp in blocks():
            ds = p * (dp - delta[:, :, rows]) * ctx.scale
            dq[:, :, rows] += ds @ k[:, :, keys]
            skipped = 0
            if ctx.fault == "attention_backward_skips_diagonal":
                diagonal = max(keys.start - (k.shape[2] - q.shape[2]), 0)
                skipped = cdiv(diagonal, _BLOCK_M) * _BLOCK_M - rows.start
            dk[:, :, keys] = ds[:, :, skipped:].mT @ q[:, :, rows][:, :, skipped:]
            dv[:, :, keys] = p[:, :, skipped:].mT @ dout[:, :, rows][:, :, skipped:]
        dk, dv = (t.unflatten(1, (t.shape[1] // ctx.group, ctx.group)).sum(2) for t in (dk, dv))
        return dq.to(dy.dtype), dk.to(dy.dtype), dv.to(dy.dtype), None, None


def _require_attention(q, k, v):
    require(q.dim() == k.dim() == 4 and k.shape == v.shape, "(batch, heads, length, width) operands")
    require(q.numel() and k.numel(), "operands that are not empty")
    require(len(q) == len(k) and q.shape[3] == k.shape[3], "one batch size and one width")
    require(q.shape[1] % k.shape[1] == 0 and q.shape[2] <= k.shape[2], "whole groups, and a key for each query")
    require_finite(q, k, v)


def _qkv(queries, keys, width=32):
    return randn(2, 4, queries, width), randn(2, 2, keys, width, seed=1), randn(2, 2, keys, width, seed=2)


@kernel(causal_attention_reference, lambda: _qkv(10, 25), backward=True)
def causal_attention(q, k, v, *, fault=None):
    _require_attention(q, k, v)
    return _FlashAttention.apply(q, k, v, k.shape[2], fault)


@fault_of(causal_attention)
def attention_bound_ignores_past():
    """The mask allows for cached keys but the loop's bound does not, so whole blocks are never visited."""
    return step(*_qkv(16, 200))


@fault_of(causal_attention)
def attention_scale_of_padded_width():
    """Takes the softmax scale from the head width after padding it to a power of two."""
    return step(*_qkv(12, 12, width=80))


@fault_of(causal_attention)
def attention_values_with_key_strides():
    """Addresses the values with the keys' strides."""
    q, k, _ = _qkv(12, 12)
    return step(q, k, randn(2, 12, 2, 32, seed=3).transpose(1, 2))


@fault_of(causal_attention)
def attention_backward_skips_diagonal():
    """The loop for dk and dv rounds its first query tile up, as if query and key tiles had one size."""
    return step(*(t.requires_grad_() for t in _qkv(128, 128)), upstream=[randn(2, 4, 128, 32, seed=3)])


@kernel(window_attention_reference, lambda: (*_qkv(20, 20), 8), backward=True)
def window_attention(q, k, v, window, *, fault=None):
    _require_attention(q, k, v)
    require(window > 0, "a window that holds the query itself")
    return _FlashAttention.apply(q, k, v, window, fault)


@fault_of(window_attention)
def attention_window_from_last_row():
    """Skips the blocks that are outside the window of a tile's last query, though its first still sees them."""
    return step(*_qkv(256, 256), 128)


def paged_decode_reference(q, key_cache, value_cache, table, lengths):
    """One query for each sequence. A cache is (pages, page size, key heads, width)."""
    out = []
    for query, pages, length in zip(q, table, lengths.tolist(), strict=True):
        used = pages[: cdiv(length, key_cache.shape[1])].long()
        k, v = (cache[used].flatten(0, 1)[:length].transpose(0, 1)[None] for cache in (key_cache, value_cache))
        out.append(causal_attention_reference(query[None, :, None], k, v)[0, :, 0])
    return torch.stack(out)


def _paged(*lengths, heads=4):
    """Sequences in pages of 16 tokens, with two key heads."""
    columns = cdiv(max(lengths), 16)
    pages = len(lengths) * columns
    table = torch.arange(pages, dtype=torch.int32).flip(0).view(len(lengths), columns)
    caches = (randn(pages + 1, 16, 2, 32, seed=seed) for seed in (1, 2))
    return randn(len(lengths), heads, 32), *caches, table, values(*lengths, dtype=torch.int32)


@kernel(paged_decode_reference, lambda: _paged(20, 37, 9))
def paged_decode(q, key_cache, value_cache, table, lengths, *, fault=None):
    require(q.dim() == 3 and key_cache.dim() == 4 and key_cache.shape == value_cache.shape, "two caches of one shape")
    require(q.numel() and key_cache.numel(), "operands that are not empty")
    (batch, heads, width), (pages, page, key_heads, _) = q.shape, key_cache.shape
    require(key_cache.shape[3] == width and heads % key_heads == 0, "one width and whole groups")
    require(table.dim() == 2 and len(table) == batch and lengths.shape == (batch,), "a row and a length each")
    require_indices(lengths, table.shape[1] * page + 1)
    require(lengths.all(), "sequences that are not empty")
    token = torch.arange(cdiv(int(lengths.max()), page) * page)
    live = token < lengths[:, None]
    mapped = token // page * page < lengths[:, None]
    entries = table[:, token // page]
    require_indices(entries[mapped], pages)
    k, v = (wide(cache[entries.long() * mapped, token % page]) for cache in (key_cache, value_cache))
    require_finite(q, k[live], v[live])
    v = v.masked_fill(~(mapped if fault == "paged_decode_stale_values" else live)[..., None, None], 0)

    group = heads // key_heads
    key_head = torch.arange(heads) // (next_power_of_2(group) if fault == "paged_decode_padded_group" else group)
    scores = torch.einsum("bhd,bthd->bht", wide(q), k[:, :, key_head]) * width**-0.5
    block = min(len(token), _PARTITION)
    scores = tiles(scores.masked_fill(~live[:, None], -math.inf), block, -math.inf)
    peaks = scores.amax(-1, keepdim=True)
    p = (scores - (peaks if fault == "paged_decode_empty_partition" else finite_max(peaks))).exp()
    partial = torch.einsum("bhst,bhdst->bhsd", p, tiles(v[:, :, key_head].permute(0, 2, 3, 1), block))
    weights = (peaks - peaks.amax(2, keepdim=True)).exp()
    return ((partial * weights).sum(2) / (p.sum(-1, keepdim=True) * weights).sum(2)).to(q.dtype)


@fault_of(paged_decode)
def paged_decode_empty_partition():
    """The longest sequence sets the number of partitions, and an empty partition of a short one gives NaN."""
    return step(*_paged(300, 40))


@fault_of(paged_decode)
def paged_decode_stale_values():
    """Relies on zero probabilities for the unused end of the last page, where a stale NaN survives them."""
    q, key_cache, value_cache, table, lengths = _paged(20, 32)
    value_cache[table[0, 1], 4:] = math.nan
    return step(q, key_cache, value_cache, table, lengths)


@fault_of(paged_decode)
def paged_decode_padded_group():
    """Finds the key head with the group size padded to a power of two, which is wrong for groups of 3 or 7."""
    return step(*_paged(20, 32, heads=14))
