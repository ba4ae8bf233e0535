"""An `autograd.Function` with derivatives of its own, which a compiler must keep in every mode."""

from difftest.core import dtypes
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import rule


@rule("difftest.straight_through.default")
def straight_through(d: Draw) -> Arguments:
    neural.only(d, dtypes.FLOATS)
    return {"x": d.tensor("x", d.shape("x")), "slope": d.pick("slope", (1.0, 0.5, -1.0))}
