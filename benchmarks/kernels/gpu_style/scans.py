"""Kernels that carry something along a sequence."""

import math

import torch
import torch.nn.functional as F

from ..arithmetic import along, wide
from ..inputs import randn
from ..registry import require
from .catalog import fault_of, kernel, step
from .launch import block_for, require_bounded, require_finite, tiles

_WARP = 32


def _exclusive(inclusive):
    return F.pad(inclusive[..., :-1], (1, 0))


@kernel(torch.ops.aten.cumsum.default)
def cumsum(x, dim, *, dtype=None, fault=None):
    require(dtype in (None, x.dtype), "a result of the input's dtype")
    require_bounded(x)
    if not x.numel():
        return x.new_empty(x.shape)

    def scan(h):
        local = tiles(h, block_for(h.shape[-1], 128)).cumsum(-1)
        blocks = local.shape[-2]
        totals = tiles(local[..., -1], block_for(blocks, _WARP)).cumsum(-1)
        if fault != "cumsum_one_warp_of_totals":
            totals = totals + _exclusive(totals[..., -1].cumsum(-1))[..., None]
        before = _exclusive(totals.flatten(-2)[..., :blocks])
        return (local + before[..., None]).flatten(-2)[..., : h.shape[-1]]

    return along(scan, wide(x), dim).to(x.dtype)


@fault_of(cumsum)
def cumsum_one_warp_of_totals():
    """One warp scans the blocks' totals 32 at a time, and carries nothing from one round to the next."""
    return step(randn(2, 5000).abs(), 1)


def gated_scan_reference(x, gate):
    """state = sigmoid(gate) * state + x over (batch, length, width). Returns every state, and the last."""
    state = wide(x).new_zeros(len(x), x.shape[2])
    states = []
    for value, decay in zip(wide(x).unbind(1), wide(gate).sigmoid().unbind(1), strict=True):
        state = decay * state + value
        states.append(state)
    return torch.stack(states, 1).to(x.dtype), state.to(x.dtype)


def _scan_chunks(h, decay):
    """Each chunk's states from a start of zero, by doubling."""
    for level in range(h.shape[-1].bit_length() - 1):
        reach = 1 << level
        h = h + decay * F.pad(h[..., :-reach], (reach, 0))
        decay = decay * F.pad(decay[..., :-reach], (reach, 0), value=1.0)
    return h


@kernel(gated_scan_reference, lambda: (randn(2, 16, 24), randn(2, 16, 24, seed=1)))
def gated_scan(x, gate, *, fault=None):
    require(x.dim() == 3 and x.shape == gate.shape and x.numel(), "two (batch, length, width) operands")
    require_finite(x, gate)
    length = x.shape[1]
    chunk = block_for(length, 64)
    h = tiles(wide(x).mT, chunk)
    decay = tiles(wide(gate).mT, chunk, 0.0 if fault == "gated_scan_padding_decays" else math.inf).sigmoid()
    kept = decay.cumprod(-1)
    local = kept * (h / kept).cumsum(-1) if fault == "gated_scan_divides_by_decay" else _scan_chunks(h, decay)
    state = h.new_zeros(*h.shape[:2], 1)
    chunks = []
    for own, share in zip(local.unbind(2), kept.unbind(2), strict=True):
        chunks.append(own + share * state)
        state = chunks[-1][..., -1:]
    out = torch.cat(chunks, -1)[..., :length].mT
    return out.to(x.dtype).contiguous(), state[..., 0].to(x.dtype).contiguous()


@fault_of(gated_scan)
def gated_scan_padding_decays():
    """Masked lanes of the last chunk load a gate of 0, and each of them halves the final state."""
    return step(randn(1, 100, 8), randn(1, 100, 8, seed=1))


@fault_of(gated_scan)
def gated_scan_divides_by_decay():
    """Factors the decay between two steps into a quotient, which overflows over a chunk of strong forgetting."""
    return step(randn(1, 128, 8), randn(1, 128, 8, seed=1) - 2)


def causal_conv_reference(x, weight, state):
    """A depthwise convolution of (batch, channels, length) that continues from `state`, and the next state."""
    joined = torch.cat([state, x], -1)
    out = (wide(joined).unfold(-1, weight.shape[1], 1) * wide(weight)[:, None]).sum(-1)
    return out.to(x.dtype), joined[..., x.shape[-1] :].contiguous()


@kernel(causal_conv_reference, lambda: (randn(2, 16, 10), randn(16, 4), randn(2, 16, 3)))
def causal_conv(x, weight, state, *, fault=None):
    require(x.dim() == 3 and x.numel() and weight.dim() == 2 and len(weight) == x.shape[1], "a filter a channel")
    length, taps = x.shape[2], weight.shape[1]
    require(taps > 1 and state.shape == (*x.shape[:2], taps - 1), "a state one shorter than the filter")
    require_bounded(x, weight, state)
    window = wide(torch.cat([state, x], -1))
    out = sum(window[..., tap : tap + length] * wide(weight)[:, tap, None] for tap in range(taps))
    older = torch.zeros_like(state) if fault == "causal_conv_short_input_state" else state
    return out.to(x.dtype), torch.cat([older[..., length:], x[..., 1 - taps :]], -1)


@fault_of(causal_conv)
def causal_conv_short_input_state():
    """Fills the next state from the input alone, so an input shorter than the state loses the older tokens."""
    return step(randn(2, 16, 2), randn(16, 4), randn(2, 16, 3))
