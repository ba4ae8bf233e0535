"""Repairs for the quantised, grouped and masked products that large models run on."""

from types import SimpleNamespace

import torch

from difftest.core.runtime import tensors
from difftest.semantics.validity.table import repairs, replace

_MODERATE = 64.0
_DOCUMENTS = 4  # in one packed sequence


@repairs("_grouped_mm")
def _rising_offsets(a: SimpleNamespace) -> None:
    """The groups fill their dimension, since nothing writes the result past them. Their strides need multiples of 8."""
    if a.offs is None:
        return
    by_rows = a.mat2.dim() == 3
    length, step = (len(a.self), 1) if by_rows else (a.mat2.shape[a.self.dim() - 2], 8)
    if not (a.offs[0] >= 0 and (a.offs.diff() >= 0).all() and a.offs[-1] == length and not (a.offs % step).any()):
        a.offs.copy_((a.offs.long() % (length // step + 1) * step).sort().values)
        a.offs[-1] = length


@repairs("_scaled_mm _scaled_mm_v2 _weight_int8pack_mm _weight_int4pack_mm_for_cpu")
def _moderate_scales(a: SimpleNamespace) -> None:
    """A kernel may apply the scales before or after the sum, which is the same only while neither overflows."""
    for name, given in vars(a).items():
        for scale in tensors.among([given]) if "scale" in name.lower() else ():
            size = scale.float().abs()
            replace(scale, (size == 0) | ((size >= 2**-14) & (size <= 2**8)), torch.tensor(0.5))
    if hasattr(a, "qGroupSize") or hasattr(a, "scales"):
        _moderate(a.self)


@repairs("flex_attention")
def _moderate_attention(a: SimpleNamespace) -> None:
    """A kernel skips the blocks that are masked whole, so what it makes of an infinity there is open."""
    for given in tensors.among([*vars(a).values()]):
        if given.is_floating_point():
            _moderate(given)
    if a.documents is not None:
        replace(a.documents, (a.documents >= 0) & (a.documents < _DOCUMENTS), a.documents % _DOCUMENTS)
        a.documents.copy_(a.documents.sort().values)


def _moderate(x: torch.Tensor) -> None:
    replace(x, x.abs() <= _MODERATE, x.nan_to_num(1.0).clamp(-_MODERATE, _MODERATE))
