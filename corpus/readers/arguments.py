"""Arguments as pytorch/benchmark prints them: `((T([8, 4], f16, stride=(1, 8)), 0), {'dtype': f32})`.

They look like Python, and are read from its syntax tree. Nothing in them is ever evaluated.
"""

import ast
import functools
import math
import re
import warnings
from typing import Any

import torch

from difftest.core.record import TensorSpec
from difftest.core.text.literals import DEVICE
from difftest.corpus import limits
from difftest.corpus.readers import fields
from difftest.corpus.readers.fields import Unreadable, excerpt

Arguments = tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]

_EXAMPLE = "((T([8, 4], f32), 1), {'keepdim': True})"
_NAMES = {**fields.ABBREVIATIONS, "inf": math.inf, "nan": math.nan}
_DEVICE = re.compile(r"(cpu|cuda|meta|mps|xpu|xla|hpu|mtia|npu)(:\d+)?|(torch\.)?device\(.*\)")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u00a0\u202f", "''\"\"-  ")  # from word processors
_TENSOR_FIELDS = {"size": 0, "sizes": 0, "dtype": 1, "stride": 2, "strides": 2}


@functools.lru_cache(maxsize=2**14)  # related models repeat each other's calls
def parse(text: str) -> Arguments:
    """Reads the text `(args, kwargs)`."""
    fields.check_length(text)
    if not (text := text.strip()):
        raise Unreadable("the arguments are missing")
    match _tree(text if text.isascii() else text.translate(_TYPOGRAPHY)):
        case ast.Tuple(elts=[ast.Tuple(elts=args) | ast.List(elts=args), ast.Dict() as kwargs]):
            return tuple([_value(node, 2) for node in args]), _keywords(kwargs)
    raise Unreadable(f"expected (args, kwargs), such as {_EXAMPLE}, but found {excerpt(text)}")


def _tree(text: str) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (RecursionError, MemoryError):
        raise fields.too_deep() from None
    except (SyntaxError, ValueError) as error:
        problem = error.msg if isinstance(error, SyntaxError) else str(error)
        raise Unreadable(f"cannot read the arguments {excerpt(text)}: {problem}") from None


def _keywords(node: ast.Dict) -> tuple[tuple[str, Any], ...]:
    found: dict[str, Any] = {}
    for key, item in zip(node.keys, node.values, strict=True):
        if not (isinstance(key, ast.Constant) and isinstance(key.value, str)) or key.value in found:
            raise Unreadable("keyword arguments need quoted names, each used once")
        value = _value(item, 2)
        found[key.value] = DEVICE if key.value == "device" and value is not None else value
    return tuple(found.items())


def _value(node: ast.expr, depth: int) -> Any:
    if depth > limits.NESTING:
        raise fields.too_deep()
    match node:
        case ast.Constant(value=int() | float() | complex() | None as value):
            return value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return tuple([_value(item, depth + 1) for item in items])
        case ast.Call(func=ast.Name(id="T")):
            return _tensor(node, depth + 1)
        case ast.Name(id=name) if name in _NAMES:
            return _NAMES[name]
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="torch"), attr=name):
            constant = vars(torch).get(name)
            if isinstance(constant, torch.dtype | torch.layout | torch.memory_format):
                return constant
            raise Unreadable(f"{excerpt(name)} is not a dtype, layout or memory format")
        case ast.Constant(value=str() as text):
            return DEVICE if _DEVICE.fullmatch(text) else text
        case ast.Call(func=ast.Name(id="device") | ast.Attribute(value=ast.Name(id="torch"), attr="device")):
            if all(isinstance(part, ast.Constant) for part in (*node.args, *(k.value for k in node.keywords))):
                return DEVICE
        case ast.Call(func=ast.Attribute(value=ast.Name(id="torch"), attr="Size"), args=[ast.List() as sizes]):
            return _value(sizes, depth + 1)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            number = _value(operand, depth + 1)
            if isinstance(number, int | float | complex):
                return -number
        case ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant(value=complex() as imaginary)):
            real = _value(node.left, depth + 1)
            if isinstance(real, int | float) and abs(real) < 2**1023:
                return real + imaginary if isinstance(node.op, ast.Add) else real - imaginary
    raise Unreadable(
        f"the expression at character {node.col_offset + 1} of the arguments is neither a literal nor "
        "a tensor such as T([8, 4], f32); traces are never evaluated"
    )


def _tensor(node: ast.Call, depth: int) -> TensorSpec:
    parts = dict(enumerate(node.args))
    parts.update((_TENSOR_FIELDS.get(keyword.arg or "", -1), keyword.value) for keyword in node.keywords)
    if len(parts) != len(node.args) + len(node.keywords) or sorted(parts) not in ([0, 1], [0, 1, 2]):
        raise Unreadable("a tensor is written T(sizes, dtype) or T(sizes, dtype, stride=strides)")
    dtype = _value(parts[1], depth)
    return fields.tensor(
        dtype if isinstance(dtype, torch.dtype) else fields.dtype(dtype),
        _value(parts[0], depth),
        _value(parts[2], depth) if 2 in parts else None,
    )
