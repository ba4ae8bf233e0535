"""The definitions of matrix products that have no float64 kernel: quantised, scaled and grouped ones."""

import itertools
from types import SimpleNamespace

import torch

_NIBBLE = 4


def int8_weights(a: SimpleNamespace) -> list[torch.Tensor]:
    return [a.self.float() @ a.mat2.float().t() * a.scales.float()]


def int4_weights(a: SimpleNamespace) -> list[torch.Tensor]:
    """Each group of a row's weights has a scale and an offset, and 8 stands for zero."""
    levels = _unpacked(a.mat2).unflatten(1, (-1, a.qGroupSize)) - 8
    scales, offsets = a.qScaleAndZeros.float().permute(2, 1, 0).unsqueeze(-1)
    return [a.self.float() @ (levels * scales + offsets).flatten(1).t()]


def _unpacked(packed: torch.Tensor) -> torch.Tensor:
    """The order of the nibbles depends on the CPU, so it is learnt by packing each digit of the elements' places."""

    def nibbles(tensor: torch.Tensor) -> torch.Tensor:
        return torch.stack([tensor & 15, tensor >> _NIBBLE]).flatten().long()

    places = torch.arange(2 * packed.numel(), dtype=torch.int32).view(len(packed), -1)
    pack, moved = torch.ops.aten._convert_weight_to_int4pack_for_cpu, torch.zeros(places.numel(), dtype=torch.int64)
    for shift in range(0, places.numel().bit_length(), _NIBBLE):
        moved = moved | nibbles(pack(places >> shift & 15, 1)) << shift
    return torch.zeros_like(moved).index_copy(0, moved, nibbles(packed)).view(places.shape)


def grouped(a: SimpleNamespace) -> list[torch.Tensor]:
    """An operand of rank 2 is cut at the offsets, and one of rank 3 has a matrix for each group."""
    left, right = a.self, a.mat2
    if a.offs is None:
        return [left.bmm(right)]
    groups = [slice(*ends) for ends in itertools.pairwise([0, *a.offs.tolist()])]
    if left.dim() == right.dim():
        return [torch.stack([left[:, group] @ right[group] for group in groups])]
    # What lies past the last offset is never written.
    if right.dim() == 3:
        parts = [left[group] @ matrix for group, matrix in zip(groups, right, strict=True)]
        return [torch.cat([*parts, left.new_empty(len(left) - groups[-1].stop, right.shape[-1])])]
    parts = [matrix @ right[:, group] for group, matrix in zip(groups, left, strict=True)]
    return [torch.cat([*parts, left.new_empty(left.shape[1], right.shape[1] - groups[-1].stop)], 1)]


def scaled(a: SimpleNamespace) -> list[torch.Tensor]:
    scale_a, scale_b = (scale[0] if isinstance(scale, list) else scale for scale in (a.scale_a, a.scale_b))
    product = a.self.float() @ a.mat2.float() * scale_a * scale_b
    return [product if a.bias is None else product + a.bias]


def is_plainly_scaled(a: SimpleNamespace) -> bool:
    """Scales for blocks come in layouts of the device's own, and devices disagree on what `scale_result` does."""
    shapes = ((a.scale_a, (len(a.self), 1)), (a.scale_b, (1, a.mat2.shape[1])))
    scales = [(scale, shape) for given, shape in shapes for scale in (given if isinstance(given, list) else [given])]
    plain = len(scales) == 2 and all(scale.numel() == 1 or scale.shape == shape for scale, shape in scales)
    return plain and a.self.dtype.itemsize == 1 and getattr(a, "scale_result", None) is None
