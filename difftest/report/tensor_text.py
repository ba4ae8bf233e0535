"""Tensors as the shortest source that rebuilds them exactly."""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.core import dtypes, literals, tensors
from difftest.core.case import Input, Values

# Beyond this many elements with no pattern, values go in a file beside the script.
_MOST_LITERAL = 96
_MOST_EXCEPTIONS = 4
_WIDTH = 100
Files = dict[str, bytes]


def number(value: Any, dtype: torch.dtype) -> str:
    """With the fewest digits that give these very bits."""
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


def assign(name: str, value: torch.Tensor, device: str, files: Files) -> list[str]:
    """Statements that bind `name` to a dense tensor."""
    dtype, shape, count = value.dtype, list(value.shape), value.numel()
    where = "" if device == "cpu" else f", device={device!r}"
    options = ("" if dtype is torch.float32 else f", dtype={dtype}") + where
    if not count:
        return [f"{name} = torch.zeros({shape}{options})"]
    flat = value.to(dtypes.wide(dtype)).flatten()
    if count > 4:
        kinds = [repr(item) for item in flat[:64].tolist()]
        common = flat[kinds.index(max(kinds, key=kinds.count))]
        usual = number(common.item(), dtype)
        ramp = f"torch.arange(1, {count + 1}{where}).to({dtype})" + (f".reshape({shape})" if len(shape) != 1 else "")
        full = f"torch.ones({shape}{options})" if usual in ("1", "1.0") else f"torch.full({shape}, {usual}{options})"
        for text, pattern in ((full, common.expand(count)), (ramp, torch.arange(1, count + 1))):
            same = tensors.bits(pattern.to(dtype)).view(count, -1) == tensors.bits(value).view(count, -1)
            odd = (~same.all(1)).nonzero().flatten().tolist()
            if len(odd) <= (_MOST_EXCEPTIONS if count > 12 else 0):
                places = (", ".join(str(int(i)) for i in torch.unravel_index(torch.tensor(at), shape)) for at in odd)
                changes = (
                    f"{name}[{place}] = {number(flat[at].item(), dtype)}" for place, at in zip(places, odd, strict=True)
                )
                return [f"{name} = {text}", *changes]
    if count <= _MOST_LITERAL:
        line = f"{name} = torch.tensor({nested(value)}{options})"
        return textwrap.wrap(line, _WIDTH, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False)
    file, stream = f"{name}-{len(files)}.pt", io.BytesIO()
    torch.save(value.clone(), stream)
    files[file] = stream.getvalue()
    return [f"{name} = torch.load(__file__.removesuffix('repro.py') + {file!r}, {device!r})"]


def inputs(
    items: Sequence[Input], names: Sequence[str], values: Values, device: str, poisoned: bool, files: Files
) -> list[str]:
    """Statements that bind each name to its input, laid out as the case has it."""
    lines = []
    for index, (item, name, value) in enumerate(zip(items, names, values, strict=False)):
        sharers = [i for i, other in enumerate(items) if other.storage == item.storage]
        layouts = item.layouts - {"contiguous"}
        if len(sharers) == 1 and not poisoned and item.is_dense:
            lines += assign(name, value, device, files)
        elif len(sharers) == 1 and not poisoned and layouts == {"zero-stride"} and _expands(item):
            lines += assign(name, _unexpanded(item, value), device, files)
            lines.append(f"{name} = {name}.expand({list(item.sizes)})")
        elif sharers[0] == index:
            together = [items[i] for i in sharers]
            length = max(other.extent for other in together)
            if length * item.dtype.itemsize > tensors.MOST_GUARDED_BYTES:
                lines += _in_large_storage([(names[i], items[i], values[i]) for i in sharers], length, device, files)
            else:
                placed = tensors.place(together, tuple(values[i] for i in sharers), guarded=poisoned)
                whole = placed.buffers[item.storage][placed.guards[item.storage] :]
                memory = f"{name}_memory" if poisoned or len(sharers) > 1 else name
                lines += _memory(memory, whole, length, device, files)
                lines += [f"{names[i]} = {memory}{_view(items[i])}" for i in sharers]
    return lines + [f"{name}.requires_grad_()" for item, name in zip(items, names, strict=False) if item.requires_grad]


def _memory(name: str, whole: torch.Tensor, length: int, device: str, files: Files) -> list[str]:
    lines = assign(name, whole[:length].clone(), device, files)
    if len(whole) > length:
        fill = number(tensors.poison(whole.dtype), whole.dtype)
        lines.append(f"{name} = torch.cat([{name}, {name}.new_full([{len(whole) - length}], {fill})])  # no input's")
    return lines


def _in_large_storage(
    sharers: Sequence[tuple[str, Input, torch.Tensor]], length: int, device: str, files: Files
) -> list[str]:
    """Only the elements are written out, since the storage is mostly gaps."""
    lines = []
    for name, item, value in sharers:
        lines += assign(name, _unexpanded(item, value), device, files)
    memory = f"{sharers[0][0]}.new_empty({length})"
    if len(sharers) > 1:
        lines.append(f"{sharers[0][0]}_memory = {memory}")
        memory = f"{sharers[0][0]}_memory"
    for name, item, value in sharers:
        sizes = tuple(_unexpanded(item, value).shape)  # `copy_` refuses a zero stride
        expand = f".expand({list(item.sizes)})" * (sizes != item.sizes)
        lines.append(f"{name} = {memory}{_view(replace(item, sizes=sizes))}.copy_({name}){expand}")
    return lines


def _unexpanded(item: Input, value: torch.Tensor) -> torch.Tensor:
    return value[tuple(slice(None) if stride else slice(1) for stride in item.strides)].contiguous()


def _view(item: Input) -> str:
    return f".as_strided({list(item.sizes)}, {list(item.strides)}{f', {item.offset}' if item.offset else ''})"


def _expands(item: Input) -> bool:
    sizes = [size if stride else 1 for size, stride in zip(item.sizes, item.strides, strict=True)]
    return torch.empty(sizes, device="meta").expand(item.sizes).stride() == item.strides


def describe(item: Input, value: torch.Tensor) -> str:
    """One line for a summary: `float32[2, 3] strides (1, 2) = ...`."""
    text = f"{dtypes.name(item.dtype)}{list(item.sizes)}"
    text += "" if item.is_dense else f" strides {item.strides}" + (f" offset {item.offset}" if item.offset else "")
    text += " requires_grad" if item.requires_grad else ""
    if 0 < value.numel() <= 16:
        return f"{text} = {nested(value)}"
    return f"{text} = {nested(value.flatten()[:6])[:-1]}, ...]" if value.numel() else text
