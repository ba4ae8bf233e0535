"""Sorting, selecting by rank, and searching what is sorted."""

import torch

from difftest.strategies import operands
from difftest.strategies.draw import UNBOUNDED, Arguments, Draw
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_MOST_DISTINCT = 100  # every dtype but bool holds this many whole numbers


@rule("sort sort.stable argsort topk")
@rule("kthvalue", nonempty=True)
def ordering(d: Draw, nonempty: bool = False) -> Arguments:
    shape = d.shape("self")
    named: Arguments = {"dim": d.dim("dim", len(shape))}
    if nonempty:
        shape = operands.filled(shape, (named["dim"],))
    if d.has("k"):
        most = operands.length(shape, named["dim"])
        if shape and not nonempty and (not most or d.flag("k is 0", 4)):
            named["k"] = 0
        else:
            named["k"] = d.integer("k", 1, min(most, 8) if d.flag("k is small") else most)
    return named | {"self": d.tensor("self", shape)}


@minor("msort")
def msort(d: Draw) -> Arguments:
    return {"self": d.any_tensor("self")}


@rule("_unique2")
@minor("unique_consecutive")
@minor("unique_dim", along_dim=True)
def unique(d: Draw, along_dim: bool = False) -> Arguments:
    along_dim = along_dim or (d.has("dim") and d.present("dim"))
    shape = d.shape("self", min_rank=int(along_dim), low=int(along_dim))
    dim = d.dim("dim", len(shape)) if along_dim else None
    return {"self": d.tensor("self", shape, allowed=layouts.DISTINCT), "dim": dim, "sorted": True}


@rule("isin.Tensor_Tensor")
@minor("isin.Tensor_Scalar")
def isin(d: Draw) -> Arguments:
    unique = d.flag("assume_unique", 20)  # eager then refuses what it cannot view as flat
    allowed = layouts.CONTIGUOUS if unique else layouts.ANY
    most = _MOST_DISTINCT if unique else UNBOUNDED
    elements = d.tensor("elements", operands.at_most(d.shape("elements"), most), allowed=allowed)
    named: Arguments = {"elements": elements, "assume_unique": unique}
    if d.has("test_element"):
        return named | {"test_element": d.scalar("test_element")}
    d.scale_room(max(d[elements].elements, 1) ** 0.5)  # eager sorts where there are many to test against
    sizes = operands.at_most(d.shape("test_elements", max_rank=2), most)
    return named | {"test_elements": d.tensor("test_elements", sizes, allowed=allowed)}


@rule("searchsorted.Tensor searchsorted.Scalar")
def searchsorted(d: Draw) -> Arguments:
    is_number = d.type_of("self") == "number"
    shape = d.shape("sorted_sequence", 1, 1 if is_number else 4)
    named: Arguments = {"sorted_sequence": d.tensor("sorted_sequence", shape, allowed=layouts.DISTINCT)}
    d.scale_room(max(shape[-1], 1))
    if is_number:
        named["self"] = d.scalar("self", promoting=True)
    elif len(shape) == 1:
        named["self"] = d.any_tensor("self")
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
        "self": d.any_tensor("self"),
        "boundaries": d.tensor("boundaries", (count,), allowed=layouts.DISTINCT),
    }
