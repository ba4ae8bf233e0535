"""Pointwise operators."""

import math

import torch

from difftest.core import dtypes
from difftest.strategies import operands, scalars
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule

# The only operators whose Tensor arguments eager also takes as Python numbers.
_TAKE_NUMBERS = ("add", "sub", "mul", "div", "floor_divide")
_DIVIDE_WHOLE = ("floor_divide", "fmod", "remainder")
# Kernels and compilers have a special path for most of the first ones.
_EXPONENTS = (2, 2, 3, 1, 0, 4, 7, 2.0, 3.0, 0.5, 0.5, -0.5, -1, -2, -1.0, 1.0, 0.0, 1.5, 1 / 3, 1e-3, 33)
_BASES = (2, 2, 1, 0, 3, 10, -1, -2, 2.0, 0.5, 1.0, 0.0, -2.5, 1e-3, 1e4)


@rule("""
    abs neg sign sgn signbit reciprocal square sqrt rsqrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    erf erfc erfinv lgamma digamma i0 special_log_ndtr
    floor ceil round trunc frac frexp.Tensor isnan isinf isfinite logical_not bitwise_not
    exp.out
""")
def unary(d: Draw) -> Arguments:
    return {"self": d.tensor("self", d.shape("self"))}


@rule("round.decimals")
def round_decimals(d: Draw) -> Arguments:
    return unary(d) | {"decimals": d.pick("decimals", (0, 1, 2, 3, -1, -2)) if dtypes.inexact(d.dtype) else 0}


@rule("logit")
def logit(d: Draw) -> Arguments:
    return unary(d) | {"eps": d.number("eps", (1e-6, 1e-3, 0.1, 0.25, 0.0)) if d.present("eps") else None}


@rule("nan_to_num")
def nan_to_num(d: Draw) -> Arguments:
    names = [name for name in ("nan", "posinf", "neginf") if d.present(name, 50)]
    return unary(d) | {name: d.number(name, (*scalars.FRACTIONS, *scalars.NONFINITE)) for name in names}


@rule("""
    add.Tensor add.Scalar add_.Tensor add.out sub.Tensor sub.Scalar sub_.Tensor
    rsub.Scalar mul.Tensor mul.Scalar mul_.Tensor mul.out
    div.Tensor div.Scalar div_.Tensor div_.Scalar div.out div.Tensor_mode div.Scalar_mode floor_divide
    fmod.Tensor fmod.Scalar remainder.Tensor remainder.Scalar
    maximum minimum fmax fmin atan2 atan2.out hypot copysign.Tensor nextafter
    logaddexp xlogy.Tensor pow.Tensor_Tensor
    eq.Tensor eq.Scalar ne.Tensor ne.Scalar lt.Tensor lt.Scalar le.Tensor le.Scalar
    gt.Tensor gt.Scalar ge.Tensor ge.Scalar
    logical_and logical_or logical_xor logical_and_ __and__.Tensor
    bitwise_and.Tensor bitwise_and.Scalar bitwise_or.Tensor bitwise_or.Scalar
    bitwise_xor.Tensor bitwise_xor.Scalar bitwise_left_shift.Tensor bitwise_right_shift.Tensor
""")
def binary(d: Draw) -> Arguments:
    second = "other" if d.has("other") else "exponent"
    mode = _rounding_mode(d)
    whole = mode is not None or d.stem in _DIVIDE_WHOLE
    if operands.kind(d, second) == "number" or _is_number(d, second, 20):
        named = unary(d) | {second: _number(d, second, divisor=whole)}
    elif "self" not in d.written and _is_number(d, "self", 5):
        named = {"self": _number(d, "self"), second: d.tensor(second, d.shape(second))}
    else:
        shape = operands.joint_shape(d, ("self", second))
        first = operands.leading(d, "self", shape)
        dtype = operands.mixed_dtype(d, second)
        # An operand of rank 0 promotes by rules of its own, which matter only beside another dtype.
        scalar = dtype is not d.dtype and d.flag(f"{second} has rank 0", 35)
        named = {"self": first, second: d.twin(second, first, () if scalar else d.broadcast(second, shape), dtype)}
    if d.has("alpha"):
        dtype = operands.promoted(d, named["self"], named[second])
        named["alpha"] = operands.storable(d, "alpha", dtype, finite=True, usual=1)
    return named | {"rounding_mode": mode}


def _rounding_mode(d: Draw) -> str | None:
    if not d.has("rounding_mode") or d.dtype.is_complex or d.dtype is torch.bool:
        return None
    return d.pick("rounding_mode", (None, "trunc", "trunc", "floor", "floor"))


def _is_number(d: Draw, name: str, percent: int) -> bool:
    if name in d.recorded:
        d.recorded[f"{name} is a number"] = isinstance(d.recorded[name], int | float)
    return d.stem in _TAKE_NUMBERS and d.flag(f"{name} is a number", percent)


