"""Solves, inverses, determinants, factorisations and matrix functions. `tensor.matrices` draws their values."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.core.strides import Shape
from difftest.semantics import declarations, operators
from difftest.strategies import operands
from difftest.strategies.choices import Rejected
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

# The cost is the cube of the size. This is past the widths at which LAPACK and cuSOLVER turn to blocked algorithms.
_LARGEST = 65
_RELATIVE = (1e-2, 1e-3, 0.1, 1e-4, 0.3, 0.0)
_ABSOLUTE = (1e-2, 0.1, 1e-3, 0.5, 0.0)
_MATRIX_ORDERS = (2, 1, -1, -2, math.inf, -math.inf)
_VECTOR_ORDERS = (*_MATRIX_ORDERS, 0, 3, 0.5, 1.5)


def _name(d: Draw) -> str:
    """The argument that holds the matrix."""
    return operators.parameters(d.op)[declarations.of(d.op).matrix_argument].name


def _side(d: Draw, name: str, dim: int, low: int = 0) -> int:
    return d.size(name, low, _LARGEST, d.recorded_size(_name(d), dim))


def _sides(d: Draw, square: bool, low: int = 0) -> Shape:
    rows = _side(d, "rows", -2, low)
    if (spec := d.recorded_tensor(_name(d))) is not None:
        d.recorded["is oblong"] = len(set(spec.sizes[-2:])) > 1
    if not square and d.flag("is oblong", 70):
        return rows, _side(d, "columns", -1, low)
    d.scale_room(1 / max(rows, 1))
    return rows, rows


def _batch(d: Draw) -> Shape:
    if (spec := d.recorded_tensor(_name(d))) is not None:
        d.recorded["batch dims"] = max(len(spec.sizes) - 2, 0)
    dims = range(d.pick("batch dims", (0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3)))
    return tuple(d.size(f"batch {dim}", 0, _LARGEST, d.recorded_size(_name(d), dim)) for dim in dims)


def _matrices(d: Draw, shape: Sequence[int], alone: bool = True) -> InputRef:
    """The matrix operand. Its elements lie apart, but if it is `alone` a batch may be one matrix, expanded."""
    neural.only(d, (*dtypes.FLOATS, *dtypes.COMPLEX))
    name = _name(d)
    ref = d.tensor(name, shape, allowed=layouts.DISTINCT)
    if alone and len(shape) > 2 and not d.bound and "zero-stride" in d.scope.layouts and d.flag("is expanded", 8):
        d.inputs[ref.index] = replace(d[ref], strides=(0, *d[ref].strides[1:]))
    return ref


def _pivots(d: Draw, name: str, shape: Shape) -> InputRef:
    if name in d.bound:
        raise Rejected("nothing keeps computed pivots valid")
    return d.tensor(name, shape, torch.int32, layouts.DISTINCT)


def _options(d: Draw) -> Arguments:
    """The arguments that mean the same for every operator that has them."""
    # Only CUDA factorises without pivots, or takes a driver for its SVD.
    found: Arguments = {"pivot": True, "driver": None}
    if d.has("UPLO"):
        found["UPLO"] = d.pick("UPLO", ("L", "U"))
    if d.has("mode"):
        found["mode"] = d.pick("mode", ("reduced", "reduced", "complete", "r"))
    if d.has("n"):
        inverses = (-1, -2, -3) if d.dtype.itemsize > 2 else ()
        found["n"] = d.pick("n", (2, 3, 0, 1, 4, 5, 8, *inverses))
    return found


@rule("linalg_inv linalg_det linalg_slogdet linalg_cholesky linalg_eigh")
@minor("""linalg_inv_ex inverse det slogdet logdet linalg_cholesky_ex cholesky_inverse linalg_eigvalsh linalg_eig
    linalg_eigvals linalg_ldl_factor linalg_ldl_factor_ex matrix_exp linalg_matrix_power matrix_power
    linalg_matrix_exp linalg_matrix_sqrth""")
@rule("linalg_svd linalg_qr", square=False)
@minor("svd linalg_svdvals geqrf linalg_lu linalg_lu_factor linalg_lu_factor_ex _lu_with_info", square=False)
def one_matrix(d: Draw, square: bool = True) -> Arguments:
    sides = _sides(d, square)
    return {_name(d): _matrices(d, (*_batch(d), *sides))} | _options(d)


@minor("linalg_polar")
def tall_matrix(d: Draw) -> Arguments:
    sides = sorted(_sides(d, square=False), reverse=True)
    return {_name(d): _matrices(d, (*_batch(d), *sides))}


@rule("linalg_pinv.atol_rtol_float")
@minor("""linalg_pinv linalg_pinv.atol_rtol_tensor pinverse
    linalg_matrix_rank linalg_matrix_rank.atol_rtol_float linalg_matrix_rank.atol_rtol_tensor""")
def with_cutoff(d: Draw) -> Arguments:
    named: Arguments = {"hermitian": d.has("hermitian") and d.flag("hermitian", 25)}
    sides, batch = _sides(d, named["hermitian"]), _batch(d)
    named[_name(d)] = _matrices(d, (*batch, *sides))
    for name, pool in {"atol": _ABSOLUTE, "tol": _ABSOLUTE, "rtol": _RELATIVE, "rcond": _RELATIVE}.items():
        if not d.has(name) or (d.type_of(name).startswith("Optional") and not d.present(name, 45)):
            named[name] = None
        elif "Tensor" in d.type_of(name):
            named[name] = d.tensor(name, d.broadcast(name, batch), d.dtype.to_real())
        else:
            named[name] = d.number(name, pool)
    return named


@minor("linalg_cond linalg_cond.p_str")
def condition_number(d: Draw) -> Arguments:
    order: str | float | None
    if d.type_of("p") == "str":
        order = d.pick("p", ("fro", "nuc"))
    else:
        order = d.pick("p", _MATRIX_ORDERS) if d.present("p", 80) else None
    sides = _sides(d, square=order not in (None, 2, -2), low=1)
    return {"self": _matrices(d, (*_batch(d), *sides)), "p": order}


@rule("linalg_solve", vectors=True)
@minor("linalg_solve_ex", vectors=True)
@rule("linalg_solve_triangular")
@minor("triangular_solve cholesky_solve linalg_lu_solve lu_solve linalg_ldl_solve")
def solve(d: Draw, vectors: bool = False) -> Arguments:
    names = operands.tensor_names(d)
    pivots = next((name for name in names if name.endswith("pivots")), None)
    other = next(name for name in names if name not in (_name(d), pivots))
    left = not (d.has("left") and d.flag("not left", 30))
    size = _sides(d, square=True)[0]
    d.scale_room(max(size, 1))  # the right-hand sides are a tensor of their own
    count, batch = _side(d, "right-hand sides", -1 if left else -2), _batch(d)
    own = d.broadcast(f"{_name(d)} batch", batch) if d.flag("is broadcast", 20) else batch
    named: Arguments = {_name(d): _matrices(d, (*own, size, size), alone=not pivots), "left": left}
    if pivots:
        named[pivots] = _pivots(d, pivots, (*own, size))
    shape = (*(d.broadcast(f"{other} batch", batch) if own == batch else batch), *(size, count)[:: 1 if left else -1])
    # A right-hand side whose shape is that of the matrices less their last dimension is a batch of vectors.
    if vectors and left and d.flag("is a vector", 25):
        shape = (size,) if d.flag("is one vector") else (*own, size)
    elif vectors and shape == (*own, size) and not left:
        shape = (1, *shape)
    return named | {other: d.tensor(other, shape)}


@rule("linalg_lstsq")
def least_squares(d: Draw) -> Arguments:
    rows, columns = _sides(d, square=False)
    batch = _batch(d)
    sides = () if d.flag("is a vector", 25) else (d.size("right-hand sides", 1, _LARGEST),)
    return {
        "self": _matrices(d, (*batch, rows, columns)),
        "b": d.tensor("b", (*batch, rows, *sides)),
        "rcond": d.number("rcond", _RELATIVE[:-1]) if d.present("rcond", 40) else None,
        "driver": d.pick("driver", (None, "gels", "gels", "gelsy", "gelsd", "gelss")),
    }


@minor("lu_unpack")
def unpack(d: Draw) -> Arguments:
    sides, batch = _sides(d, square=False), _batch(d)
    return {"LU_data": _matrices(d, (*batch, *sides)), "LU_pivots": _pivots(d, "LU_pivots", (*batch, min(sides)))}


@minor("linalg_householder_product orgqr ormqr")
def reflectors(d: Draw) -> Arguments:
    first, second, *third = operands.tensor_names(d)
    rows, columns = sorted(_sides(d, square=False), reverse=True)
    count, batch = columns if third else columns - d.integer("columns without a reflector", 0, columns), _batch(d)
    named: Arguments = {first: _matrices(d, (*batch, rows, columns), alone=False)}
    named[second] = d.tensor(second, (*batch, count), allowed=layouts.DISTINCT)
    for name in third:
        named["left"] = not d.flag("not left")
        sides = (rows, d.size("other side", 0, _LARGEST))
        named[name] = d.tensor(name, (*batch, *(sides if named["left"] else sides[::-1])))
    return named


@minor("linalg_tensorinv linalg_tensorsolve")
def folded(d: Draw) -> Arguments:
    """A square matrix whose rows and columns are each spread over several dimensions."""
    front = [d.size(f"size {dim}", 1, 4) for dim in range(d.pick("row dims", (1, 2, 2, 3)))]
    back = d.pick("column sizes", ("flat", "reversed"))
    shape = [*front, *([math.prod(front)] if back == "flat" else front[::-1])]
    if d.has("ind"):
        return {"self": _matrices(d, shape, alone=False), "ind": len(front)}
    dims = (d.integer("moved dim", 0, len(shape) - 1),) if d.present("dims", 40) else None
    for dim in dims or ():
        shape.insert(dim, shape.pop())
    return {"self": _matrices(d, shape, alone=False), "other": d.tensor("other", front), "dims": dims}


@rule("linalg_matrix_norm", matrices=True)
@minor("linalg_matrix_norm.str_ord linalg_norm.ord_str nuclear_norm.dim", matrices=True)
@minor("linalg_norm")
def norm(d: Draw, matrices: bool = False) -> Arguments:
    matrices = matrices or d.flag("of matrices")
    shape = operands.at_most(d.shape("self", 1 + matrices, 4, low=1), _LARGEST**2)
    dims = d.dims("dim", len(shape), least=1 + matrices)[: 1 + matrices]
    named: Arguments = {"dim": dims, "ord": None, "dtype": None}
    if d.type_of("dim").startswith("Optional") and len(shape) == len(dims) and not d.present("dim"):
        named["dim"] = None
    if d.has("ord") and d.type_of("ord") == "str":
        named["ord"] = d.pick("ord", ("fro", "nuc"))
    elif d.has("ord") and (d.type_of("ord") == "number" or d.present("ord", 85)):
        named["ord"] = d.pick("ord", _MATRIX_ORDERS if matrices else _VECTOR_ORDERS)
    if d.dtype.itemsize == 2 and matrices and named["ord"] in (2, -2, "nuc"):  # LAPACK has no SVD in 16 bits
        named["ord"] = "fro" if named["ord"] == "nuc" else 1
    if d.has("dtype") and d.present("dtype", 20):
        named["dtype"] = d.other_dtype("dtype", [dtypes.wide(d.dtype)], 90)
    return named | {"self": d.tensor("self", shape)}
