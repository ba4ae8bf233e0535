"""Reductions and scans."""

import math

import torch

from difftest.core.strides import Shape
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor, rule

_ORDERS = (2, 2, 2, 1, 1, 2.0, 0, 3, 0.5, 1.5, math.inf, -math.inf, -1, -2)


@rule("mean mean.dim any any.dim any.dims all all.dim count_nonzero count_nonzero.dim_IntList var.dim")
@rule("amax amin aminmax argmax argmin max min max.dim min.dim median median.dim", identity=False)
@rule("logsumexp", least_dims=1)
@minor("nanmedian nanmedian.dim mode", identity=False)
@minor("special_logsumexp", least_dims=1)
def _reduction(d: Draw, identity: bool = True, least_dims: int = 0) -> Arguments:
    """Draws `self`, and `dim` in the overload's form. With no `identity` there must be something to reduce."""
    shape = d.shape("self")
    kind = d.type_of("dim") if d.has("dim") else None
    dim: Shape | int | None
    if kind is None or (kind.startswith("Optional") and not d.present("dim", 80)):
        dim = None
    elif "List" in kind:
        dim = d.dims("dim", len(shape), least=least_dims)
    else:
        dim = d.dim("dim", len(shape))
    if not identity:
        shape = operands.filled(shape, (dim,) if isinstance(dim, int) else dim)
    return {"self": d.tensor("self", shape), "dim": dim}


@rule("sum sum.dim_IntList sum.IntList_out nansum prod prod.dim_int")
@minor("nanmean")
def accumulating(d: Draw) -> Arguments:
    return _reduction(d) | {"dtype": operands.accumulation_dtype(d)}


@rule("var.correction std.correction var_mean.correction std_mean.correction")
def spread(d: Draw) -> Arguments:
    correction = d.number("correction", (1, 0, 0, 1, 2, 0.5, -1)) if d.present("correction", 75) else None
    return _reduction(d) | {"correction": correction}


@rule("linalg_vector_norm norm.ScalarOpt_dim")
def norm(d: Draw) -> Arguments:
    name = "ord" if d.has("ord") else "p"
    unset = d.type_of(name).startswith("Optional") and not d.present(name, 85)
    order = None if unset else d.number(name, _ORDERS)
    named = _reduction(d, identity=order is None or 0 <= order < math.inf) | {name: order, "dtype": None}
    if d.has("dtype") and d.present("dtype", 25):
        group = operands.inexact_dtypes(d)
        wider = [t for t in group if d.dtype in group and torch.promote_types(d.dtype, t) is t]
        named["dtype"] = d.other_dtype("dtype", wider, 90)
    return named


@minor("dist")
def dist(d: Draw) -> Arguments:
    order = d.number("p", _ORDERS)
    shape = d.shape("self", low=int(not 0 <= order < math.inf))
    first = d.tensor("self", shape)
    return {"self": first, "other": d.twin("other", first, d.broadcast("other", shape)), "p": order}


@minor("renorm")
def renorm(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=2, low=1)
    named = {"self": d.tensor("self", shape), "dim": d.dim("dim", len(shape))}
    order = d.number("p", [order for order in _ORDERS if order > 0])
    return named | {"p": order, "maxnorm": d.number("maxnorm", (1.0, 1.0, 0.5, 2.0, 5.0, 0.0, 100.0))}


@minor("sum_to_size")
def sum_to_size(d: Draw) -> Arguments:
    shape = d.shape("self")
    sizes = d.broadcast("size", shape)
    if sizes and d.flag("sums", 70):
        sizes = operands.resized(sizes, d.integer("summed dim", 0, len(sizes) - 1), 1)
    return {"self": d.tensor("self", shape), "size": sizes}


@minor("hash_tensor")
def hash_tensor(d: Draw) -> Arguments:
    return _reduction(d, identity=False) | {"mode": 0}


@rule("cumsum cumsum_ cumsum.out cumprod cummax cummin logcumsumexp")
def scan(d: Draw) -> Arguments:
    shape = d.shape("self")
    named = {"self": d.tensor("self", shape), "dim": d.dim("dim", len(shape))}
    if "self" in d.written:
        return named | {"dtype": d.dtype if d.present("dtype", 25) else None}
    return named | {"dtype": operands.accumulation_dtype(d) if d.has("dtype") else None}


@rule("trace")
def trace(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self", 2, 2))}
