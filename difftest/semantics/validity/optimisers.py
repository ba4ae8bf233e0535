"""Repairs for the fused steps of optimisers, whose state must be one that earlier steps could have left."""

from types import SimpleNamespace

import torch

from difftest.semantics.validity.table import probabilities, repairs, replace

_MOST_STEPS = 10_000
_SCALES = (2.0**-4, 2.0**16)


@repairs("_fused_adam _fused_adamw _fused_adagrad _fused_sgd")
def _state(a: SimpleNamespace) -> None:
    for name in ("exp_avg_sqs", "max_exp_avg_sqs", "state_sums"):
        for squares in getattr(a, name, ()):
            squares.abs_()
    for step in getattr(a, "state_steps", ()):
        step.copy_(step.nan_to_num().abs().ceil().clamp(1, _MOST_STEPS))
    if isinstance(a.lr, torch.Tensor):
        probabilities(a.lr)
    if a.grad_scale is not None:
        a.grad_scale.copy_(a.grad_scale.nan_to_num(1.0).abs().clamp(*_SCALES))
    if a.found_inf is not None:
        replace(a.found_inf, a.found_inf == 1, a.found_inf > 1)
