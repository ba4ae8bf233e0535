"""Pointwise operators."""

import math

import torch

from difftest.core import dtypes
from difftest.strategies import operands, scalars
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor, rule

# Kernels and compilers have a special path for most of the first exponents.
_EXPONENTS = (2, 2, 3, 1, 0, 4, 7, 2.0, 3.0, 0.5, 0.5, -0.5, -1, -2, -1.0, 1.0, 0.0, 1.5, 1 / 3, 1e-3, 33)
_BASES = (2, 2, 1, 0, 3, 10, -1, -2, 2.0, 0.5, 1.0, 0.0, -2.5, 1e-3, 1e4)


@rule("""
    abs neg sign sgn signbit reciprocal square sqrt rsqrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    erf erfc erfinv lgamma digamma i0 special_log_ndtr
    floor ceil round trunc frac frexp.Tensor isnan isinf isfinite logical_not bitwise_not
    exp.out
""")
@minor("angle conj_physical deg2rad rad2deg isposinf isneginf isreal positive")
def unary(d: Draw, **pools: tuple[float, ...]) -> Arguments:
    """Any tensor as `self`, and a number from each of the `pools` for the argument of its name."""
    return {"self": d.any_tensor("self")} | {name: d.number(name, pool) for name, pool in pools.items()}


@rule("round.decimals")
def round_decimals(d: Draw) -> Arguments:
    return unary(d) | {"decimals": d.pick("decimals", (0, 1, 2, 3, -1, -2)) if dtypes.inexact(d.dtype) else 0}


@rule("logit")
def logit(d: Draw) -> Arguments:
    return unary(d) | {"eps": d.number("eps", (1e-6, 1e-3, 0.1, 0.25, 0.0)) if d.present("eps") else None}


@rule("nan_to_num")
def nan_to_num(d: Draw) -> Arguments:
    names = [name for name in ("nan", "posinf", "neginf") if d.present(name, 50)]
    return unary(d, **dict.fromkeys(names, (*scalars.FRACTIONS, *scalars.NONFINITE)))


_ARITHMETIC = """
    add.Tensor add.Scalar add_.Tensor add.out sub.Tensor sub.Scalar sub_.Tensor mul.Tensor mul.Scalar mul_.Tensor
    mul.out div.Tensor div.Scalar div_.Tensor div_.Scalar div.out div.Tensor_mode div.Scalar_mode
"""
_BITWISE = """
    bitwise_and.Tensor bitwise_and.Scalar bitwise_or.Tensor bitwise_or.Scalar
    bitwise_xor.Tensor bitwise_xor.Scalar bitwise_left_shift.Tensor bitwise_right_shift.Tensor
"""


@rule(_ARITHMETIC, takes_numbers=True)
@rule(_BITWISE, promotes=False)
@minor("true_divide.Tensor", takes_numbers=True)
@minor("logaddexp2 gcd lcm ldexp.Tensor float_power.Tensor_Tensor")
@rule("floor_divide", takes_numbers=True, divides=True)
@rule("fmod.Tensor fmod.Scalar remainder.Tensor remainder.Scalar", divides=True)
@rule("""
    rsub.Scalar maximum minimum fmax fmin atan2 atan2.out hypot copysign.Tensor nextafter
    logaddexp xlogy.Tensor pow.Tensor_Tensor
    eq.Tensor eq.Scalar ne.Tensor ne.Scalar lt.Tensor lt.Scalar le.Tensor le.Scalar
    gt.Tensor gt.Scalar ge.Tensor ge.Scalar
    logical_and logical_or logical_xor logical_and_ __and__.Tensor
""")
def binary(d: Draw, takes_numbers: bool = False, divides: bool = False, promotes: bool = True) -> Arguments:
    """`takes_numbers` lets a Python number stand for a tensor, and `divides` keeps an integer divisor from 0."""
    second = "other" if d.has("other") else "exponent"
    mode = _rounding_mode(d)
    promoting = promotes and "self" not in d.written
    if d.type_of(second) == "number" or (takes_numbers and _is_number(d, second, 20)):
        named = unary(d)
        value = d.scalar(second, promoting=promoting)
        named[second] = 1 if (divides or mode) and value == 0 and not dtypes.inexact(d.dtype) else value
    elif takes_numbers and "self" not in d.written and _is_number(d, "self", 5):
        named = {"self": d.scalar("self", promoting=promoting), second: d.any_tensor(second)}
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
    return d.flag(f"{name} is a number", percent)


