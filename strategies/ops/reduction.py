"""Reductions."""

from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule


@rule("sum mean any")
def whole(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self"))}


@rule("sum.dim_IntList mean.dim")
def along_dims(d: Draw) -> Arguments:
    shape = d.shape("self")
    return {"self": d.tensor("self", shape), "dim": d.dims("dim", len(shape), least=0)}


@rule("amax amin")
def extreme_along_dims(d: Draw) -> Arguments:
    shape = d.shape("self", low=1)
    return {"self": d.tensor("self", shape), "dim": d.dims("dim", len(shape), least=0)}
