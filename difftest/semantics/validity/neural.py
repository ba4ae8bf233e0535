"""Repairs for the forward operators of neural networks: losses, normalisation, attention, embeddings."""

from types import SimpleNamespace

import torch

from difftest.core import dtypes
from difftest.semantics.validity.table import probabilities, repairs, replace, wrap

# Kernels cast a coordinate, or a value over its scale, to an integer: within these limits it fits.
_FARTHEST_COORDINATE = 8.0
_LARGEST_QUANTISED = 2.0**14
_SCALE_LIMITS = (2.0**-13, 2.0**10)
# A row of log-probabilities whose sum is this near to 1 is left as it is.
_LOG_SUM_SLACK = 1e-4


@repairs("""batch_norm native_batch_norm instance_norm _batch_norm_with_update
    _native_batch_norm_legit _native_batch_norm_legit_no_training _native_batch_norm_legit_functional""")
def running_variance(a: SimpleNamespace) -> None:
    if (variance := getattr(a, "running_var", None)) is not None:
        variance.abs_()


def _distributions(tensor: torch.Tensor, dim: int) -> None:
    probabilities(tensor)
    total = tensor.double().sum(dim, keepdim=True)
    slack = 4 * dtypes.unit(tensor.dtype) + tensor.shape[dim] * (dtypes.smallest(tensor.dtype) + 2.0**-52)
    scaled = torch.where(total > 0, tensor / total, 1 / max(tensor.shape[dim], 1))
    replace(tensor, (total - 1).abs() <= slack, scaled)


@repairs("cross_entropy_loss nll_loss nll_loss_nd nll_loss_forward nll_loss2d_forward")
def class_targets(a: SimpleNamespace) -> None:
    dim = min(a.self.dim() - 1, 1)
    if a.target.is_floating_point():
        _distributions(a.target, dim)
        return
    # Drawn values would hardly ever be the ignored index, so a third of those out of range become it.
    outside = (a.target < 0) | (a.target >= a.self.shape[dim])
    ignored = (a.target == a.ignore_index) | (outside & (a.target % 3 == 0))
    wrap(a.target, a.self.shape[dim])
    a.target.masked_fill_(ignored, a.ignore_index)


@repairs("binary_cross_entropy")
def _both_probabilities(a: SimpleNamespace) -> None:
    probabilities(a.self)
    probabilities(a.target)


@repairs("binary_cross_entropy_with_logits kl_div")
def _target_probabilities(a: SimpleNamespace) -> None:
    if not getattr(a, "log_target", False):
        probabilities(a.target)


@repairs("soft_margin_loss hinge_embedding_loss margin_ranking_loss cosine_embedding_loss")
def _signs(a: SimpleNamespace) -> None:
    if not a.target.is_complex():
        a.target.copy_(torch.where(a.target < 0, -1, 1))


@repairs("poisson_nll_loss")
def _counts(a: SimpleNamespace) -> None:
    for tensor in (a.target,) if a.log_input else (a.target, a.input):
        if tensor.is_floating_point():
            tensor.abs_()


@repairs("multi_margin_loss")
def _classes(a: SimpleNamespace) -> None:
    wrap(a.target, a.self.shape[-1])


@repairs("fractional_max_pool2d fractional_max_pool3d")
def _window_starts(a: SimpleNamespace) -> None:
    """A start is a rounded-down product. Where `sample * free` is far from whole, no rounding can change one."""
    rank = len(a.kernel_size)
    free = torch.tensor([size - kernel for size, kernel in zip(a.self.shape[-rank:], a.kernel_size, strict=True)])
    free = (free.flip(0) if rank == 2 else free).clamp(min=1)  # an image's samples have the width first
    place = a.random_samples.double().nan_to_num(0.0, 0.0, 0.0) * free
    safe = (a.random_samples > 0) & (a.random_samples < 1) & ((place.frac() - 0.5).abs() <= 0.25)
    replace(a.random_samples, safe, (place.nan_to_num(0.0, 0.0, 0.0).floor().fmod(free).abs() + 0.5) / free)


@repairs("ctc_loss _ctc_loss")
def _ctc(a: SimpleNamespace) -> None:
    frames, classes = a.log_probs.shape[0], a.log_probs.shape[-1]
    # Eager's gradient assumes that the input came from `log_softmax`.
    off = a.log_probs.double().logsumexp(-1, keepdim=True).abs() > _LOG_SUM_SLACK
    replace(a.log_probs, ~off, a.log_probs.nan_to_num().double().log_softmax(-1))
    wrap(a.targets, classes)
    a.targets.masked_fill_(a.targets == a.blank, (a.blank + 1) % classes)
    if not isinstance(a.target_lengths, torch.Tensor):
        return
    wrap(a.input_lengths, frames + 1)
    wrap(a.target_lengths, a.targets.shape[-1] + 1)
    if a.targets.dim() == 1:  # joined targets, whose lengths must add up
        lengths = a.target_lengths.view(-1)
        ends = lengths.cumsum(0).clamp(max=len(a.targets))
        ends[-1:] = len(a.targets)
        lengths.copy_(ends.diff(prepend=ends.new_zeros(1)))


@repairs("embedding")
def _rows(a: SimpleNamespace) -> None:
    wrap(a.indices, len(a.weight))


@repairs("embedding_bag _embedding_bag _embedding_bag_forward_only")
def bags(a: SimpleNamespace) -> None:
    wrap(a.indices, len(a.weight))
    wrap(a.offsets, len(a.indices) + 1)
    a.offsets.copy_(a.offsets.sort().values)
    a.offsets[:1] = 0
    if getattr(a, "include_last_offset", False):
        a.offsets[-1:] = len(a.indices)


@repairs("rotary_embedding contrib_rotary_embedding")
def _rotary_tables(a: SimpleNamespace) -> None:
    if a.position_ids is not None:
        wrap(a.position_ids, len(a.cos))
    for table in (a.cos, a.sin):  # no cosine or sine is larger, and so no product overflows before it is summed
        replace(table, ~table.isfinite() | (table.abs() <= 1), table.fmod(1))


@repairs("grid_sampler grid_sampler_2d grid_sampler_3d")
def coordinates(a: SimpleNamespace) -> None:
    replace(a.grid, a.grid.abs() <= _FARTHEST_COORDINATE, a.grid.nan_to_num().fmod(2))


def _quantisable(tensor: torch.Tensor) -> None:
    tensor.nan_to_num_().clamp_(-_LARGEST_QUANTISED, _LARGEST_QUANTISED)


@repairs("fake_quantize_per_tensor_affine fake_quantize_per_channel_affine")
def _fake_quantise(a: SimpleNamespace) -> None:
    _quantisable(a.self)
    if isinstance(a.scale, torch.Tensor):
        # The scale is made small, so that ordinary values spread over many levels.
        small = (a.scale.nan_to_num().abs() / 32).clamp(*_SCALE_LIMITS)
        replace(a.scale, a.scale == a.scale.clamp(*_SCALE_LIMITS), small)
        a.zero_point.clamp_(a.quant_min, a.quant_max)


@repairs("quantized_add quantized_mul quantized_matmul")
def _quantised_operands(a: SimpleNamespace) -> None:
    _quantisable(a.x)
    _quantisable(a.y)


@repairs("quantize_int8")
def _no_nan(a: SimpleNamespace) -> None:
    a.x.masked_fill_(a.x.isnan(), 0)
