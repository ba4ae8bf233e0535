"""Tensors as the shortest source that rebuilds them exactly."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.case import Input, Values
from difftest.core.runtime import tensors
from difftest.core.text.tensor_source import nested, number

# Beyond this many elements with no pattern, values go in a file beside the script. Some trackers strip such files.
_MOST_LITERAL = 1024
_MOST_EXCEPTIONS = 4
_WIDTH = 100
Files = dict[str, bytes]


def assign(name: str, value: torch.Tensor, device: str, files: Files) -> list[str]:
    """Statements that bind `name` to a dense tensor."""
    dtype, shape, count = value.dtype, list(value.shape), value.numel()
    where = "" if device == "cpu" else f", device={device!r}"
    options = ("" if dtype is torch.float32 else f", dtype={dtype}") + where
    if not count:
        return [f"{name} = torch.zeros({shape}{options})"]
    if count > 4 and (lines := _from_pattern(name, value, where, options)):
        return lines
    if count <= _MOST_LITERAL:
        line = f"{name} = torch.tensor({nested(value)}{options})"
        return textwrap.wrap(line, _WIDTH, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False)
    file, stream = f"{name}-{len(files)}.pt", io.BytesIO()
    torch.save(value.clone(), stream)
    files[file] = stream.getvalue()
    return [f"{name} = torch.load(__file__.removesuffix('repro.py') + {file!r}, {device!r})"]


def data_files(script: bytes, names: Iterable[str]) -> list[str]:
    """Those of these files that a script loads."""
    return [name for name in names if repr(name).encode() in script]


def _from_pattern(name: str, value: torch.Tensor, where: str, options: str) -> list[str]:
    """Statements that build a tensor as a constant or a ramp with a few exceptions. Empty if it is neither."""
    dtype, shape, count = value.dtype, list(value.shape), value.numel()
    flat = value.to(dtypes.wide(dtype)).flatten()
    first = [repr(item) for item in flat[:64].tolist()]
    common = flat[first.index(max(first, key=first.count))]
    usual = number(common.item(), dtype)
    ramp = f"torch.arange(1, {count + 1}{where}).to({dtype})" + (f".reshape({shape})" if len(shape) != 1 else "")
    full = f"torch.ones({shape}{options})" if usual in ("1", "1.0") else f"torch.full({shape}, {usual}{options})"
    for text, pattern in ((full, common.expand(count)), (ramp, torch.arange(1, count + 1))):
        same = tensors.bits(pattern.to(dtype)).view(count, -1) == tensors.bits(value).view(count, -1)
        odd = (~same.all(1)).view(shape).nonzero()
        if len(odd) <= (_MOST_EXCEPTIONS if count > 12 else 0):
            changes = (f"{name}{at} = {number(flat.view(shape)[tuple(at)].item(), dtype)}" for at in odd.tolist())
            return [f"{name} = {text}", *changes]
    return []


def inputs(
    items: Sequence[Input],
    names: Sequence[str],
    values: Values,
    device: str,
    poisoned: bool,
    files: Files,
    detached: bool = False,
) -> list[str]:
    """Statements that bind each name to its input, laid out as the case has it.

    With `detached`, an input that has its memory to itself is no view, as when the case is judged.
    """
    lines = []
    for index, (item, name, value) in enumerate(zip(items, names, values, strict=False)):
        sharers = [i for i, other in enumerate(items) if other.storage == item.storage]
        layouts = item.layouts - {"contiguous"}
        if len(sharers) == 1 and not poisoned and item.is_dense:
            lines += assign(name, value, device, files)
        elif len(sharers) == 1 and not poisoned and layouts == {"zero-stride"} and _expands(item):
            lines += assign(name, tensors.unexpanded(value, item.strides).contiguous(), device, files)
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
        if detached and len(sharers) == 1 and not item.is_dense:
            lines.append(f"{name} = {name}.detach()")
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
        lines += assign(name, tensors.unexpanded(value, item.strides).contiguous(), device, files)
    memory = f"{sharers[0][0]}.new_empty({length})"
    if len(sharers) > 1:
        lines.append(f"{sharers[0][0]}_memory = {memory}")
        memory = f"{sharers[0][0]}_memory"
    for name, item, value in sharers:
        sizes = tuple(tensors.unexpanded(value, item.strides).shape)  # `copy_` refuses a zero stride
        expand = f".expand({list(item.sizes)})" if sizes != item.sizes else ""
        lines.append(f"{name} = {memory}{_view(replace(item, sizes=sizes))}.copy_({name}){expand}")
    return lines


def _view(item: Input) -> str:
    return f".as_strided({list(item.sizes)}, {list(item.strides)}{f', {item.offset}' if item.offset else ''})"


def _expands(item: Input) -> bool:
    """Whether expanding a dense tensor gives exactly this input's strides."""
    sizes = [size if stride else 1 for size, stride in zip(item.sizes, item.strides, strict=True)]
    return torch.empty(sizes, device="meta").expand(item.sizes).stride() == item.strides


def describe(item: Input, value: torch.Tensor) -> str:
    """One line for a summary: `float32[2, 3] strides (1, 2) = ...`."""
    text = f"{dtypes.name(item.dtype)}{list(item.sizes)}"
    if not item.is_dense:
        text += f" strides {item.strides}" + (f" offset {item.offset}" if item.offset else "")
    text += " requires_grad" if item.requires_grad else ""
    if 0 < value.numel() <= 16:
        return f"{text} = {nested(value)}"
    return f"{text} = {nested(value.flatten()[:6])[:-1]}, ...]" if value.numel() else text
