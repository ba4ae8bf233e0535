"""Reductions."""

import math

import torch

from difftest.core import dtypes
from difftest.core.strides import Shape
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule

_ORDERS = (2, 2, 2, 1, 1, 2.0, 0, 3, 0.5, 1.5, math.inf, -math.inf, -1, -2)


def _reduction(d: Draw, identity: bool = True) -> Arguments:
    """`self`, and `dim` in the overload's form. With no `identity` there must be something to reduce."""
    shape = d.shape("self")
    kind = operands.kind(d, "dim") if d.has("dim") else None
    dim: Shape | int | None
    if kind is None or (kind.startswith("Optional") and not d.present("dim", 80)):
        dim = None
    elif "List" in kind:
        dim = d.dims("dim", len(shape), least=int(d.stem == "logsumexp"))
    else:
        dim = d.dim("dim", len(shape))
    if not identity:
        shape = operands.filled(shape, (dim,) if isinstance(dim, int) else dim)
    return {"self": d.tensor("self", shape), "dim": dim}


@rule("""
    mean mean.dim any any.dim any.dims all all.dim logsumexp
    count_nonzero count_nonzero.dim_IntList var.dim
""")
def plain(d: Draw) -> Arguments:
    return _reduction(d)


@rule("sum sum.dim_IntList sum.IntList_out nansum prod prod.dim_int")
def accumulating(d: Draw) -> Arguments:
    return _reduction(d) | {"dtype": operands.accumulation_dtype(d)}


@rule("amax amin aminmax argmax argmin max min max.dim min.dim median median.dim")
def selecting(d: Draw) -> Arguments:
    return _reduction(d, identity=False)


@rule("var.correction std.correction var_mean.correction")
def spread(d: Draw) -> Arguments:
    correction = d.number("correction", (1, 0, 0, 1, 2, 0.5, -1)) if d.present("correction", 75) else None
    return _reduction(d) | {"correction": correction}


@rule("linalg_vector_norm norm.ScalarOpt_dim")
def norm(d: Draw) -> Arguments:
    name = "ord" if d.has("ord") else "p"
    unset = operands.kind(d, name).startswith("Optional") and not d.present(name, 85)
    order = None if unset else d.number(name, _ORDERS)
    named = _reduction(d, identity=order is None or 0 <= order < math.inf) | {name: order, "dtype": None}
    if d.has("dtype") and d.present("dtype", 25):
        group = dtypes.COMPLEX if d.dtype.is_complex else dtypes.FLOATS
        wider = [t for t in group if d.dtype in group and torch.promote_types(d.dtype, t) is t]
        named["dtype"] = d.other_dtype("dtype", wider, 90)
    return named


@rule("trace")
def trace(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self", 2, 2))}
