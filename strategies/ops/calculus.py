"""Differences and integrals of sampled functions."""

from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor

_SPACINGS = (1.0, 0.5, 2.0, 0.1, -1.5)


@minor("diff")
def diff(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1)
    dim = d.dim("dim", len(shape))
    named: Arguments = {"self": d.tensor("self", shape), "dim": dim, "n": d.pick("n", (1, 1, 2, 3, 0))}
    for name in ("prepend", "append"):
        sizes = operands.resized(shape, dim, d.pick(f"{name} length", (1, 1, 2, 0)))
        named[name] = d.tensor(name, sizes) if d.present(name, 40) else None
    return named


@minor("gradient.scalarint")
def gradient(d: Draw) -> Arguments:
    order = d.pick("edge_order", (1, 2))
    shape = d.shape("self", 1, 3, low=order + 1)
    return {
        "self": d.tensor("self", shape),
        "spacing": d.number("spacing", _SPACINGS) if d.present("spacing") else None,
        "dim": d.dim("dim", len(shape)) if d.present("dim", 70) else None,
        "edge_order": order,
    }


@minor("trapezoid.x trapezoid.dx trapz.x cumulative_trapezoid.x cumulative_trapezoid.dx")
def trapezoid(d: Draw) -> Arguments:
    shape = d.shape("y", min_rank=1)
    dim = d.dim("dim", len(shape))
    shape = operands.filled(shape, (dim,))
    named: Arguments = {"y": d.tensor("y", shape), "dim": dim}
    if d.has("dx"):
        return named | {"dx": d.number("dx", _SPACINGS)}
    return named | {"x": d.tensor("x", (shape[dim],) if d.flag("x is shared") else shape)}
