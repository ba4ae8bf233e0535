"""Pointer arithmetic that goes wrong as a kernel's does, but never leaves the tensor's storage."""

import torch


def memory(x):
    """All of the storage under `x`, as a flat view."""
    return x.as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,), 0)


def packed(sizes):
    return torch.empty(sizes, device="meta").stride()


def last_address(x):
    return x.storage_offset() + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))


def misread(x, strides=None, offset=None):
    """What a kernel loads if it believes in these strides or this offset. Past the storage it sees zeros."""
    if x.numel() == 0:
        return x
    strides = x.stride() if strides is None else strides
    offset = x.storage_offset() if offset is None else offset
    cells = memory(x)
    missing = offset + 1 + sum((n - 1) * s for n, s in zip(x.shape, strides, strict=True)) - len(cells)
    if missing > 0:
        cells = torch.cat([cells, cells.new_zeros(missing)])
    return cells.as_strided(x.shape, strides, offset)


def after(x, count):
    """A view of the `count` elements that follow `x`, or of as many as the storage has."""
    start = last_address(x) + 1
    return memory(x)[start : start + count] if x.numel() else x.new_empty(0)
