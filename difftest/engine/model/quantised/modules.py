"""Reads how a module is quantised, from the tensor subclasses that torchao puts in place of its weights."""

import re
from typing import Any

import torch

from difftest.core.quantisation import ROW, Format, Scheme


def scheme(module: torch.nn.Module) -> Scheme | None:
    """None if none of its weights is quantised in a way that is known here."""
    found = [weight for weight in module.parameters() if hasattr(weight, "block_size") and hasattr(weight, "qdata")]
    activations = [format for weight in found if (format := _activations(weight))]
    calibrated = any(getattr(weight, "act_quant_scale", None) is not None for weight in found)
    return Scheme.of(((weight.numel(), _weight(weight)) for weight in found), activations, calibrated=calibrated)


def _weight(weight: Any) -> Format:
    group = weight.block_size[-1] if weight.block_size[0] < len(weight) else None
    if weight.qdata.is_floating_point():
        return Format(8, group, floats=weight.qdata.dtype)
    # Narrow integers are packed, or else held in int8. Either way a name has their width.
    width = re.search(r"int(\d+)", str(getattr(weight, "target_dtype", type(weight).__name__)).lower())
    return Format((int(width[1]) if width else 8) - bool(getattr(weight, "reduce_range", False)), group)


def _activations(weight: Any) -> Format | None:
    if how := getattr(weight, "act_quant_kwargs", None):
        group = None if type(how.granularity).__name__ == "PerTensor" else ROW
        bits = 8 - bool(getattr(how, "reduce_range", False))
        return Format(bits, group, floats=getattr(how, "float8_dtype", None))
    return Format(8, ROW) if getattr(weight, "activation_quantization", None) else None
