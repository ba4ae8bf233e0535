"""ONNX's own evaluator, as the second opinion that tells a runtime's fault from the model's."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from difftest.backends import onnx_files
from difftest.backends.base import causes
from difftest.core.errors import first_line
from difftest.semantics.own_operators import contrib_rotary_embedding

Run = Callable[..., list[torch.Tensor]]


def instead_of(suspect: Callable[[], Run], model: Any, spare: Callable[[], Run] | None = None) -> Run:
    """The model as it runs without the runtime that `suspect` loads it into.

    No runtime is to blame for what it makes of an invalid model, or for refusing what the evaluator refuses too:
    there the suspect runs, and its failure stands. Where the evaluator alone gives up, `spare` is asked.
    """
    if not _is_valid(model):
        return suspect()

    def run(*arguments: torch.Tensor) -> list[torch.Tensor]:
        try:
            return _evaluate(model, arguments)
        except Exception as error:
            lacking = any(isinstance(cause, NotImplementedError) for cause in causes(error))
            reason = first_line(error)
        if spare is not None:
            with contextlib.suppress(Exception):
                return spare()(*arguments)
        if not lacking:
            suspect()(*arguments)
        raise NotImplementedError(f"ONNX's evaluator cannot run the model: {reason}")

    return run


def _is_valid(model: Any) -> bool:
    import onnx

    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _evaluate(model: Any, arguments: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    held = every_value(model, arguments)
    return [onnx_files.from_array(held[item.name]) for item in model.graph.output]


def every_value(model: Any, arguments: Sequence[torch.Tensor]) -> dict[str, Any]:
    """Inputs, constants and each node's results, by name."""
    from onnx.reference import ReferenceEvaluator

    feed = {item.name: onnx_files.to_array(tensor) for item, tensor in zip(model.graph.input, arguments, strict=True)}
    with np.errstate(all="ignore"):
        return dict(ReferenceEvaluator(model, new_ops=_contributed()).run(None, feed, intermediate=True))


def _contributed() -> list[Any]:
    """ONNX Runtime's own operators, as our definitions have them."""
    from onnx.reference.op_run import OpRun

    class RotaryEmbedding(OpRun):
        op_domain = "com.microsoft"

        def _run(self, *arrays: Any, **named: Any) -> tuple[Any]:
            x, position_ids, cos, sin = map(onnx_files.from_array, arrays)
            how = bool(named["interleaved"]), int(named["num_heads"]), float(named["scale"])
            return (onnx_files.to_array(contrib_rotary_embedding(x, position_ids, cos, sin, *how)),)

    return [RotaryEmbedding]
