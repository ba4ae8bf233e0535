"""CUDA's maths library. Each function is computed in float64 and rounded once, so it lacks the real one's last ulps."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from difftest.backends.triton.ttir import Array, cannot

Function = Callable[..., Any]


def to_integer(x: Array, dtype: np.dtype[Any]) -> Array:
    """Converts as a GPU does: it saturates, and NaN becomes 0."""
    if dtype == np.bool_:
        return x.astype(dtype)
    exact, limits = np.nan_to_num(x.astype(np.float64)), np.iinfo(dtype)
    inside = exact.clip(limits.min, np.nextafter(float(limits.max) + 1, 0)).astype(dtype)
    return np.where(exact >= float(limits.max), dtype.type(limits.max), inside)


def _from_torch(name: str) -> Function:
    def call(x: Array) -> Array:
        # Whoever watches the calls that a kernel's launcher makes to torch must not see these.
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            return np.asarray(getattr(torch.special, name)(torch.from_numpy(x.copy())).numpy())

    return call


def _exponent(x: Array) -> Array:
    limits = np.iinfo(np.int32)
    return np.select([np.isinf(x), np.isnan(x) | (x == 0)], [limits.max, limits.min], np.frexp(x)[1] - 1)


def _half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _fma(a: Array, b: Array, c: Array) -> Array:
    return np.asarray(a.astype(np.longdouble) * b + c)


def _bits(count: Callable[[str], int]) -> Function:
    """A function of an integer's binary digits."""
    return lambda x: np.vectorize(lambda n: count(np.binary_repr(n, 8 * x.itemsize)), otypes=[np.int64])(x)


_SAME_IN_NUMPY = """abs add cbrt ceil copysign cos cosh exp exp2 expm1 fabs floor fmod hypot isfinite isinf isnan ldexp
    log log10 log1p log2 rint signbit sin sinh sqrt tan tanh trunc"""
_IN_TORCH = {name: name for name in ("erf", "erfc", "erfcx", "erfinv")}
_IN_TORCH |= {
    "lgamma": "gammaln",
    "normcdf": "ndtr",
    "normcdfinv": "ndtri",
    "cyl_bessel_i0": "i0",
    "cyl_bessel_i1": "i1",
}
_IN_TORCH |= {name: f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")}
_FUNCTIONS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
    **{name: _from_torch(theirs) for name, theirs in _IN_TORCH.items()},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fdivide": np.divide,
    "rcp": np.reciprocal,
    "fma": _fma,
    "pow": np.power,
    "powi": np.power,
    "scalbn": np.ldexp,
    "llabs": np.abs,
    "finite": np.isfinite,
    "nearbyint": np.rint,
    "llrint": np.rint,
    "round": _half_away,
    "llround": _half_away,
    "ilogb": _exponent,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10.0**x,
    "sinpi": lambda x: np.sin(math.pi * np.fmod(x, 2)),
    "cospi": lambda x: np.cos(math.pi * np.fmod(x, 2)),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "popc": _bits(lambda digits: digits.count("1")),
    "clz": _bits(lambda digits: len(digits) - len(digits.lstrip("0"))),
}


def function(name: str, dtype: np.dtype[Any]) -> Function:
    """The function of this name, with a result of this dtype."""
    if name == "nextafter":
        return np.nextafter
    if name not in _FUNCTIONS:
        raise cannot(f"the function {name}")
    exact = _FUNCTIONS[name]

    def call(*xs: Array) -> Array:
        result = exact(*(x if x.dtype.kind == "i" else x.astype(np.float64) for x in xs))
        return to_integer(result, dtype) if dtype.kind == "i" and result.dtype.kind == "f" else result.astype(dtype)

    return call


def by_symbol(symbol: str, dtype: np.dtype[Any]) -> Function:
    """The function behind `__nv_tanhf`, `__nv_isnand` or `__nv_fmul_rn`. Its name may start or end with its type."""
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    if name.endswith("_rn"):
        name = name.removesuffix("_rn")
        name = name if name.startswith("fma") else name[1:]
    spellings = (name, name.removesuffix("f"), name.removesuffix("d"), name.removesuffix("ll"))
    return function(next((known for known in spellings if known in (*_FUNCTIONS, "nextafter")), symbol), dtype)
