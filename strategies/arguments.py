"""Arguments that a rule left out, drawn from what the schema says of them."""

from typing import Any

import torch

from difftest.core.runtime.internals import Parameter
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.strategies import operands, scalars
from difftest.strategies.draw import Arguments, Draw

# Arguments that never vary, and why.
FIXED = {
    "device": "the device is the campaign's parameter",
    "generator": "no compiler or exporter takes one, and random operators are judged by distribution",
    "layout": "cases hold strided tensors",
    "pin_memory": "changes no value, and needs an accelerator",
}
_POOLS: dict[str, tuple[Any, ...]] = {
    "approximate": ("none", "tanh"),
    "eps": scalars.EPSILONS,
    "momentum": (0.1, 0.1, 0.5, 0.0, 1.0),
    "reduction": (1, 0, 2),
    "rounding_mode": ("trunc", "floor"),
}


def complete(d: Draw, named: Arguments) -> Arguments:
    """Adds to `named` every other argument of the operator, `out=` tensors included."""
    outs = [item for item in operators.parameters(d.op) if item.written and item.keyword_only]
    full = {
        item.name: named[item.name] if item.name in named else _by_type(d, item)
        for item in operators.parameters(d.op)
        if item not in outs
    }
    full = {name: literals.map_leaves(lambda leaf: leaf, value) for name, value in full.items()}
    if outs:
        for item, result in zip(outs, d.run(operators.functional(d.op), full), strict=True):
            full[item.name] = d.tensor(item.name, result.shape, result.dtype)
    return full


def _by_type(d: Draw, item: Parameter) -> Any:
    name, kind = item.name, item.type.removeprefix("Optional[").removesuffix("]")
    if name in FIXED:
        needs_device = name == "device" and not d.inputs
        return literals.DEVICE if needs_device else item.default
    if kind == "ScalarType" and not d.inputs:
        return d.dtype
    if item.type.startswith("Optional[") and not d.present(name, 25 if kind == "ScalarType" else 50):
        return None
    if kind == "bool":
        return not d.flag(f"not {name}") if item.default else d.flag(name)
    if kind == "ScalarType":
        return d.other_dtype(name, operands.inexact_dtypes(d), 90)
    if kind == "MemoryFormat":
        last = operands.channels_last(d.inputs[0].sizes)
        return d.pick(name, [torch.contiguous_format, torch.preserve_format, *last])
    if name in _POOLS:
        pool = _POOLS[name]
    elif kind == "number":
        pool = scalars.pool(d.dtype, finite=True)
    elif kind == "float":
        pool = scalars.FRACTIONS
    else:
        raise LookupError(f"the rule for {d.op} must give its argument {name!r} of type {item.type}")
    usual = [] if item.default is None else [item.default] * (len(pool) // 2)
    # A factor of zero switches its term off, for which kernels have a path of their own.
    off = [0] * (len(pool) // 3) if kind == "number" and item.default == 1 else []
    return d.number(name, (*usual, *pool, *off))