def _number(d: Draw, name: str, divisor: bool = False) -> bool | int | float:
    promoting = "self" not in d.written and not d.stem.startswith("bitwise")
    value = d.scalar(name, promoting=promoting)
    return 1 if divisor and value == 0 and not dtypes.inexact(d.dtype) else value


@rule("bitwise_left_shift.Tensor_Scalar bitwise_right_shift.Tensor_Scalar")
def shift(d: Draw) -> Arguments:
    return unary(d) | {"other": d.integer("other", 0, d.dtype.itemsize * 8 - 1)}


@rule("pow.Tensor_Scalar pow_.Scalar")
def power(d: Draw) -> Arguments:
    pool: tuple[int | float, ...] = (*_EXPONENTS, math.inf, -math.inf)
    if not dtypes.inexact(d.dtype):  # eager refuses negative whole powers of integers
        pool = tuple(n for n in _EXPONENTS if (n >= 0 if type(n) is int else "self" not in d.written))
    return unary(d) | {"exponent": d.number("exponent", pool)}


@rule("pow.Scalar")
def power_of_number(d: Draw) -> Arguments:
    pool = [base for base in _BASES if base >= 0 or d.dtype.is_signed]
    return {"self": d.number("self", pool), "exponent": d.tensor("exponent", d.shape("exponent"))}


@rule("isclose")
def isclose(d: Draw) -> Arguments:
    tolerances = {name: d.number(name, (1e-5, 1e-8, 0.0, 0.1, 0.5, 1.0)) for name in ("rtol", "atol")}
    return broadcasting(d) | tolerances


@rule("lerp.Tensor lerp.Scalar")
def broadcasting(d: Draw) -> Arguments:
    names = operands.tensor_names(d)
    mixed = d.stem == "addcmul" and dtypes.inexact(d.dtype)
    shape = operands.joint_shape(d, names)
    first = operands.leading(d, "self", shape)
    return {"self": first} | {
        name: d.twin(name, first, d.broadcast(name, shape), operands.mixed_dtype(d, name) if mixed else None)
        for name in names[1:]
    }


@rule("addcmul addcmul_ addcdiv")
def fused(d: Draw) -> Arguments:
    return broadcasting(d) | {"value": operands.storable(d, "value", finite=True, usual=1)}


@rule("clamp clamp_ clamp.out clamp.Tensor clamp_min clamp_max")
def clamp(d: Draw) -> Arguments:
    names = [name for name in ("min", "max") if d.has(name)]
    given = [name for name in names if len(names) == 1 or d.present(name, 70)] or names[:1]
    named: Arguments = dict.fromkeys(names)
    if "Tensor" in operands.kind(d, names[0]):
        shape = operands.joint_shape(d, ("self", *names))
        named["self"] = operands.leading(d, "self", shape)
        given = given[:1] if d.dtype is torch.bool else given  # there is no kernel for both bounds
        return named | {n: d.tensor(n, d.broadcast(n, shape), operands.mixed_dtype(d, n)) for n in given}
    exact = not dtypes.inexact(d.dtype) and "self" not in d.written
    bounds = {n: d.scalar(n, promoting=True) if exact else operands.storable(d, n) for n in given}
    # A lower bound above the upper one is defined, but makes every result the same.
    if len(given) == 2 and not d.flag("bounds cross", 10):
        bounds = dict(zip(given, sorted(bounds.values()), strict=True))
    return named | unary(d) | bounds


@rule("where.self where.ScalarOther where.ScalarSelf where.Scalar")
def where(d: Draw) -> Arguments:
    shape = operands.joint_shape(d, ("condition", "self", "other"))
    named: Arguments = {"condition": d.tensor("condition", d.broadcast("condition", shape), torch.bool)}
    for name in ("self", "other"):
        if operands.kind(d, name) == "number":
            named[name] = operands.storable(d, name, torch.float32 if d.op.endswith(".Scalar") else None)
        else:
            dtype = operands.mixed_dtype(d, name) if len(d.inputs) == 2 else None
            named[name] = d.tensor(name, d.broadcast(name, shape), dtype)
    return named


@rule("masked_fill.Scalar masked_fill.Tensor masked_fill_.Scalar")
def masked_fill(d: Draw) -> Arguments:
    shape = operands.joint_shape(d, ("self", "mask"))
    named = {
        "self": operands.leading(d, "self", shape),
        "mask": d.tensor("mask", d.broadcast("mask", shape), torch.bool),
    }
    return named | _fill_value(d)


@rule("fill.Scalar fill_.Scalar fill_.Tensor zero_")
def fill(d: Draw) -> Arguments:
    return unary(d) | (_fill_value(d) if d.has("value") else {})


def _fill_value(d: Draw) -> Arguments:
    is_number = operands.kind(d, "value") == "number"
    return {"value": operands.storable(d, "value") if is_number else d.tensor("value", ())}
