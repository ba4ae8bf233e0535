"""ONNX's own evaluator, as the second opinion that tells a runtime's fault from the model's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from difftest.backends import onnx_files
from difftest.core.errors import first_line
from difftest.semantics.own_operators import contrib_rotary_embedding

Run = Callable[..., list[torch.Tensor]]


def is_valid(model: Any) -> bool:
    import onnx

    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def runner(model: Any) -> Run:
    """Whatever stops the evaluator is a `NotImplementedError`, since it says nothing about the model."""
    from onnx.reference import ReferenceEvaluator

    names = [item.name for item in model.graph.input]

    def run(*arguments: torch.Tensor) -> list[torch.Tensor]:
        feed = {name: onnx_files.to_array(tensor) for name, tensor in zip(names, arguments, strict=True)}
        try:
            with np.errstate(all="ignore"):
                arrays = ReferenceEvaluator(model, new_ops=_contributed()).run(None, feed)
            return [onnx_files.from_array(array) for array in arrays]
        except Exception as error:
            raise NotImplementedError(f"ONNX's evaluator cannot run the model: {first_line(error)}") from error

    return run


def _contributed() -> list[Any]:
    """ONNX Runtime's own operators, as our definitions have them."""
    from onnx.reference.op_run import OpRun

    class RotaryEmbedding(OpRun):
        op_domain = "com.microsoft"

        def _run(self, *arrays: Any, **named: Any) -> tuple[Any]:  # type: ignore[override]
            x, position_ids, cos, sin = map(onnx_files.from_array, arrays)
            how = bool(named["interleaved"]), int(named["num_heads"]), float(named["scale"])
            return (onnx_files.to_array(contrib_rotary_embedding(x, position_ids, cos, sin, *how)),)

    return [RotaryEmbedding]
