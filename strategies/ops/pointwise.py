"""Pointwise operators."""

from difftest.core import dtypes
from difftest.semantics import operators
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule


@rule("abs neg exp log sqrt rsqrt sigmoid tanh relu relu_ gelu silu floor round sign leaky_relu exp.out")
def unary(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self"))}


@rule("add.Tensor add_.Tensor add.Scalar add.out mul.Tensor mul.Scalar div.Tensor eq.Tensor eq.Scalar")
def binary(d: Draw) -> Arguments:
    shape = d.shape("self")
    in_place = "self" in d.written
    first = d.tensor(
        "self", shape if in_place or not d.flag("self broadcasts", 15) else d.broadcast("self", shape)
    )
    if operators.parameters(d.op)[1].type == "number":
        return {"self": first, "other": d.scalar("other", promoting=not in_place)}
    dtype = d.dtype if in_place else d.other_dtype("other", [t for t in d.accepted if t in dtypes.REALS])
    return {"self": first, "other": d.twin("other", first, d.broadcast("other", shape), dtype)}
