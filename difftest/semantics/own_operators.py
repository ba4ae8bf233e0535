"""Operators that models rely on and ATen does not have, each defined by a plain PyTorch function.

Reproducers copy these functions' source, so each may use `torch` and nothing else.
"""

from collections.abc import Callable
from typing import Any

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


def contrib_rotary_embedding(
    x: torch.Tensor,
    position_ids: torch.Tensor,
    cos: torch.Tensor,
    sin: torch.Tensor,
    interleaved: bool = False,
    num_heads: int = 0,
    scale: float = 1.0,
) -> torch.Tensor:
    # ONNX Runtime's com.microsoft.RotaryEmbedding. position_ids is (batch, sequence), and a head of a rank 3 x
    # is 2 * pairs long unless num_heads is given.
    # The specification does not say how scale is used. Here it multiplies the output, as it does in IREE.
    pairs, exact = cos.shape[-1], torch.promote_types(x.dtype, torch.float32)
    count = num_heads or x.shape[-1] // (2 * pairs)
    heads = x.unflatten(-1, (count, x.shape[-1] // count)) if x.dim() == 3 else x.transpose(1, 2)
    c, s = cos[position_ids].unsqueeze(-2).to(exact), sin[position_ids].unsqueeze(-2).to(exact)
    front = heads[..., : 2 * pairs].to(exact)
    a, b = (front[..., 0::2], front[..., 1::2]) if interleaved else (front[..., :pairs], front[..., pairs:])
    turned = torch.stack([a * c - b * s, a * s + b * c], -1 if interleaved else -2).flatten(-2)
    out = (torch.cat([turned, heads[..., 2 * pairs :].to(exact)], -1) * scale).to(x.dtype)
    return out.flatten(2) if x.dim() == 3 else out.transpose(1, 2).contiguous()


def flex_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    slopes: torch.Tensor | None = None,
    documents: torch.Tensor | None = None,
    causal: bool = False,
    window: int | None = None,
    softcap: float | None = None,
    scale: float | None = None,
    block_size: int = 128,
) -> torch.Tensor:
    # torch's flex_attention takes functions, which no case can hold. These are the ones that models write: ALiBi's
    # slope for each head, a soft cap, and causal, sliding-window and packed-document masks.
    def score_mod(
        score: torch.Tensor, b: torch.Tensor, h: torch.Tensor, q: torch.Tensor, k: torch.Tensor
    ) -> torch.Tensor:
        score = score if softcap is None else softcap * torch.tanh(score / softcap)
        return score if slopes is None else score + slopes[h] * (k - q)

    def mask_mod(b: torch.Tensor, h: torch.Tensor, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
        shown = q >= k if causal else q + k >= 0
        shown = shown if window is None else shown & (q - k < window)
        return shown if documents is None else shown & (documents[q] == documents[k])

    sizes, group = (*query.shape[:3], key.shape[2]), query.shape[1] // key.shape[1]
    if torch.compiler.is_dynamo_compiling():
        from torch.nn.attention import flex_attention as flex

        masked = causal or window is not None or documents is not None
        blocks = None
        if masked:
            blocks = flex.create_block_mask(mask_mod, None, None, sizes[2], sizes[3], query.device, block_size)
        return flex.flex_attention(query, key, value, score_mod, blocks, scale, group > 1)
    # Eager's own compiles each new function, and gives up after a few. This is what it computes.
    b, h, q, k = torch.meshgrid([torch.arange(size, device=query.device) for size in sizes], indexing="ij")
    keys, values = (x.float().repeat_interleave(group, 1) for x in (key, value))
    scores = query.float() @ keys.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    shown = mask_mod(b, h, q, k)
    weights = score_mod(scores, b, h, q, k).masked_fill(~shown, torch.finfo(torch.float32).min).softmax(-1)
    return (weights * shown @ values).to(query.dtype)


def quantize_int8(x: torch.Tensor, scale: float, zero_point: int, dtype: torch.dtype) -> torch.Tensor:
    # `torch.quantize_per_tensor` is deprecated, and compilers do not take its tensors.
    ends = torch.iinfo(dtype)
    exact = x.to(torch.promote_types(x.dtype, torch.float32))
    return (torch.round(exact / scale) + zero_point).clamp(ends.min, ends.max).to(dtype)


def dequantize_int8(x: torch.Tensor, scale: float, zero_point: int, dtype: torch.dtype) -> torch.Tensor:
    return (x.to(dtype) - zero_point) * scale


def add_int8(x: torch.Tensor, y: torch.Tensor, scales: list[float], zero_points: list[int]) -> torch.Tensor:
    # scales and zero_points are those of x, of y and of the result.
    ends = torch.iinfo(x.dtype)
    total = (x.float() - zero_points[0]) * scales[0] + (y.float() - zero_points[1]) * scales[1]
    return (torch.round(total / scales[2]) + zero_points[2]).clamp(ends.min, ends.max).to(x.dtype)


# A quantised model holds its arithmetic as the next three functions do, which runtimes fuse into one integer kernel.


def quantized_add(
    x: torch.Tensor,
    y: torch.Tensor,
    scales: list[float],
    zero_points: list[int],
    quant_min: int,
    quant_max: int,
) -> torch.Tensor:
    x = torch.fake_quantize_per_tensor_affine(x, scales[0], zero_points[0], quant_min, quant_max)
    y = torch.fake_quantize_per_tensor_affine(y, scales[1], zero_points[1], quant_min, quant_max)
    return torch.fake_quantize_per_tensor_affine(x + y, scales[2], zero_points[2], quant_min, quant_max)


def quantized_mul(
    x: torch.Tensor,
    y: torch.Tensor,
    scales: list[float],
    zero_points: list[int],
    quant_min: int,
    quant_max: int,
) -> torch.Tensor:
    x = torch.fake_quantize_per_tensor_affine(x, scales[0], zero_points[0], quant_min, quant_max)
    y = torch.fake_quantize_per_tensor_affine(y, scales[1], zero_points[1], quant_min, quant_max)
    return torch.fake_quantize_per_tensor_affine(x * y, scales[2], zero_points[2], quant_min, quant_max)


def quantized_matmul(
    x: torch.Tensor,
    y: torch.Tensor,
    scales: list[float],
    zero_points: list[int],
    quant_min: int,
    quant_max: int,
) -> torch.Tensor:
    x = torch.fake_quantize_per_tensor_affine(x, scales[0], zero_points[0], quant_min, quant_max)
    y = torch.fake_quantize_per_tensor_affine(y, scales[1], zero_points[1], quant_min, quant_max)
    return torch.fake_quantize_per_tensor_affine(x @ y, scales[2], zero_points[2], quant_min, quant_max)


class StraightThrough(torch.autograd.Function):
    """Rounds, and passes derivatives on in both modes as if it had only scaled."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: torch.Tensor, slope: float) -> torch.Tensor:
        return x.round()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.slope = inputs[1]

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return gradients[0] * ctx.slope, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return tangents[0] * ctx.slope


def straight_through(x: torch.Tensor, slope: float = 1.0) -> torch.Tensor:
    rounded: torch.Tensor = StraightThrough.apply(x, slope)
    return rounded


def definitions(op: str) -> list[Callable[..., Any]]:
    """What a script must copy in order to call this operator. It is empty for one of torch's."""
    function = OWN_OPERATORS.get(op)
    return [StraightThrough, function] if function is straight_through else [*filter(None, [function])]


OWN_OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    f"difftest.{function.__name__}.default": function
    for function in (
        rotary_embedding,
        contrib_rotary_embedding,
        flex_attention,
        quantize_int8,
        dequantize_int8,
        add_int8,
        quantized_add,
        quantized_mul,
        quantized_matmul,
        straight_through,
    )
}
