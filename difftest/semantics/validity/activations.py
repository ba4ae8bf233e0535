"""Repairs for backward operators that take the result of an activation or a softmax."""

from collections.abc import Callable
from types import SimpleNamespace

import torch

from difftest.core import dtypes
from difftest.semantics.validity.table import repairs

# How far a row that went through a softmax may be from summing to one, in roundings of its dtype.
_ROUNDINGS = 64


def _apply(result: torch.Tensor, where: torch.Tensor, forward: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Treat what cannot be a result as the forward's input."""
    result.copy_(torch.where(where, forward(result.double()), result))


@repairs("sigmoid_backward")
def _sigmoid_result(a: SimpleNamespace) -> None:
    if a.output.is_floating_point():
        _apply(a.output, (a.output < 0) | (a.output > 1), torch.sigmoid)


@repairs("tanh_backward")
def _tanh_result(a: SimpleNamespace) -> None:
    if a.output.is_floating_point():
        _apply(a.output, a.output.abs() > 1, torch.tanh)


@repairs("elu_backward")
def _elu_result(a: SimpleNamespace) -> None:
    if a.is_result:
        floor = a.alpha * a.scale
        _apply(a.self_or_result, a.self_or_result < -floor, lambda x: torch.expm1(x * a.input_scale) * floor)


def _not_normalised(a: SimpleNamespace, shares: torch.Tensor) -> torch.Tensor:
    slack = _ROUNDINGS * dtypes.unit(a.output.dtype) + shares.numel() * dtypes.unit(torch.float64)
    normalised = ((shares.sum(a.dim, True) - 1).abs() <= slack) & (shares >= 0).all(a.dim, True)
    return ~(normalised & (shares <= 1).all(a.dim, True) | shares.isnan().all(a.dim, True))


@repairs("_softmax_backward_data")
def _softmax_result(a: SimpleNamespace) -> None:
    _apply(a.output, _not_normalised(a, a.output.double()), lambda x: x.softmax(a.dim))


@repairs("_log_softmax_backward_data")
def _log_softmax_result(a: SimpleNamespace) -> None:
    _apply(a.output, _not_normalised(a, a.output.double().exp()), lambda x: x.log_softmax(a.dim))
