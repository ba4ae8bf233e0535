"""Checks on the parts of a record, shared by every reader so that all accept and refuse the same."""

import functools
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import torch

from difftest.core import dtypes
from difftest.core import strides as stride_rules
from difftest.core.errors import UsageError, first_line
from difftest.core.record import TensorSpec
from difftest.corpus import limits

Natural = Annotated[int, msgspec.Meta(ge=0)]
_Shape = tuple[Natural, ...]
# What Python and msgspec raise on JSON of the wrong structure.
MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError, msgspec.ValidationError)
# pytorch/benchmark's abbreviations of dtypes, which the stored format uses too.
ABBREVIATIONS = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c32": torch.complex32,
    "c64": torch.complex64,
    "c128": torch.complex128,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "b8": torch.bool,
}
_ABBREVIATED = {dtype: name for name, dtype in ABBREVIATIONS.items()}
_OPERATOR = re.compile(r"[^\W\d]\w*(\.(\w+|<\w+>))+")


class Unreadable(ValueError):
    """A problem in a file's content. `at` turns it into a `UsageError` that names the file and line."""


class _Tensor(msgspec.Struct, array_like=True):
    """A tensor's numbers as a file gives them, for msgspec to check."""

    sizes: _Shape
    strides: _Shape | None
    dynamic: _Shape


@contextmanager
def at(path: Path, place: int | str, malformed: str = "cannot be read") -> Iterator[None]:
    """Adds the file and the line or other place to errors. `malformed` introduces the text of a `MALFORMED` one."""
    try:
        yield
    except UsageError:
        raise
    except Unreadable as error:
        raise located(path, place, str(error)) from None
    except MALFORMED as error:
        raise located(path, place, f"{malformed} ({first_line(error)})") from error


def located(path: Path, place: int | str, problem: str) -> UsageError:
    where = f"{path}:{place}" if isinstance(place, int) else f"{path}, {place}"
    return UsageError(f"{where}: {problem}")


def excerpt(value: object, width: int = 60) -> str:
    text = repr(value)
    return text if len(text) <= width else f"{text[:width]}..."


def too_deep() -> Unreadable:
    return Unreadable(f"the brackets are nested deeper than the limit of {limits.NESTING}")


def check_length(call: str) -> None:
    if len(call) > limits.CALL_CHARACTERS:
        raise Unreadable(f"a call is longer than the limit of {limits.CALL_CHARACTERS:,} characters")


def abbreviation(dtype: torch.dtype) -> str:
    return _ABBREVIATED.get(dtype) or dtypes.name(dtype)


def dtype(name: object) -> torch.dtype:
    found = isinstance(name, str) and (ABBREVIATIONS.get(name) or vars(torch).get(name))
    if not isinstance(found, torch.dtype):
        raise Unreadable(f"{excerpt(name)} is not a dtype; write f32 or float32, for example")
    return found


def tensor(dtype: torch.dtype, sizes: object, strides: object = None, dynamic: object = ()) -> TensorSpec:
    """Strides left out are those of a contiguous tensor."""
    try:
        given = msgspec.convert((sizes, strides, dynamic), _Tensor)
    except msgspec.ValidationError:
        problem = "a tensor's sizes, strides and dynamic dimensions must be lists of whole numbers, none negative"
        raise Unreadable(problem) from None
    return _tensor(dtype, given.sizes, given.strides, given.dynamic)


def json_tensor(data: dict[str, Any]) -> TensorSpec:
    """Reads a tensor of the stored format. `tensor_json` writes one."""
    for name, sizes in data.items():
        if name in ABBREVIATIONS or isinstance(vars(torch).get(name), torch.dtype):
            return tensor(dtype(name), sizes, data.get("strides"), data.get("dynamic", ()))
    raise Unreadable(f'{excerpt(data)} is neither a literal nor a tensor such as {{"f32": [8, 4]}}')


def tensor_json(spec: TensorSpec) -> dict[str, Any]:
    data = {abbreviation(spec.dtype): spec.sizes}
    if spec.strides != stride_rules.dense(spec.sizes):
        data["strides"] = spec.strides
    if spec.dynamic:
        data["dynamic"] = spec.dynamic
    return data


@functools.lru_cache(maxsize=2**15)  # a model passes the same few shapes again and again
def _tensor(dtype: torch.dtype, sizes: _Shape, strides: _Shape | None, dynamic: _Shape) -> TensorSpec:
    if len(sizes) > limits.RANK:
        raise Unreadable(f"a tensor has {len(sizes)} dimensions; the limit is {limits.RANK}")
    if strides is not None and len(strides) != len(sizes):
        raise Unreadable(f"a tensor has {len(sizes)} sizes but {len(strides)} strides")
    if any(dim >= len(sizes) for dim in dynamic):
        raise Unreadable(f"a tensor of {len(sizes)} dimensions has a dynamic dimension beyond them")
    if math.prod(size or 1 for size in sizes) > limits.ELEMENTS or (
        strides and stride_rules.extent(sizes, strides) > limits.ELEMENTS
    ):
        raise Unreadable(f"a tensor spans more than the limit of {limits.ELEMENTS:,} elements")
    return TensorSpec(dtype, sizes, stride_rules.dense(sizes) if strides is None else strides, dynamic)


@functools.lru_cache(maxsize=2**12)
def operator(text: str) -> str:
    """An operator's name as `str(op)` prints it. It need not be registered in this process."""
    name = text.strip().removeprefix("torch.ops.")
    of_library = "::" in name or name.startswith("aten.")  # anything else may be a user's `module.function`
    name = name.replace("::", ".")
    if not _OPERATOR.fullmatch(name):
        raise Unreadable(f"{excerpt(text)} is not an operator name such as aten.add.Tensor")
    return f"{name}.default" if of_library and name.count(".") == 1 else name
