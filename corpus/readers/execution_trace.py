"""PyTorch Execution Trace JSON, as `torch.profiler.ExecutionTraceObserver` writes it.

A trace holds every call, those that kernels make inside included. This reader keeps the recorder's two levels:
composite operators as they were called, and their parts.
"""

import functools
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from difftest.core.record import Record
from difftest.core.runtime import internals
from difftest.core.text.literals import DEVICE
from difftest.corpus.readers import fields, json_text, retired, text
from difftest.corpus.readers.fields import Unreadable, excerpt

_SCHEMA_CHARACTERS = 4000  # ATen's longest has under 1,000; torch's parser has no limit of its own
_ENUMS = {  # c10's numbering, in which the trace holds these arguments
    "ScalarType": "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "qint8 quint8 qint32 bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8 bits16 float8_e5m2 "
    "float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz uint16 uint32 uint64",
    "Layout": "strided sparse_coo sparse_csr _mkldnn sparse_csc sparse_bsr sparse_bsc jagged",
    "MemoryFormat": "contiguous_format preserve_format channels_last channels_last_3d",
}
_CPP_TYPES = {  # the others are torch's own names, such as `float` and `c10::BFloat16`
    "long int": "int64",
    "long long": "int64",
    "__int64": "int64",
    "short int": "int16",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short unsigned int": "uint16",
    "unsigned short": "uint16",
    "unsigned int": "uint32",
    "long unsigned int": "uint64",
    "unsigned long": "uint64",
    "unsigned long long": "uint64",
    "complex<half>": "complex32",
    "complex<float>": "complex64",
    "complex<double>": "complex128",
}


class _Lost(Exception):
    """The trace does not hold this argument's value, or a record could not."""


def recognises(head: str) -> bool:
    return head.lstrip().startswith("{") and bool(re.search(r'"nodes"\s*:', head))


def read(path: Path, content: str) -> Iterator[Record]:
    nodes = json_text.document(path, content).get("nodes")
    if not isinstance(nodes, list):
        raise fields.located(path, 1, "an execution trace needs a list of `nodes`")
    calls: dict[str, Record] = {}  # by `repr`, since records that differ only in 1, 1.0 and True are equal
    counts: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    tree = _Tree()
    for index, node in enumerate(nodes):
        with _in_node(path, content, index, node):
            tree.add(node)
    for index, node in enumerate(nodes):
        with _in_node(path, content, index, node):
            if op := tree.kept(node["id"]):
                try:
                    record = retired.record(op, *_arguments(node), text.stem(path))
                except _Lost:
                    lost[op] += 1
                else:
                    calls.setdefault(key := repr(record), record)
                    counts[key] += 1
    if lost:
        what = ", ".join(f"{count} of {op}" for op, count in lost.items())
        warnings.warn(f"{path}: left out calls whose arguments the trace does not hold: {what}", stacklevel=1)
    return (replace(record, count=counts[key]) for key, record in calls.items())


@contextmanager
def _in_node(path: Path, content: str, index: int, node: Any) -> Iterator[None]:
    try:
        yield
    except fields.MALFORMED as error:
        problem = str(error) if isinstance(error, Unreadable) else "it is not as an execution trace has them"
        # The JSON parser keeps no positions, so the line is found again only when it is needed.
        starts = list(re.finditer(r'"id"\s*:', content))
        known = isinstance(node, dict) and "id" in node and index < len(starts)
        line = content.count("\n", 0, starts[index].start()) + 1 if known else 1
        raise fields.located(path, line, f"node number {index + 1}: {problem}") from None


