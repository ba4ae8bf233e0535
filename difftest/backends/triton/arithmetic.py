"""The IR's elementwise operations. Each maker is given an operation once, and returns the function that computes it."""

import re
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from difftest.backends.triton import libdevice
from difftest.backends.triton.ttir import Array, Operation, cannot

Function = Callable[..., Any]
Maker = Callable[[Operation], Function]
_ORDER = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
_ORDER |= {"gt": np.greater, "ge": np.greater_equal}


def unsigned(x: Array) -> Array:
    """The bits of any value, as an unsigned integer."""
    return x.view(f"u{x.itemsize}")


def _signed(x: Array) -> Array:
    return -x.view(np.int8) if x.dtype == np.bool_ else x


def _wrapped(x: Array, dtype: np.dtype[Any]) -> Array:
    return (x & 1).astype(dtype) if dtype == np.bool_ else x.astype(dtype, copy=False)


def _on(sign: Function, function: Function) -> Function:
    """`function` on integers that are read with that sign."""
    return lambda *xs: _wrapped(function(*map(sign, xs)), xs[0].dtype)


def _high_half(a: Array, b: Array) -> Array:
    return (a.astype(object) * b if a.itemsize == 8 else a.astype(np.uint64) * b) >> (8 * a.itemsize)


_PLAIN: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "tt.precise_divf": np.divide,
    "tt.precise_sqrt": np.sqrt,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.select": np.where,
    "arith.addi": _on(_signed, np.add),
    "arith.subi": _on(_signed, np.subtract),
    "arith.muli": _on(_signed, np.multiply),
    "arith.divsi": _on(_signed, lambda a, b: (a - np.fmod(a, b)) // b),
    "arith.divui": _on(unsigned, np.floor_divide),
    "arith.remsi": _on(_signed, np.fmod),
    "arith.remui": _on(unsigned, np.fmod),
    "arith.maxsi": _on(_signed, np.maximum),
    "arith.minsi": _on(_signed, np.minimum),
    "arith.maxui": _on(unsigned, np.maximum),
    "arith.minui": _on(unsigned, np.minimum),
    "arith.shli": _on(unsigned, np.left_shift),
    "arith.shrui": _on(unsigned, np.right_shift),
    "arith.shrsi": _on(_signed, np.right_shift),
    "tt.mulhiui": _on(unsigned, lambda a, b: _high_half(a, b).astype(a.dtype)),
    "math.absi": _on(_signed, np.abs),
    "math.absf": lambda x: (unsigned(x) << 1 >> 1).view(x.dtype),
}


def _constant(operation: Operation) -> Function:
    literal = operation.keyword.removeprefix("dense<").removesuffix(">")
    if literal in ("true", "false"):
        value = np.array([literal == "true"])
    elif literal.startswith(("[", '"')):
        raise cannot("a constant block whose elements differ")
    elif literal.startswith("0x"):
        dtype = operation.types[-1].dtype
        value = np.array([int(literal, 16)], f"u{dtype.itemsize}").view(dtype)
    else:
        value = np.array([float(literal) if "." in literal else int(literal)]).astype(operation.types[-1].dtype)
    shape = operation.types[-1].shape if operation.types else ()
    block = np.broadcast_to(value, (*shape, 1))
    return lambda: block


def _poison(operation: Operation) -> Function:
    kind = operation.types[-1]
    return lambda: np.zeros((*kind.shape, 1), kind.dtype)


def _compare_integers(operation: Operation) -> Function:
    compare, sign = _ORDER[operation.keyword[-2:]], unsigned if operation.keyword.startswith("u") else _signed
    return lambda a, b: compare(sign(a), sign(b))


def _compare_floats(operation: Operation) -> Function:
    """An ordered predicate is false if an operand is NaN, and an unordered one is true."""
    predicate = operation.keyword
    if predicate in ("oeq", "olt", "ole", "ogt", "oge", "une"):
        return _ORDER[predicate[1:]]
    if predicate == "uno":
        return lambda a, b: (a != a) | (b != b)
    if predicate == "ord":
        return lambda a, b: (a == a) & (b == b)
    if predicate == "one":
        return lambda a, b: (a < b) | (a > b)
    return lambda a, b: _ORDER[predicate[1:]](a, b) | (a != a) | (b != b)


