"""The products that quantised and mixture-of-experts models run on. Their kernels take few layouts and sizes."""

from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
# The values of `torch.nn.functional.ScalingType` for one scale and for one to a row, and of no swizzle.
_WHOLE, _BY_ROW, _PLAIN = 0, 1, 0


def _multiple(d: Draw, name: str, of: int, most: int) -> int:
    d.scale_room(1 / of**0.5)
    return of * d.size(name, 1, most)


def _dense(d: Draw, name: str, *shape: int, dtype: torch.dtype | None = None) -> InputRef:
    return d.tensor(name, shape, dtype, layouts.CONTIGUOUS)


@rule("_weight_int8pack_mm")
def int8_weights(d: Draw) -> Arguments:
    neural.only(d, _NARROW)
    # In bfloat16 the CPU's kernel loads whole aligned vectors, and a row with a tail kills the process.
    tail = d.dtype is not torch.bfloat16 and d.flag("has a tail", 25)
    length = d.size("summed length", 1) if tail else _multiple(d, "summed vectors", 16, 17)
    rows, columns = d.size("rows", 1, 65), d.size("columns", 1, 129)
    weights = _dense(d, "mat2", columns, length, dtype=torch.int8)
    return {"self": _dense(d, "self", rows, length), "mat2": weights, "scales": _dense(d, "scales", columns)}


@rule("_weight_int4pack_mm_for_cpu")
def int4_weights(d: Draw) -> Arguments:
    neural.only(d, _NARROW)
    size, groups = d.pick("qGroupSize", (32, 32, 64, 128, 256)), d.size("groups", 1, 3)
    rows, columns = d.size("rows", 1, 33), _multiple(d, "column tiles", 16, 5)
    return {
        "self": _dense(d, "self", rows, size * groups),
        "mat2": _dense(d, "mat2", columns, size * groups // 2, dtype=torch.uint8),
        "qGroupSize": size,
        "qScaleAndZeros": _dense(d, "qScaleAndZeros", groups, columns, 2),
    }


@rule("_grouped_mm")
def grouped(d: Draw) -> Arguments:
    """An operand of rank 3 has a matrix for each group. One of rank 2 is cut into groups at the offsets."""
    neural.only(d, _NARROW)
    groups, ranks = d.size("groups", 1, 8), d.pick("ranks", ((2, 3), (2, 3), (2, 3), (3, 3), (2, 2), (3, 2)))
    # Strides must be multiples of 16 bytes.
    rows = _multiple(d, "row tiles", 8, 9) if d.flag("self is column-major", 20) else d.size("rows", 1, 129)
    length, columns = _multiple(d, "summed tiles", 8, 17), _multiple(d, "column tiles", 8, 9)
    named: Arguments = {"bias": None, "out_dtype": d.dtype if d.present("out_dtype", 25) else None}
    for name, rank, sides in zip(("self", "mat2"), ranks, ((rows, length), (length, columns)), strict=True):
        named[name] = ref = _dense(d, name, *(groups, *sides)[-rank:])
        if "transposed" in d.scope.layouts and name not in d.bound and d.flag(f"{name} is column-major"):
            d.inputs[ref.index] = replace(d[ref], strides=layouts.Layout(order=(-1, -2)).strides(d[ref].sizes))
    return named | {"offs": None if ranks == (3, 3) else _dense(d, "offs", groups, dtype=torch.int32)}


@minor("_scaled_mm_v2")
def scaled(d: Draw) -> Arguments:
    """Scales for blocks are left out, since only a GPU takes them, in a layout of its own."""
    neural.only(d, dtypes.FLOAT8)
    rows, length, columns = d.size("rows", 1, 65), _multiple(d, "summed tiles", 16, 9), _multiple(d, "tiles", 16, 5)
    recipe, result = d.pick("recipe", (_WHOLE, _BY_ROW)), d.pick("out_dtype", (*_NARROW, None))
    named: Arguments = {"self": _dense(d, "self", rows, length), "out_dtype": result, "contraction_dim": ()}
    named["mat2"] = d.tensor("mat2", (length, columns), allowed={"transposed"})
    for side, shape in (("a", (rows, 1)), ("b", (1, columns))):
        named[f"scale_{side}"] = [_dense(d, f"scale_{side}0", *shape * recipe, dtype=torch.float32)]
        named |= {f"recipe_{side}": [recipe], f"swizzle_{side}": [_PLAIN]}
    biased = result in _NARROW[1:] and d.present("bias")
    return named | {"bias": _dense(d, "bias", columns, dtype=result) if biased else None}
