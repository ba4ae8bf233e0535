"""Arguments that a rule left out, drawn from what the schema says of them."""

from typing import Any

import torch

from difftest.core import dtypes, literals
from difftest.core.internals import Parameter
from difftest.semantics import operators
from difftest.strategies import scalars
from difftest.strategies.draw import Arguments, Draw

# Arguments that never vary, and why.
FIXED = {
    "device": "the device is the campaign's parameter",
    "generator": "no compiler or exporter takes one, and random operators are judged by distribution",
    "layout": "cases hold strided tensors",
    "pin_memory": "changes no value, and needs an accelerator",
}
# The same for one operator, by its stem and the argument's name.
CONSTANT = {
    ("_cudnn_rnn", "dropout"): "random numbers inside a result leave nothing to compare",
    ("_cudnn_rnn", "dropout_state"): "only for dropout",
    ("_cudnn_rnn", "weight_buf"): "cuDNN's own packing of the weights, which eager makes when it is unset",
    ("_cudnn_rnn_backward", "dropout"): "random numbers inside a result leave nothing to compare",
    ("_cudnn_rnn_backward", "dropout_state"): "only for dropout",
    ("_cudnn_rnn_backward", "train"): "cuDNN has a backward only in training",
    ("_embedding_bag_per_sample_weights_backward", "mode"): "only the sum takes weights",
    ("_log_softmax", "half_to_float"): "eager takes True only on CUDA, so there would be no reference",
    ("_native_batch_norm_legit", "training"): "without running statistics there is only training",
    ("_softmax", "half_to_float"): "eager takes True only on CUDA, so there would be no reference",
    ("gather", "sparse_grad"): "changes only the layout of the gradient, and cases hold strided tensors",
    ("scaled_dot_product_attention", "dropout_p"): "random numbers inside a result leave nothing to compare",
}
_POOLS: dict[str, tuple[Any, ...]] = {
    "approximate": ("none", "tanh"),
    "eps": scalars.EPSILONS,
    "momentum": (0.1, 0.1, 0.5, 0.0, 1.0),
    "reduction": (1, 0, 2),
    "rounding_mode": ("trunc", "floor"),
}


def complete(d: Draw, named: Arguments) -> Arguments:
    """`named` with every other argument of the operator, `out=` tensors included."""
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
        return bool(item.default) != d.flag(f"not {name}") if item.default else d.flag(name)
    if kind == "ScalarType":
        group = dtypes.COMPLEX if d.dtype.is_complex else dtypes.FLOATS
        return d.other_dtype(name, group, 90)
    if kind == "MemoryFormat":
        last = {4: [torch.channels_last], 5: [torch.channels_last_3d]}.get(len(d.inputs[0].sizes), [])
        return d.pick(name, [torch.contiguous_format, torch.preserve_format, *last, *last])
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
