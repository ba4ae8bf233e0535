"""Our own operators as the single ONNX nodes that models hold for them. They serve only to be exported.

Reproducers copy these functions' source, so each may use `torch` and the operator that it stands for.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from difftest.core.case import Case, InputRef
from difftest.semantics import operators
from difftest.semantics.own_operators import rotary_embedding

_CONTRIB = "difftest.contrib_rotary_embedding.default"


def rotary_embedding_node(
    x: torch.Tensor,
    cos: torch.Tensor,
    sin: torch.Tensor,
    position_ids: torch.Tensor | None = None,
    interleaved: bool = False,
    num_heads: int = 0,
    scale: float | None = None,
) -> torch.Tensor:
    batch, length, size, pairs = x.shape[0], x.shape[-2], int(x.shape[-1]) // max(num_heads, 1), int(cos.shape[-1])
    if scale is not None or size % 2 or x.dtype is torch.float64:  # the specification has none of these
        return rotary_embedding(x, cos, sin, position_ids, interleaved, num_heads, scale)
    if position_ids is None:
        cos, sin = cos[:length].expand(batch, length, pairs), sin[:length].expand(batch, length, pairs)
    else:
        position_ids = position_ids.long().expand(batch, length)
    rotated = 0 if size == 2 * pairs else 2 * pairs
    return torch.onnx.ops.rotary_embedding(
        x.to(cos.dtype),
        cos,
        sin,
        position_ids,
        interleaved=interleaved,
        num_heads=num_heads,
        rotary_embedding_dim=rotated,
    ).to(x.dtype)


def contrib_rotary_embedding_node(
    x: torch.Tensor,
    position_ids: torch.Tensor,
    cos: torch.Tensor,
    sin: torch.Tensor,
    interleaved: bool = False,
    num_heads: int = 0,
    scale: float = 1.0,
) -> torch.Tensor:
    attributes: dict[str, int | float] = {
        "interleaved": int(interleaved),
        "num_heads": num_heads,
        "scale": float(scale),
    }
    width, rotated = int(x.shape[-1]), 2 * int(cos.shape[-1])
    heads = int(x.shape[1]) if x.dim() == 4 else num_heads or width // rotated
    if width != rotated * (1 if x.dim() == 4 else heads):
        attributes |= {"rotary_embedding_dim": rotated, "num_heads": heads}
    inputs = x, position_ids, cos, sin
    return torch.onnx.ops.symbolic(
        "com.microsoft::RotaryEmbedding", inputs, {**attributes}, dtype=x.dtype, shape=x.shape, version=1
    )


@dataclass(frozen=True, slots=True)
class Form:
    """How one of our own operators is exported as a single node."""

    function: Callable[..., torch.Tensor]
    opset: int = 0  # the first that has the node


FORMS = {
    "difftest.rotary_embedding.default": Form(rotary_embedding_node, 23),
    _CONTRIB: Form(contrib_rotary_embedding_node),
}


def of(case: Case, opset: int | None) -> dict[str, Form]:
    """The forms that a case is exported with. Under an opset that lacks the node, the definition is exported."""
    return {op: FORMS[op] for op in case.ops if op in FORMS and FORMS[op].opset <= (opset or FORMS[op].opset)}


def fixed_dimensions(case: Case) -> set[tuple[int, int]]:
    """The inputs' dimensions that a node's attributes depend on. As in models, only batch and sequence may vary."""
    found = set()
    for call in (call for call in case.calls if call.target in FORMS):
        named = operators.named_arguments(call)
        for name in (name for name in ("x", "cos", "sin") if isinstance(named[name], InputRef)):
            rank = len(case.inputs[named[name].index].sizes)
            dims = [1, 3] if rank == 4 else [rank - 1]
            if name != "x" and call.target == _CONTRIB:
                dims = [0, 1]  # IREE takes ONNX Runtime's node only with tables of a known length
            found |= {(named[name].index, dim) for dim in dims}
    return found


def remarks(case: Case) -> list[str]:
    """Comments for a reproducer, where a specification leaves open something that the case relies on."""
    scales = (operators.named_arguments(call)["scale"] for call in case.calls if call.target == _CONTRIB)
    if all(scale == 1 for scale in scales):
        return []
    return [
        'The specification of com.microsoft.RotaryEmbedding says that `scale` "will be used", but not how.',
        "The reference multiplies the output by it, as IREE does. Only to ignore it is surely wrong.",
    ]