@rule("bitwise_left_shift.Tensor_Scalar bitwise_right_shift.Tensor_Scalar")
def shift(d: Draw) -> Arguments:
    return unary(d) | {"other": d.integer("other", 0, d.dtype.itemsize * 8 - 1)}


@rule("pow.Tensor_Scalar pow_.Scalar")
@minor("float_power.Tensor_Scalar")
def power(d: Draw) -> Arguments:
    return unary(d, exponent=exponents(d))


def exponents(d: Draw) -> tuple[int | float, ...]:
    if dtypes.inexact(d.dtype):
        return (*_EXPONENTS, math.inf, -math.inf)
    # Eager refuses negative whole powers of integers.
    return tuple(n for n in _EXPONENTS if (n >= 0 if type(n) is int else "self" not in d.written))


@rule("pow.Scalar")
def power_of_number(d: Draw) -> Arguments:
    pool = [base for base in _BASES if base >= 0 or d.dtype.is_signed]
    return {"self": d.number("self", pool), "exponent": d.any_tensor("exponent")}


@rule("difftest_ops.add_into_.default difftest_ops.swap_.default")
def custom(d: Draw) -> Arguments:
    shape = d.shape("self")
    return {name: d.tensor(name, shape) for name in ("self", "other")}


@rule("isclose")
@minor("allclose")
def isclose(d: Draw) -> Arguments:
    tolerances = {name: d.number(name, (1e-5, 1e-8, 0.0, 0.1, 0.5, 1.0)) for name in ("rtol", "atol")}
    return broadcasting(d) | tolerances


@rule("lerp.Tensor lerp.Scalar")
@minor("heaviside complex polar")
def broadcasting(d: Draw, mixes: bool = False) -> Arguments:
    names = operands.tensor_names(d)
    mixed = mixes and dtypes.inexact(d.dtype)
    shape = operands.joint_shape(d, names)
    first = operands.leading(d, names[0], shape)
    return {names[0]: first} | {
        name: d.twin(name, first, d.broadcast(name, shape), operands.mixed_dtype(d, name) if mixed else None)
        for name in names[1:]
    }


@minor("equal")
def equal(d: Draw) -> Arguments:
    shape = d.shape("self")
    first = d.tensor("self", shape)
    if d.flag("other is self", 30):  # two drawn tensors are hardly ever equal
        return {"self": first, "other": first}
    return {"self": first, "other": d.tensor("other", d.broadcast("other", shape))}


@rule("addcmul addcmul_", mixes=True)
@rule("addcdiv", mixes=False)
def fused(d: Draw, mixes: bool) -> Arguments:
    return broadcasting(d, mixes) | {"value": operands.storable(d, "value", finite=True, usual=1)}


@rule("clamp clamp_ clamp.out clamp.Tensor clamp_min clamp_max")
def clamp(d: Draw) -> Arguments:
    names = [name for name in ("min", "max") if d.has(name)]
    given = [name for name in names if len(names) == 1 or d.present(name, 70)] or names[:1]
    named: Arguments = dict.fromkeys(names)
    if "Tensor" in d.type_of(names[0]):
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
    numbers = [name for name in ("self", "other") if d.type_of(name) == "number"]
    for name in ("self", "other"):
        if name in numbers:
            named[name] = operands.storable(d, name, torch.float32 if len(numbers) == 2 else None)
        else:
            dtype = operands.mixed_dtype(d, name) if len(d.inputs) == 2 else None
            named[name] = d.tensor(name, d.broadcast(name, shape), dtype)
    return named


@rule("masked_fill.Scalar masked_fill.Tensor masked_fill_.Scalar")
def masked_fill(d: Draw) -> Arguments:
    shape = operands.joint_shape(d, ("self", "mask"))
    source = operands.leading(d, "self", shape)
    mask = d.tensor("mask", d.broadcast("mask", shape), torch.bool)
    return {"self": source, "mask": mask, "value": _fill_value(d)}


@rule("fill.Scalar fill_.Scalar fill_.Tensor zero_")
def fill(d: Draw) -> Arguments:
    return unary(d) | {"value": _fill_value(d) if d.has("value") else None}


def _fill_value(d: Draw) -> object:
    return operands.storable(d, "value") if d.type_of("value") == "number" else d.tensor("value", ())
