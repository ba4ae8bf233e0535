"""Operators on lists of tensors, of which optimisers are made, and the fused steps of optimisers."""

import math
from collections.abc import Sequence

import torch

from difftest.core.case import InputRef
from difftest.core.strides import Shape
from difftest.semantics import operators
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops import pointwise
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_HYPERPARAMETERS = {
    "lr": (0.1, 1e-3, 0.01, 1.0, 0.0),
    "beta1": (0.9, 0.9, 0.5, 0.0, 0.99),
    "beta2": (0.999, 0.999, 0.95, 0.5, 0.0),
    "eps": (1e-8, 1e-8, 1e-6, 1e-3, 0.1),
    "weight_decay": (0.0, 0.0, 0.01, 0.1, 0.5),
    "lr_decay": (0.0, 0.0, 0.1, 1e-3),
    "momentum": (0.9, 0.9, 0.5, 0.0),
    "dampening": (0.0, 0.0, 0.1, 0.5),
}


def _shapes(d: Draw, name: str, low: int = 0, most: int = 9) -> list[Shape]:
    shapes: list[Shape] = []
    for index in range(operands.list_length(d, name, most)):
        shapes.append(d.shape(f"{name}{index}", low=low))
        d.scale_room(max(math.prod(shapes[-1]), 1))
    return shapes


def _tensors(
    d: Draw, name: str, shapes: Sequence[Shape], dtype: torch.dtype | None = None, allowed: frozenset[str] = layouts.ANY
) -> list[InputRef]:
    if name in d.written:
        d.written.update(f"{name}{index}" for index in range(len(shapes)))
    return [d.tensor(f"{name}{index}", shape, dtype, allowed) for index, shape in enumerate(shapes)]


@rule("""
    _foreach_add_.List _foreach_sub_.List _foreach_mul_.List _foreach_add_.Scalar _foreach_mul_.Scalar _foreach_copy_
    _foreach_add.List _foreach_mul_.Tensor _foreach_div_.ScalarList _foreach_addcmul_.Scalar
    _foreach_addcdiv_.ScalarList _foreach_lerp_.Scalar _foreach_sqrt
""")
@minor("""
    _foreach_abs _foreach_neg _foreach_sign _foreach_reciprocal _foreach_rsqrt _foreach_sqrt_ _foreach_zero_
    _foreach_exp _foreach_expm1 _foreach_log _foreach_log2 _foreach_log10 _foreach_log1p _foreach_sigmoid
    _foreach_sin _foreach_cos _foreach_tan _foreach_asin _foreach_acos _foreach_atan
    _foreach_sinh _foreach_cosh _foreach_tanh _foreach_erf _foreach_erfc _foreach_lgamma
    _foreach_floor _foreach_ceil _foreach_round _foreach_trunc _foreach_frac _foreach_clone
    _foreach_add.Tensor _foreach_sub.ScalarList _foreach_mul.List _foreach_div.List _foreach_div.Scalar
    _foreach_maximum_.List _foreach_minimum.Scalar _foreach_clamp_min_.Scalar _foreach_clamp_max.ScalarList
    _foreach_addcmul.ScalarList _foreach_addcdiv.Scalar _foreach_lerp.List _foreach_pow.Scalar
    _foreach_pow.ScalarAndTensor
""")
@minor("_foreach_max", low=1)
def foreach(d: Draw, low: int = 0) -> Arguments:
    """One operator on each tensor of a list. The other arguments are lists as long, or are shared by all."""
    schema = operators.parameters(d.op)
    shapes = _shapes(d, next(item.name for item in schema if item.type == "List[Tensor]"), low)
    named: Arguments = {}
    for item in schema:
        if item.type == "List[Tensor]":
            named[item.name] = _tensors(d, item.name, shapes)
        elif item.type == "Tensor":
            named[item.name] = d.tensor(item.name, ())
        elif item.type == "List[number]":
            named[item.name] = [operands.storable(d, f"{item.name} {i}", finite=True) for i in range(len(shapes))]
        elif item.type == "number" and item.name == "exponent":
            named[item.name] = d.number(item.name, pointwise.exponents(d))
        elif item.type == "number":
            named[item.name] = operands.storable(d, item.name, finite=True, usual=item.default)
        elif item.type == "Optional[MemoryFormat]":  # channels-last would need all tensors to be of one rank
            named[item.name] = d.pick(item.name, (None, torch.contiguous_format, torch.preserve_format))
    return named


@rule("_foreach_norm.Scalar")
def norms(d: Draw) -> Arguments:
    order = d.number("ord", (2, 2, 2.0, 1, math.inf, 3, 0))
    widened = d.dtype.is_floating_point and d.present("dtype", 25)
    dtype = torch.promote_types(d.dtype, torch.float32) if widened else None
    return {"self": _tensors(d, "self", _shapes(d, "self", low=int(order == math.inf))), "ord": order, "dtype": dtype}


@minor("_foreach_mm")
def products(d: Draw) -> Arguments:
    count = operands.list_length(d, "self", most=4)
    sizes = []
    for index in range(count):
        sizes.append([d.size(f"{name} {index}") for name in ("summed length", "rows", "columns")])
        d.scale_room(max(math.prod(sizes[-1]), 1))
    left = _tensors(d, "self", [(rows, length) for length, rows, _ in sizes])
    return {"self": left, "mat2": _tensors(d, "mat2", [(length, columns) for length, _, columns in sizes])}


@rule("_fused_adam_ _fused_adamw_ _fused_sgd_")
@minor("_fused_adamw_.tensor_lr _fused_adagrad_")
def fused_step(d: Draw) -> Arguments:
    """The kernels walk a parameter and its state as flat memory, so all are contiguous."""
    named: Arguments = {name: d.number(name, pool) for name, pool in _HYPERPARAMETERS.items() if d.has(name)}
    lists = [item.name for item in operators.parameters(d.op) if item.type == "List[Tensor]"]
    unused = {
        "max_exp_avg_sqs": d.has("amsgrad") and not d.flag("amsgrad"),
        "momentum_buffer_list": not named.get("momentum"),
    }
    d.scale_room(1 / len(lists))
    shapes = _shapes(d, "self", most=3)
    for name in lists:
        if name == "state_steps":
            named[name] = _tensors(d, name, [()] * len(shapes), torch.float32, layouts.CONTIGUOUS)
        else:
            named[name] = _tensors(d, name, [] if unused.get(name) else shapes, None, layouts.CONTIGUOUS | {"offset"})
    # A gradient scaler passes the last two, to have the gradients unscaled or the step skipped.
    for name in ("lr", "grad_scale", "found_inf"):
        if d.type_of(name) == "Tensor" or (name != "lr" and d.present(name, 25)):
            named[name] = d.tensor(name, (), torch.float32)
        named.setdefault(name, None)
    return named
