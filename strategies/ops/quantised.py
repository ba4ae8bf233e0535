"""8-bit quantisation, and arithmetic on quantised values."""

import torch

from difftest.core import dtypes
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import rule

# With powers of two every step is exact, so ties are real ties and there is only one right answer.
_EXACT_SCALES = (1.0, 0.5, 0.25, 2**-4, 2**-4, 2**-5, 2**-5, 2**-6, 2**-7, 2**-10, 4.0)
_SCALES = (*_EXACT_SCALES, 0.1, 0.02, 0.0473, 1e-3)
_RANGES = ((-128, 127), (-128, 127), (0, 255), (0, 255), (0, 127), (-8, 7))
# float32 sums this many products of 8-bit differences exactly.
_LONGEST_SUM = 257


def _zero_point(d: Draw, name: str, low: int, high: int) -> int:
    return d.pick(name, (0, 0, (low + high + 1) // 2, 1, 3, low + 5, low, high))


def _parameters(d: Draw, count: int, dtype: torch.dtype) -> Arguments:
    """A scale and a zero point for each operand, and then for the result."""
    ends = torch.iinfo(dtype)
    return {
        "scales": [d.pick(f"scales {index}", _EXACT_SCALES) for index in range(count)],
        "zero_points": [_zero_point(d, f"zero_points {index}", ends.min, ends.max) for index in range(count)],
    }


def _storage(d: Draw) -> torch.dtype:
    return torch.uint8 if d.flag("unsigned") else torch.int8


@rule("""fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine.tensor_qparams
    fake_quantize_per_channel_affine""")
def fake_quantise(d: Draw) -> Arguments:
    low, high = d.pick("range", _RANGES)
    # Eager takes the least zero point of no channels, and fails.
    shape = d.shape("self", 1, low=1) if d.has("axis") else d.shape("self")
    named: Arguments = {"self": d.tensor("self", shape), "quant_min": low, "quant_max": high}
    if d.type_of("scale") == "float":
        return named | {"scale": d.number("scale", _SCALES), "zero_point": _zero_point(d, "zero_point", low, high)}
    if d.has("axis"):
        named["axis"] = d.integer("axis", 0, len(shape) - 1)
    each = (shape[named["axis"]],) if d.has("axis") else d.pick("parameter sizes", ((), (1,)))
    named["scale"] = d.tensor("scale", each, torch.float32)
    return named | {"zero_point": d.tensor("zero_point", each, torch.int32)}


@rule("difftest.quantize_int8.default", quantises=True)
@rule("difftest.dequantize_int8.default", quantises=False)
def convert(d: Draw, quantises: bool) -> Arguments:
    neural.only(d, dtypes.FLOATS)
    storage = _storage(d)
    source, target = (d.dtype, storage) if quantises else (storage, d.dtype)
    (scale,), (zero_point,) = _parameters(d, 1, storage).values()
    return {"x": d.any_tensor("x", source), "scale": scale, "zero_point": zero_point, "dtype": target}


@rule("difftest.quantized_add.default difftest.quantized_mul.default difftest.add_int8.default")
@rule("difftest.quantized_matmul.default", matrices=True)
def arithmetic(d: Draw, matrices: bool = False) -> Arguments:
    # 16 bits would round the result before it is quantised.
    neural.only(d, (torch.float32, torch.float64) if d.has("quant_min") else (torch.int8, torch.uint8))
    if matrices:
        length = d.size("summed length", 0, _LONGEST_SUM)
        left, right = (d.size("rows"), length), (length, d.size("columns"))
        x, y = d.tensor("x", left), d.tensor("y", right)
    else:
        shape = d.shape("x")
        x = d.tensor("x", shape)
        y = d.twin("y", x, d.broadcast("y", shape))
    storage = _storage(d) if d.has("quant_min") else d.dtype
    ends = torch.iinfo(storage)
    return {"x": x, "y": y, "quant_min": ends.min, "quant_max": ends.max} | _parameters(d, 3, storage)
