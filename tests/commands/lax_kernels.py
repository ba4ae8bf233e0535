"""Kernels that have lost checks of eager's, and the same kernels once they have them again."""

import torch

aten = torch.ops.aten


def _any_dim(op):
    def kernel(x, dim=None, *rest, **named):
        return op(x, dim % x.dim() if x.dim() and dim is not None else dim, *rest, **named)

    return kernel


def wrapping(table, rows, *rest):
    return aten.embedding(table, rows % len(table) if table.dim() and len(table) else rows, *rest)


LAX = {
    aten.cumsum.default: _any_dim(aten.cumsum.default),
    aten.argmax.default: _any_dim(aten.argmax.default),
    aten.embedding.default: wrapping,
    aten.neg.default: lambda x: -x + 1,
}
MENDED = {op: op for op in LAX}
