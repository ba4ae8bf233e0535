"""ONNX's own evaluator, as the second opinion that tells a runtime's fault from the model's."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from difftest.backends.errors import causes
from difftest.backends.onnx import attachments
from difftest.core.errors import first_line
from difftest.semantics.own_operators import contrib_rotary_embedding

_log = logging.getLogger(__name__)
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
            held = every_value(model, arguments)
            return [attachments.from_array(held[item.name]) for item in model.graph.output]
        except Exception as error:
            lacking = any(isinstance(cause, NotImplementedError) for cause in causes(error))
            reason = first_line(error)
        if spare is not None:
            try:
                return spare()(*arguments)
            except Exception:
                _log.debug("the spare runtime cannot run the model either", exc_info=True)
        if not lacking:
            suspect()(*arguments)
        raise NotImplementedError(f"ONNX's evaluator cannot run the model: {reason}")

    return run


def _is_valid(model: Any) -> bool:
    import onnx

    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        _log.info("the model fails ONNX's checker, so no runtime is blamed: %s", error)
        return False
    return True


def every_value(model: Any, arguments: Sequence[torch.Tensor]) -> dict[str, Any]:
    """The model's inputs, constants and node results, by name, as the evaluator computes them."""
    from onnx.reference import ReferenceEvaluator

    feed = {item.name: attachments.to_array(tensor) for item, tensor in zip(model.graph.input, arguments, strict=True)}
    with np.errstate(all="ignore"):
        return dict(ReferenceEvaluator(model, new_ops=_contributed()).run(None, feed, intermediate=True))


def _contributed() -> list[Any]:
    """ONNX Runtime's own operators, as our definitions have them."""
    from onnx.reference.op_run import OpRun

    class RotaryEmbedding(OpRun):
        """The evaluator finds an operator by its class's name and domain."""

        op_domain = "com.microsoft"

        def _run(self, *arrays: Any, **named: Any) -> tuple[Any]:
            x, position_ids, cos, sin = map(attachments.from_array, arrays)
            how = bool(named["interleaved"]), int(named["num_heads"]), float(named["scale"])
            return (attachments.to_array(contrib_rotary_embedding(x, position_ids, cos, sin, *how)),)

    return [RotaryEmbedding]
