"""Copies of a call's arguments, so that a kernel and eager can each have their own."""

import torch
from torch.utils._pytree import tree_map_only

from .registry import Call


def copy_call(call: Call, requires_grad: bool | None = None) -> Call:
    """Keeps strides, offsets, the bytes around each view, and which tensors share a storage."""
    storages = {}

    def copy(x):
        storage = x.untyped_storage()
        if storage.data_ptr() not in storages or not storage.nbytes():
            storages[storage.data_ptr()] = storage.clone()
        twin = torch.empty(0, dtype=x.dtype)
        twin.set_(storages[storage.data_ptr()], x.storage_offset(), x.shape, x.stride())
        wanted = x.requires_grad if requires_grad is None else requires_grad
        return twin.requires_grad_(wanted and x.is_floating_point())

    return Call(*tree_map_only(torch.Tensor, copy, tuple(call)))
