"""Operators that models rely on and ATen does not have, each defined by a plain PyTorch function.

Reproducers copy these functions' source, so each may use `torch` and nothing else.
"""

from collections.abc import Callable

import torch


def rotary_embedding(
    x: torch.Tensor,
    cos: torch.Tensor,
    sin: torch.Tensor,
    position_ids: torch.Tensor | None = None,
    interleaved: bool = False,
    num_heads: int = 0,
    scale: float | None = None,
) -> torch.Tensor:
    # x is (batch, heads, sequence, head size), or (batch, sequence, hidden) with num_heads.
    # cos and sin are (positions, pairs); elements past 2 * pairs in each head are not rotated.
    heads = x.unflatten(-1, (num_heads, x.shape[-1] // num_heads)) if x.dim() == 3 else x.transpose(1, 2)
    rows = slice(heads.shape[1]) if position_ids is None else position_ids
    exact = torch.promote_types(x.dtype, torch.float32)
    c, s, pairs = cos[rows].unsqueeze(-2).to(exact), sin[rows].unsqueeze(-2).to(exact), cos.shape[-1]
    front = heads[..., : 2 * pairs].to(exact)
    a, b = (front[..., 0::2], front[..., 1::2]) if interleaved else (front[..., :pairs], front[..., pairs:])
    turned = torch.stack([a * c - b * s, a * s + b * c], -1 if interleaved else -2).flatten(-2)
    turned = turned if scale is None else turned * scale
    out = torch.cat([turned.to(x.dtype), heads[..., 2 * pairs :]], -1)
    return out.flatten(2) if x.dim() == 3 else out.transpose(1, 2).contiguous()


OWN_OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    f"difftest.{function.__name__}.default": function for function in (rotary_embedding,)
}
