"""Which of one module's weights and buffers stands for which of another's."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

import torch

from difftest.core.runtime import tensors
from difftest.core.runtime.forms import TensorType

Named = Mapping[str, torch.Tensor]


def state_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A module's ordinary weights and buffers. A tensor that it holds twice comes under its first name."""
    named = (*module.named_parameters(), *module.named_buffers())
    return {name: tensor for name, tensor in named if _is_ordinary(tensor)}


def _is_ordinary(tensor: torch.Tensor) -> bool:
    return not tensor.is_meta and TensorType.of(tensor) == TensorType(device=tensor.device.type)


def same_values(a: torch.Tensor, b: torch.Tensor) -> bool:
    return tensors.same_bits(a.detach().cpu(), b.detach().cpu())


def is_uniform(tensor: torch.Tensor) -> bool:
    """Whether all the elements are equal, as in a new norm's weight and bias."""
    return bool((tensor == tensor.flatten()[:1]).all())


def pairs(ours: Named, theirs: Named) -> dict[str, str]:
    """For each of our names, the name of the other module's tensor that takes its place, if one surely does.

    Only tensors of one shape and dtype are paired: by name, then by value, then by the last part of the name.
    """
    found: dict[str, str] = {}

    def pair_by(key: Callable[[str, torch.Tensor], Hashable], in_order: bool = False) -> None:
        groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (named, taken) in enumerate(((ours, set(found)), (theirs, set(found.values())))):
            for name, tensor in named.items():
                if name not in taken:
                    groups[tensor.shape, tensor.dtype, key(name, tensor)][side].append(name)
        for left, right in groups.values():
            if len(left) == len(right) and (in_order or len(left) == 1):
                found.update(zip(left, right, strict=True))

    pair_by(lambda name, tensor: name)
    pair_by(lambda name, tensor: hash(tensors.to_bytes(tensor.cpu())))
    pair_by(lambda name, tensor: name.rpartition(".")[2], in_order=True)
    return {name: found[name] for name in ours if name in found and not _transposed(ours[name], theirs[found[name]])}


def _transposed(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether the user has converted a square matrix, which its shape does not show."""
    return a.dim() == 2 and not same_values(a, b) and same_values(a.t(), b)