def _converting(convert: Callable[[Array, np.dtype[Any]], Array]) -> Maker:
    def make(operation: Operation) -> Function:
        dtype = operation.types[-1].dtype
        return lambda x: convert(x, dtype)

    return make


def _between_floats(operation: Operation) -> Function:
    dtype, to_zero = operation.types[-1].dtype, operation.attribute("rounding") == "rtz"

    def convert(x: Array) -> Array:
        exact = x.astype(np.float64)
        if dtype.itemsize == 1:  # the GPU's conversion to 8 bits saturates
            largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
            exact = exact.clip(-largest, largest)
        rounded = exact.astype(dtype)
        if to_zero:
            rounded = (unsigned(rounded) - (abs(rounded.astype(np.float64)) > abs(exact))).view(dtype)
        return rounded

    return convert


def _clamp(operation: Operation) -> Function:
    if operation.attribute("propagateNan") == "all":
        return lambda x, low, high: np.minimum(np.maximum(x, low), high)
    return lambda x, low, high: np.fmin(np.fmax(x, low), high)


def _assembly(operation: Operation) -> Function:
    """One instruction of PTX that is a function of libdevice too, such as `rcp.approx.ftz.f32 $0, $1;`."""
    found = re.fullmatch(
        r"\s*(\w+)(?:\.(?:approx|full|rn|ftz))*\.f(?:32|64)\s+\$0((?:,\s*\$\d)+);?\s*", operation.string
    )
    if not found or len(operation.results) != 1 or operation.attribute("packed_element") != "1":
        raise cannot("inline assembly")
    name = {"ex2": "exp2", "lg2": "log2"}.get(found[1], found[1])
    function = libdevice.function(name, operation.types[-1].dtype)
    order = [int(number) - 1 for number in re.findall(r"\d", found[2])]
    return lambda *xs: function(*(xs[index] for index in order))


def _add_to_pointer(operation: Operation) -> Function:
    size = operation.types[0].element.itemsize
    return lambda pointer, offset: pointer + _signed(offset).astype(np.int64) * size


_MAKERS: dict[str, Maker] = {
    "arith.constant": _constant,
    "ub.poison": _poison,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.extsi": _converting(lambda x, dtype: _signed(x).astype(dtype)),
    "arith.sitofp": _converting(lambda x, dtype: _signed(x).astype(dtype)),
    "arith.extui": _converting(lambda x, dtype: unsigned(x).astype(dtype)),
    "arith.uitofp": _converting(lambda x, dtype: unsigned(x).astype(dtype)),
    "arith.trunci": _converting(_wrapped),
    "arith.extf": _converting(lambda x, dtype: x.astype(dtype)),
    "arith.truncf": _converting(lambda x, dtype: x.astype(dtype)),
    "arith.fptosi": _converting(libdevice.to_integer),
    "arith.fptoui": _converting(lambda x, dtype: libdevice.to_integer(x, np.dtype(f"u{dtype.itemsize}")).view(dtype)),
    **dict.fromkeys(
        ("tt.bitcast", "arith.bitcast", "tt.ptr_to_int", "tt.int_to_ptr"), _converting(lambda x, dtype: x.view(dtype))
    ),
    "tt.fp_to_fp": _between_floats,
    "tt.clampf": _clamp,
    "tt.addptr": _add_to_pointer,
    "tt.extern_elementwise": lambda op: libdevice.by_symbol(op.attribute("symbol"), op.types[-1].dtype),
    "tt.elementwise_inline_asm": _assembly,
}


def function(operation: Operation) -> Function:
    name = operation.name
    if name in _PLAIN:
        return _PLAIN[name]
    if name in _MAKERS:
        return _MAKERS[name](operation)
    if name.startswith("math."):
        return libdevice.function(name.removeprefix("math."), operation.types[-1].dtype)
    raise cannot(name)
