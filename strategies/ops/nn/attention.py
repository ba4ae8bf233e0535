"""Attention and rotary embedding."""

import torch

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule

_HEADS = (1, 2, 2, 2, 3, 4, 8)
_SCALES = (1.0, 0.5, 0.125, 0.1, 2.0, -1.0, 0.0, 1e-4)
_LONGEST_HEAD = 257


@rule("scaled_dot_product_attention")
def attention(d: Draw) -> Arguments:
    if (query := d.recorded_tensor("query")) and (value := d.recorded_tensor("value")):
        d.recorded |= {"rank": len(query.sizes), "value size differs": query.sizes[-1] != value.sizes[-1]}
        d.recorded["lengths differ"] = query.sizes[-2] != value.sizes[-2]
    rank = d.pick("rank", (2, 3, 3, *[4] * 12, 5))
    grouped = rank > 2 and d.flag("enable_gqa", 35)
    heads = d.pick("key heads", _HEADS) if rank > 2 else 1
    group = d.pick("query heads to a key head", (1, 2, 2, 2, 3, 4)) if grouped else 1
    d.scale_room(1 / (heads * group))
    size = d.size("head size", 1, _LONGEST_HEAD, d.recorded_size("query", -1))
    value_size = d.size("value size", 1, _LONGEST_HEAD) if d.flag("value size differs", 15) else size
    if d.flag("lengths differ", 60):
        keys = neural.size_of(d, "keys", "key", -2)
        d.scale_room(max(min(keys, size), 1))
        queries = neural.size_of(d, "queries", "query", -2)
    else:
        # The scores hold the square of it.
        keys = queries = d.size("keys", 0, 129, d.recorded_size("key", -2))
        d.scale_room(min(size / max(keys, 1), 1))
    batch = [neural.size_of(d, f"batch {dim}", "query", dim) for dim in range(rank - 3)]
    front, shared = (*batch, heads * group)[: rank - 2], (*batch, heads)[: rank - 2]
    named: Arguments = {"query": d.tensor("query", (*front, queries, size)), "enable_gqa": grouped}
    named["key"] = d.twin("key", named["query"], (*shared, keys, size))
    named["value"] = d.twin("value", named["key"], (*shared, keys, value_size))
    named["is_causal"], named["attn_mask"] = d.flag("is_causal", 30), None
    if not named["is_causal"] and d.present("attn_mask"):
        if (mask := d.recorded_tensor("attn_mask")) is not None:
            d.recorded["attn_mask is added"] = mask.dtype is not torch.bool
        narrow = [torch.float32] if d.dtype.itemsize == 2 else []
        dtype = d.other_dtype("attn_mask", narrow) if d.flag("attn_mask is added") else torch.bool
        shape = d.broadcast("attn_mask", (*front, queries, keys))
        named["attn_mask"] = d.tensor("attn_mask", (1,) * (2 - len(shape)) + shape, dtype)
    return named | {"dropout_p": 0.0, "scale": d.number("scale", _SCALES) if d.present("scale", 40) else None}


@minor("difftest.flex_attention.default")
def flex_attention(d: Draw) -> Arguments:
    neural.only(d, (torch.float32, torch.float16, torch.bfloat16))  # all that its kernels take
    heads, group = d.pick("key heads", _HEADS[:-1]), d.pick("query heads to a key head", (1, 1, 2, 4))
    size, keys = d.pick("head size", (16, 16, 32, 64, 24)), d.size("keys", 1, _LONGEST_HEAD)
    queries = d.size("queries", 1, _LONGEST_HEAD) if d.flag("lengths differ", 40) else keys
    batch, value_size = d.size("batch", 1, 2), 16 if d.flag("value size differs", 15) else size
    named: Arguments = {"query": d.tensor("query", (batch, heads * group, queries, size))}
    named["key"] = d.tensor("key", (batch, heads, keys, size))
    named["value"] = d.tensor("value", (batch, heads, keys, value_size))
    return named | {
        "slopes": d.tensor("slopes", (heads * group,), torch.float32) if d.present("slopes", 35) else None,
        "documents": d.tensor("documents", (max(queries, keys),), torch.int64) if d.present("documents", 30) else None,
        "causal": d.flag("causal"),
        "window": d.pick("window", (1, 2, 16, 17, 64)) if d.present("window", 30) else None,
        "softcap": d.pick("softcap", (30.0, 5.0, 1.0)) if d.present("softcap", 30) else None,
        "scale": d.pick("scale", _SCALES[:5]) if d.present("scale", 40) else None,
        "block_size": d.pick("block_size", (128, 128, 64, 32, 16)),
    }


def _rotated(d: Draw) -> tuple[InputRef, tuple[int, ...], int, int, int]:
    """The tensor that both forms of rotary embedding rotate, with its shape, heads, sequence length and pairs."""
    heads = d.pick("heads", _HEADS)
    d.scale_room(1 / (2 * heads))
    pairs = d.size("pairs", 1, _LONGEST_HEAD // 2)
    size = 2 * pairs + (d.pick("unrotated", (2, 1, 3, 4, 8, 16)) if d.flag("partial", 35) else 0)
    length, batch = d.size("sequence"), d.size("batch")
    flat = not d.flag("rank 4")
    shape = (batch, length, heads * size) if flat else (batch, heads, length, size)
    return d.tensor("x", shape), shape, heads, length, pairs


@rule("difftest.rotary_embedding.default")
def rotary_embedding(d: Draw) -> Arguments:
    neural.only(d, dtypes.FLOATS)
    x, shape, heads, length, pairs = _rotated(d)
    indexed = d.present("position_ids", 50)
    spare = d.pick("spare positions", (0, 0, 1, 5, 40))
    table = (d.pick("positions", (1, 2, 5, 16, 100)) if indexed else length) + spare, pairs
    # Models often keep the tables in float32 beside 16-bit activations.
    dtype = d.other_dtype("tables", [torch.float32] if d.dtype.itemsize == 2 else [], 30)
    named: Arguments = {"x": x, "cos": d.tensor("cos", table, dtype), "sin": d.tensor("sin", table, dtype)}
    named["position_ids"] = None
    if indexed:
        rows = {"each": shape[:1], "one": (1,), "none": ()}[d.pick("id rows", ("each", "each", "one", "none"))]
        named["position_ids"] = d.tensor("position_ids", (*rows, length), operands.index_dtype(d))
    return named | {
        "interleaved": d.flag("interleaved"),
        "num_heads": heads if len(shape) == 3 else 0,
        "scale": d.number("scale", _SCALES) if d.present("scale", 35) else None,
    }


@rule("difftest.contrib_rotary_embedding.default")
def contrib_rotary_embedding(d: Draw) -> Arguments:
    neural.only(d, (torch.float32, torch.float16, torch.bfloat16))  # all that the specification lists
    x, shape, heads, length, pairs = _rotated(d)
    # The specification calls the tables' length the longest sequence, so it stays while the sequence varies.
    table = max(length, d.pick("positions", (1, 16, 130, 130))), pairs
    told = len(shape) == 3 and (shape[-1] != heads * 2 * pairs or d.present("num_heads", 50))
    return {
        "x": x,
        "position_ids": d.tensor("position_ids", (shape[0], length), torch.int64),
        "cos": d.tensor("cos", table),
        "sin": d.tensor("sin", table),
        "interleaved": d.flag("interleaved"),
        "num_heads": heads if told else 0,
        "scale": d.number("scale", _SCALES) if d.present("scale", 35) else 1.0,
    }
