"""Translates elementwise operators, quantised ones included, into MegEngine source."""

import math

import torch

from difftest.backends.megengine.operands import EVERY, FLOATS, NUMBERS, Operand, Site, cast, need, translates
from difftest.core import dtypes

_NAMES = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "floor_divide": "floor_div",
    "remainder": "mod",
    "rsub": "sub",
}


def _call(site: Site, dtype: torch.dtype, *operands: Operand | complex, name: str = "") -> str:
    need(dtype in (EVERY if site.stem.startswith("logical") else NUMBERS), f"{site.stem} in {dtypes.name(dtype)}")
    return f"F.{name or _NAMES.get(site.stem, site.stem)}({', '.join(cast(side, dtype) for side in operands)})"


@translates("abs neg sign square floor ceil relu sqrt exp expm1 log log1p sin cos tanh sigmoid silu")
def unary(site: Site) -> str:
    return _call(site, site.dtype, site.self)


@translates("""add.Tensor add.Scalar sub.Tensor sub.Scalar rsub.Scalar mul.Tensor mul.Scalar div.Tensor div.Scalar
    floor_divide remainder.Tensor remainder.Scalar maximum minimum logaddexp""")
def arithmetic(site: Site) -> str:
    need(site.arguments.get("alpha", 1) == 1, "alpha")
    if site.stem == "floor_divide":  # MegEngine's documents follow IEEE 754 here, and PyTorch follows Python
        for operand in (site.self, site.other):
            if isinstance(operand, Operand):
                site.limit(operand, lambda x: x.isinf().any(), "floor division of infinities as in Python")
            else:
                need(math.isfinite(operand), "floor division of infinities as in Python")
    sides = (site.other, site.self) if site.stem == "rsub" else (site.self, site.other)
    return _call(site, site.dtype, *sides)


@translates("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def power(site: Site) -> str:
    need(site.dtype in FLOATS, "power in integers")
    # PyTorch takes a square root for these, which differs from a power at minus infinity.
    need(site.exponent not in (0.5, -0.5), "power that is a square root")
    return _call(site, site.dtype, site.self, site.exponent)


@translates(" ".join(f"{stem}.Tensor {stem}.Scalar" for stem in ("eq", "ne", "lt", "le", "gt", "ge")))
def comparison(site: Site) -> str:
    sides = (site.self, site.other)
    kinds = [torch.empty(x.shape, dtype=x.dtype, device="meta") if isinstance(x, Operand) else x for x in sides]
    return _call(site, torch.result_type(*kinds), *sides)


@translates("logical_and logical_or logical_xor logical_not")
def logical(site: Site) -> str:
    """MegEngine's logical operators are documented to take booleans only."""
    return _call(site, torch.bool, *site.arguments.values())


@translates("broadcast_to expand")
def broadcast(site: Site) -> str:
    need(site.self.dtype in EVERY, dtypes.name(site.self.dtype))
    need(site.shape, "broadcast to rank 0")
    return f"F.broadcast_to({site.self}, {site.shape})"


@translates("dropout")
def dropout(site: Site) -> str:
    site.only(FLOATS, site.input)
    need(site.p < 1, "dropout of everything")
    site.differentiable = False  # the backward runs the forward again, which would draw another mask
    call = f"F.dropout({site.input}, {site.p!r}, training={bool(site.train)})"
    return call if site.train and site.p else f"{call} * 1"  # it returns its input, and a trace needs an operator


def _quantised(scale: float, zero_point: int, storage: torch.dtype, symmetric: bool) -> str:
    """qint8 has no zero point. int8 values with one are the quint8 values that lie 128 higher."""
    if symmetric and storage is torch.int8:
        return f"dtype.qint8({scale!r})"
    return f"dtype.quint8({scale!r}, {zero_point + 128 if storage is torch.int8 else zero_point})"


def _kinds(site: Site, storage: torch.dtype) -> list[str]:
    pairs = zip(site.scales, site.zero_points, strict=True)
    return [_quantised(scale, point, storage, not any(site.zero_points)) for scale, point in pairs]


def _combined(site: Site, method: str, x: str, y: str, kind: str) -> str:
    """Combines two quantised tensors with one of MegEngine's quantised modules, which serve inference only."""
    site.differentiable = False
    site.lines += [f"{site.name}_module = quantized.Elemwise({method!r}, {kind})", f"{site.name}_module.eval()"]
    return f"{site.name}_module({x}, {y}).astype('float32')"


@translates("difftest.quantized_add difftest.quantized_mul")
def fake_quantised(site: Site) -> str:
    site.only((torch.float32,), site.x, site.y)
    for operand in (site.x, site.y):
        site.limit(operand, lambda x: x.isnan().any(), "quantised NaN")
    first, second, result = _kinds(site, torch.int8 if site.quant_min < 0 else torch.uint8)
    x, y = f"{site.x}.astype({first})", f"{site.y}.astype({second})"
    return _combined(site, site.stem.removeprefix("quantized_"), x, y, result)


@translates("difftest.add_int8")
def stored_quantised(site: Site) -> str:
    site.only((torch.int8, torch.uint8), site.x, site.y)
    kinds = _kinds(site, site.dtype)
    # A tensor cannot be given another dtype's bits, but with these scales the trip through float32 is exact.
    x, y = (
        f"(({operand.to(torch.float32)} - {point}) * {scale!r}).astype({kind})"
        for operand, scale, point, kind in zip((site.x, site.y), site.scales, site.zero_points, kinds, strict=False)
    )
    total = _combined(site, "add", x, y, kinds[2])
    return f"F.round({total} / {site.scales[2]!r} + {site.zero_points[2]}).astype({dtypes.name(site.dtype)!r})"