class _Tree:
    """Which call was made inside which. `read` adds every node, and then asks which of them to keep."""

    def __init__(self) -> None:
        self._nodes: dict[int, tuple[int, str]] = {}  # the parent, and the operator if the node is one
        self._inside: dict[int, frozenset[bool]] = {}

    def add(self, node: Any) -> None:
        schema = _schema(node)
        op = fields.operator(schema.partition("(")[0]) if schema else ""
        self._nodes[node["id"]] = (node.get("ctrl_deps", node.get("parent")), op)

    def kept(self, node: int) -> str:
        """The node's operator, or "" if the recorder would not have seen this call."""
        parent, op = self._nodes[node]
        if not op or op.startswith(("prim.", "profiler.")):
            return ""
        around = self._around(parent)
        return "" if False in around or (around and _is_composite(op)) else op

    def _around(self, node: int) -> frozenset[bool]:
        """For each operator from this node up to the root, whether it is composite."""
        path = []
        while node in self._nodes and node not in self._inside:
            self._inside[node] = frozenset()  # the root is its own parent
            path.append(node)
            node = self._nodes[node][0]
        found = self._inside.get(node, frozenset())
        for node in reversed(path):
            op = self._nodes[node][1]
            found = self._inside[node] = found | {_is_composite(op)} if op else found
        return found


@functools.lru_cache(maxsize=2**12)
def _is_composite(name: str) -> bool:
    try:
        op = functools.reduce(getattr, name.split("."), torch.ops)
    except (AttributeError, RuntimeError):  # from a library that is not loaded here
        return False
    return isinstance(op, internals.OpOverload) and internals.is_composite(op)


def _schema(node: Any) -> str:
    found = [attribute["value"] for attribute in node.get("attrs", ()) if attribute["name"] == "op_schema"]
    return str(found[0] if found else node.get("op_schema") or "")


@functools.lru_cache(maxsize=2**12)
def _parameters(schema: str) -> tuple[internals.Parameter, ...]:
    try:
        if len(schema) > _SCHEMA_CHARACTERS:
            raise RuntimeError("too long")
        return internals.parse_parameters(schema)
    except RuntimeError as error:
        raise Unreadable(f"{excerpt(schema)} is not an operator's schema") from error


def _arguments(node: Any) -> tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]:
    inputs = node["inputs"]
    if isinstance(inputs, list):  # before version 1.0.2 of the format
        inputs = {"values": inputs, "shapes": node["input_shapes"], "types": node["input_types"]}
    json_text.check_nesting(inputs)
    strides = inputs.get("strides") or [None] * len(inputs["values"])
    columns = (inputs["types"], inputs["values"], inputs["shapes"], strides)
    args, kwargs = [], []
    for parameter, *parts in zip(_parameters(_schema(node)), *columns, strict=True):
        value = _value(*parts)
        if names := _ENUMS.get(parameter.type.removeprefix("Optional[").removesuffix("]")):
            value = None if value is None else _member(names, value)
        if parameter.keyword_only:
            if parameter.required or (value is not None and parts[1] != parameter.default):
                kwargs.append((parameter.name, value))
        else:
            args.append(value)
    return tuple(args), tuple(kwargs)


def _member(names: str, number: int) -> Any:
    members = dict(enumerate(names.split()))
    if number not in members:
        raise _Lost
    return vars(torch)[members[number]]


def _value(kind: str, value: Any, sizes: Any, strides: Any) -> Any:
    if kind in ("None", "Generator", "Tensor(nullptr (uninitialized))"):
        return None
    if kind == "Device":
        return DEVICE
    if kind == "Double":
        return float(value)  # infinities and NaN come as strings
    if kind in ("Int", "Bool", "String") and isinstance(value, str if kind == "String" else int):
        return value
    if kind.startswith("Tensor("):
        if value[-1] == "" and 0 not in sizes and strides and not any(strides):  # no storage: it is sparse
            raise _Lost
        name = kind.removeprefix("Tensor(").removesuffix(")").replace("c10::", "").lower()
        return fields.tensor(fields.dtype(_CPP_TYPES.get(name, name)), sizes, strides)
    if found := re.fullmatch(r"(?:GenericList|Tuple)\[(.*)\]", kind):
        kinds = _split(found[1])
        if len(kinds) == len(value) == len(sizes):  # very long lists are cut short
            return tuple(map(_value, kinds, value, sizes, strides or [None] * len(kinds)))
    raise _Lost


def _split(kinds: str) -> list[str]:
    """Splits a list of types at the commas that are outside any brackets."""
    parts: list[str] = []
    depth = 0
    for piece in kinds.split(",") if kinds else ():
        if depth:
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
        depth += piece.count("[") - piece.count("]")
    return parts
