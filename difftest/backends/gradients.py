"""Joins results that were computed in another process to autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

# Maps each output's upstream gradient (None where it has none) to each input's gradient.
Backward = Callable[[Sequence[torch.Tensor | None]], Sequence[torch.Tensor | None]]


class _Elsewhere(torch.autograd.Function):
    """Returns outputs that are computed already, and leaves their backward to a function."""

    @staticmethod
    def forward(context: Any, outputs: Sequence[torch.Tensor], backward: Backward, *inputs: torch.Tensor) -> Any:
        context.theirs = backward
        context.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor | None) -> Any:
        return None, None, *context.theirs(upstream)


def with_backward(
    inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor], backward: Backward
) -> Sequence[torch.Tensor]:
    return _Elsewhere.apply(outputs, backward, *inputs) if inputs and outputs else outputs
