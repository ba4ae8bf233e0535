"""Tensors as Python expressions that need only `torch`, for places where statements cannot stand."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.case import Input, Values
from difftest.core.runtime import tensors
from difftest.core.text import literals

_ALWAYS_LISTED = 8  # elements


def number(value: Any, dtype: torch.dtype) -> str:
    """Writes a number with the fewest digits that give the same bits in this dtype."""
    if isinstance(value, complex):
        return f"complex({number(value.real, dtype.to_real())}, {number(value.imag, dtype.to_real())})"
    if isinstance(value, float) and math.isfinite(value) and not (value.is_integer() and abs(value) < 1e6):
        for digits in range(1, 17):
            short = float(f"{value:.{digits}g}")
            if torch.tensor(short, dtype=torch.float64).to(dtype).item() == value:
                return repr(short)
    return literals.to_python(value)


def nested(value: torch.Tensor) -> str:
    def show(item: Any) -> str:
        return f"[{', '.join(map(show, item))}]" if isinstance(item, list) else number(item, value.dtype)

    return show(value.to(dtypes.wide(value.dtype)).tolist())


def expressions(items: Sequence[Input], values: Values, device: torch.device) -> list[str]:
    """An expression for each input. Evaluated in order, they rebuild the values, the strides and what is shared."""
    where = "" if device.type == "cpu" else f", device={str(device)!r}"
    found = []
    for index, (item, value) in enumerate(zip(items, values, strict=True)):
        sharers = [at for at, other in enumerate(items) if other.storage == item.storage]
        view = f".as_strided({list(item.sizes)}, {list(item.strides)}, {item.offset})"
        if sharers[0] != index:
            text = f"memory{item.storage}{view}"
        elif len(sharers) > 1 or (item.layouts & {"zero-stride", "overlapping"} and not _is_far(item)):
            placed = tensors.place([items[at] for at in sharers], tuple(values[at] for at in sharers))
            memory = _dense(placed.buffers[item.storage], where)
            text = (f"(memory{item.storage} := {memory})" if len(sharers) > 1 else memory) + view
        elif item.is_dense:
            text = _dense(value, where)
        else:
            text = _filled(item, tensors.unexpanded(value, item.strides), where)
        found.append(text + (".requires_grad_()" if item.requires_grad else ""))
    return list(map(qualified, found))


def qualified(text: str) -> str:
    """An expression with `torch.inf` and `torch.nan` in place of the bare names, which only reproducers import."""
    return re.sub(r"(?<![\w.'])(inf|nan)\b", r"torch.\1", text)


def _is_far(item: Input) -> bool:
    return item.extent * item.dtype.itemsize > tensors.MOST_GUARDED_BYTES


def _filled(item: Input, once: torch.Tensor, where: str) -> str:
    """A view into which the values are copied, so that they read in their own order. `once` lacks expanded repeats."""
    memory = f"torch.{'empty' if _is_far(item) else 'zeros'}({item.extent}, dtype={item.dtype}{where})"
    text = f"{memory}.as_strided({list(once.shape)}, {list(item.strides)}, {item.offset}).copy_({_dense(once, '')})"
    return text if once.shape == item.sizes else f"{text}.expand({list(item.sizes)})"


def _dense(value: torch.Tensor, where: str) -> str:
    count, shape = value.numel(), list(value.shape)
    options = ("" if value.dtype is torch.float32 else f", dtype={value.dtype}") + where
    if not count:
        return f"torch.zeros({shape}{options})"
    flat = value.to(dtypes.wide(value.dtype)).flatten()
    texts = [repr(element) for element in flat.tolist()]
    usual = Counter(texts).most_common(1)[0][0]
    odd = [at for at, text in enumerate(texts) if text != usual]
    if count <= _ALWAYS_LISTED or len(odd) > count // 4:
        return f"torch.tensor({nested(value)}{options})"
    fill = number(flat[texts.index(usual)].item(), value.dtype)
    if not odd:
        return f"torch.full({shape}, {fill}{options})"
    others = f"torch.tensor({nested(flat[odd].to(value.dtype))}{options})"
    return f"torch.full([{count}], {fill}{options}).index_put((torch.tensor({odd}),), {others}).view({shape})"
