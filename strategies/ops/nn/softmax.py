"""Softmax, its logarithm, and their backward operators."""

from difftest.core import dtypes
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts


@rule("_softmax _log_softmax softmax.int log_softmax.int _safe_softmax")
@minor("special_softmax special_log_softmax")
def softmax(d: Draw) -> Arguments:
    shape = d.shape("self")
    named = {"self": d.tensor("self", shape), "dim": d.dim("dim", len(shape)), "half_to_float": False}
    if d.has("dtype"):
        named["dtype"] = d.other_dtype("dtype", dtypes.FLOATS, 90) if d.present("dtype", 25) else None
    return named


@rule("_softmax_backward_data _log_softmax_backward_data")
def softmax_backward(d: Draw) -> Arguments:
    shape = d.shape("output")
    return {
        "grad_output": d.tensor("grad_output", shape),
        "output": d.tensor("output", shape, allowed=layouts.DISTINCT),
        "dim": d.dim("dim", len(shape)),
        "input_dtype": d.dtype,
    }
