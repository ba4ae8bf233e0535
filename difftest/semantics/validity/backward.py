"""Repairs for backward operators, whose saved inputs come from running the forward."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace

import torch

from difftest.core import dtypes
from difftest.semantics.validity import neural
from difftest.semantics.validity.table import repairs, wrap

aten = torch.ops.aten
# The forward's eps, for the backward operators whose arguments do not tell it.
SAVED_EPS = 1e-5
# How far a row that went through a softmax may be from summing to one, in roundings of its dtype.
_ROUNDINGS = 64


def _save(saved: Sequence[torch.Tensor | None], results: Sequence[torch.Tensor]) -> None:
    # A record from a GPU may hold them in another dtype, or hold some that a CPU leaves empty.
    for tensor, result in zip(saved, results, strict=True):
        if tensor is not None and tensor.numel() == result.numel():
            tensor.copy_(result.view(tensor.shape))


def _max_pool(forward: Callable[..., Sequence[torch.Tensor]], a: SimpleNamespace) -> None:
    a.indices.copy_(forward(a.self, a.kernel_size, a.stride, a.padding, a.dilation, a.ceil_mode)[1])


repairs("max_pool2d_with_indices_backward")(partial(_max_pool, aten.max_pool2d_with_indices))
repairs("max_pool3d_with_indices_backward")(partial(_max_pool, aten.max_pool3d_with_indices))


@repairs("adaptive_max_pool2d_backward")
def _adaptive_max_pool(a: SimpleNamespace) -> None:
    a.indices.copy_(aten.adaptive_max_pool2d(a.self, a.indices.shape[-2:])[1])


@repairs("native_batch_norm_backward")
def _batch_norm(a: SimpleNamespace) -> None:
    neural.running_variance(a)
    if a.train:
        running = [None if item is None else item.clone() for item in (a.running_mean, a.running_var)]
        results = aten.native_batch_norm(a.input, a.weight, None, *running, True, 0.0, a.eps)
        _save((a.save_mean, a.save_invstd), results[1:])


@repairs("native_group_norm_backward")
def _group_norm(a: SimpleNamespace) -> None:
    results = aten.native_group_norm(a.input, a.weight, None, a.N, a.C, a.HxW, a.group, SAVED_EPS)
    _save((a.mean, a.rstd), results[1:])


@repairs("native_layer_norm_backward")
def _layer_norm(a: SimpleNamespace) -> None:
    _save((a.mean, a.rstd), aten.native_layer_norm(a.input, a.normalized_shape, a.weight, a.bias, SAVED_EPS)[1:])


def _nll_loss(forward: Callable[..., Sequence[torch.Tensor]], a: SimpleNamespace) -> None:
    neural.class_targets(a)
    a.total_weight.copy_(forward(a.self, a.target, a.weight, a.reduction, a.ignore_index)[1])


repairs("nll_loss_backward")(partial(_nll_loss, aten.nll_loss_forward))
repairs("nll_loss2d_backward")(partial(_nll_loss, aten.nll_loss2d_forward))
repairs("grid_sampler_2d_backward")(neural.coordinates)


@repairs("embedding_dense_backward")
def _embedding(a: SimpleNamespace) -> None:
    wrap(a.indices, a.num_weights)


@repairs("_embedding_bag_per_sample_weights_backward")
def _embedding_bag(a: SimpleNamespace) -> None:
    neural.bags(a)
    # Taking the mean, because a forward that sums may leave this result empty.
    _save((a.offset2bag,), aten._embedding_bag(torch.ones(len(a.weight), 1), a.indices, a.offsets, mode=1)[1:2])


def _apply(result: torch.Tensor, where: torch.Tensor, forward: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Put through the forward each element that the forward could not have returned."""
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
