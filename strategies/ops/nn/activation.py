"""Activations and their backward operators."""

from difftest.strategies import operands, scalars
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule

_POSITIVE = (1.0, 1.0, 0.5, 2.0, 0.1, 3.0, 1e-3, 1.6732632423543772)


@rule("celu", alpha=(*_POSITIVE, -1.0))
@rule("softshrink", lambd=(0.5, 0.0, *_POSITIVE))
@rule("softplus softplus_backward", threshold=(20, 20, 20, 1, 0, 0.5, 5.0, 100, -1), beta=(*_POSITIVE, -1.0))
@rule("""
    relu relu_ relu6 sigmoid sigmoid_ silu silu_ gelu mish selu elu log_sigmoid
    leaky_relu leaky_relu_ hardsigmoid hardswish hardswish_ hardtanh hardtanh_ threshold hardshrink
    sigmoid_backward tanh_backward silu_backward gelu_backward elu_backward
    leaky_relu_backward hardsigmoid_backward hardswish_backward hardtanh_backward threshold_backward
""")
def activation(d: Draw, **pools: tuple[float, ...]) -> Arguments:
    """`pools` holds the values to draw from for some arguments."""
    names = operands.tensor_names(d)
    shape = d.shape(names[-1])
    named: Arguments = {name: d.tensor(name, shape) for name in names}
    return named | ({name: d.number(name, pool) for name, pool in pools.items()} or _parameters(d))


def _parameters(d: Draw) -> Arguments:
    """The arguments for which eager does not take every number."""
    if d.has("min_val"):
        low, high = (operands.storable(d, name, finite=True) for name in ("min_val", "max_val"))
        if d.flag("is relu6", 25):
            low, high = 0, 6
        return {"min_val": min(low, high), "max_val": max(low, high)}
    # The result tells the sign of the input only while the function rises.
    if d.has("is_result") and d.flag("is_result"):
        return {name: abs(d.number(name, _POSITIVE)) for name in ("alpha", "scale", "input_scale")}
    if d.has("self_is_result") and d.flag("self_is_result"):
        return {"negative_slope": abs(d.number("negative_slope", scalars.FRACTIONS))}
    return {name: operands.storable(d, name) for name in ("threshold", "value") if d.has(name)}


@rule("prelu")
def prelu(d: Draw) -> Arguments:
    shape = d.shape("self")
    each = len(shape) > 1 and d.flag("weight for each channel", 70)
    weight = (shape[1],) if each else d.pick("weight rank", ((1,), ()))
    return {"self": d.tensor("self", shape), "weight": d.tensor("weight", weight)}


@rule("glu glu_backward")
def glu(d: Draw) -> Arguments:
    half = d.shape("self", min_rank=1)
    dim = d.dim("dim", len(half))
    named = {"self": d.tensor("self", operands.resized(half, dim, 2 * half[dim])), "dim": dim}
    return named | ({"grad_output": d.tensor("grad_output", half)} if d.has("grad_output") else {})
