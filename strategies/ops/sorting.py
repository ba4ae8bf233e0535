"""Sorting, selecting by rank, and searching what is sorted."""

import torch

from difftest.strategies import layouts, operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule


@rule("sort sort.stable argsort topk kthvalue")
def ordering(d: Draw) -> Arguments:
    shape = d.shape("self")
    named: Arguments = {"dim": d.dim("dim", len(shape))}
    if d.stem == "kthvalue":
        shape = operands.filled(shape, (named["dim"],))
    if d.has("k"):
        most = operands.length(shape, named["dim"])
        none = d.stem == "topk" and bool(shape) and (not most or d.flag("k is 0", 4))
        named["k"] = 0 if none else d.integer("k", 1, min(most, 8) if d.flag("k is small") else most)
    return named | {"self": d.tensor("self", shape)}


@rule("searchsorted.Tensor searchsorted.Scalar")
def searchsorted(d: Draw) -> Arguments:
    is_number = operands.kind(d, "self") == "number"
    shape = d.shape("sorted_sequence", 1, 1 if is_number else 4)
    named: Arguments = {"sorted_sequence": d.tensor("sorted_sequence", shape, allowed=layouts.DISTINCT)}
    d.scale_room(max(shape[-1], 1))
    if is_number:
        named["self"] = d.scalar("self", promoting=True)
    elif len(shape) == 1:
        named["self"] = d.tensor("self", d.shape("self"))
    else:
        named["self"] = d.tensor("self", (*shape[:-1], d.size("count", recorded=d.recorded_size("self", -1))))
    sides = ("right",) if d.flag("right") else ("left", "right")
    named["side"] = d.pick("side", sides) if d.present("side", 30) else None
    unsorted = d.present("sorter", 25)
    return named | {"sorter": d.tensor("sorter", shape, torch.int64, layouts.DISTINCT) if unsorted else None}


@rule("bucketize.Tensor")
def bucketize(d: Draw) -> Arguments:
    count = d.size("boundaries size", recorded=d.recorded_size("boundaries", 0))
    d.scale_room(max(count, 1))
    return {
        "self": d.tensor("self", d.shape("self")),
        "boundaries": d.tensor("boundaries", (count,), allowed=layouts.DISTINCT),
    }
