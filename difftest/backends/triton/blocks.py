"""The IR's operations on whole blocks: those that rearrange one, and matrix products."""

import re

import numpy as np

from difftest.backends.triton.arithmetic import Function, Maker
from difftest.backends.triton.ttir import Array, Operation

_TF32_BITS = np.uint32(0xFFFFE000)


def _range(operation: Operation) -> Function:
    block = np.arange(int(operation.attribute("start")), int(operation.attribute("end")), dtype=np.int32)[:, None]
    return lambda: block


def _broadcast(operation: Operation) -> Function:
    shape = operation.types[-1].shape
    return lambda x: np.broadcast_to(x, (*shape, x.shape[-1]))


def _reshape(operation: Operation) -> Function:
    shape = operation.types[-1].shape
    return lambda x: x.reshape(*shape, x.shape[-1])


def _transpose(operation: Operation) -> Function:
    order = [int(axis) for axis in re.findall(r"\b\d+", operation.attribute("order"))]
    return lambda x: x.transpose(*order, len(order))


def _gather(operation: Operation) -> Function:
    axis = int(operation.attribute("axis"))
    return lambda x, index: np.take_along_axis(x, index.clip(0, x.shape[axis] - 1), axis)


def _histogram(operation: Operation) -> Function:
    bins = np.arange(operation.types[-1].shape[0])[:, None, None]
    return lambda x, mask=True: ((x == bins) & mask).sum(1, dtype=np.int32)


def rounds_to_tf32(operation: Operation) -> bool:
    is_asked = operation.name == "tt.dot" and operation.attribute("inputPrecision") == "tf32"
    return is_asked and operation.types[0].element == np.float32


def _dot(operation: Operation) -> Function:
    truncates = rounds_to_tf32(operation)

    def dot(a: Array, b: Array, total: Array) -> Array:
        if truncates:  # tensor cores read only the first 10 bits of the fraction
            a, b = ((x.view(np.uint32) & _TF32_BITS).view(np.float32) for x in (a, b))
        wide = np.float32 if total.dtype == np.float16 else total.dtype
        a, b = (np.ascontiguousarray(np.moveaxis(x, -1, 0), wide) for x in (a, b))
        return np.asarray(np.moveaxis(a @ b, 0, -1) + total, total.dtype)

    return dot


MAKERS: dict[str, Maker] = {
    "tt.make_range": _range,
    "tt.splat": _broadcast,
    "tt.broadcast": _broadcast,
    "tt.expand_dims": _reshape,
    "tt.reshape": _reshape,
    "tt.unsplat": lambda _: lambda x: x.reshape(x.shape[-1]),
    "tt.trans": _transpose,
    "tt.join": lambda _: lambda a, b: np.stack(np.broadcast_arrays(a, b), -2),
    "tt.split": lambda _: lambda x: (x[..., 0, :], x[..., 1, :]),
    "tt.cat": lambda _: lambda a, b: np.concatenate(np.broadcast_arrays(a, b)),
    "tt.gather": _gather,
    "tt.histogram": _histogram,
    "tt.dot": _dot,
}
