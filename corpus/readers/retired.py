"""Operators that torch no longer has, and the calls that mean the same today."""

import re
from typing import Any

from difftest.core.record import Record, TensorSpec
from difftest.corpus.readers.fields import Unreadable

_RENAMED = {  # the arguments line up as they are
    "aten.sum.SymInt": "aten.sum.dim_IntList",
    "aten.col2im_backward.default": "aten.im2col.default",
    "aten.im2col_backward.default": "aten.col2im.default",
}
_UPSAMPLE_BACKWARD = re.compile(r"(aten\._?upsample_\w+_backward)\.vec")


def record(op: str, args: tuple[Any, ...], kwargs: tuple[tuple[str, Any], ...], model: str, count: int = 1) -> Record:
    """A record of today's operator, from a file that may name a retired one."""
    if found := _UPSAMPLE_BACKWARD.fullmatch(op):
        op, args = f"{found[1]}.default", _upsample_backward(op, args)
    return Record(_RENAMED.get(op, op), args, kwargs, model, count)


def _upsample_backward(op: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
    # The old form took an output size or a list of scales. Today's needs the size, then each scale.
    match args:
        case (TensorSpec() as gradient, _, input_size, *align_corners, None | tuple() as scales):
            output_size = gradient.sizes[2:]
            return (gradient, output_size, input_size, *align_corners, *(scales or [None] * len(output_size)))
    raise Unreadable(f"{op} takes a gradient, an output size, an input size and, last, scale factors")
