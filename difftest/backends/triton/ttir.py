"""Reads the text of Triton IR into functions, blocks and operations."""

import linecache
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from difftest.backends.triton.faults import CannotInterpret

# A value of the IR in every program that is running. Its last axis counts programs, and has length 1 if they all agree.
Array = np.ndarray[Any, Any]

_DTYPES: dict[str, Any] = {
    "i1": np.bool_,
    "i8": np.int8,  # the IR's integers have no sign; it is the operations that have one
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
}
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_VALUE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_SYMBOL = re.compile(rf"@({_STRING.pattern}|[^\s(]+)")
_TYPE = re.compile(r"(?:tensor<((?:\d+x)+)|(?<![\w!]))(!tt\.ptr<)?(i\d+|b?f\d\w*)\b")
_OPERATION = re.compile(r'(?:(%[^=]+) = )?"?([\w.]+)"?(.*)')
_LOCATION = re.compile(r'"([^"]+)":(\d+):\d+|#loc\d*')


def cannot(what: str) -> CannotInterpret:
    return CannotInterpret(f"the Triton interpreter cannot run {what}")


@dataclass(frozen=True, slots=True)
class Type:
    """A scalar or a block, of numbers or of pointers to them."""

    shape: tuple[int, ...]
    element: np.dtype[Any]
    is_pointer: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64) if self.is_pointer else self.element


@dataclass(slots=True)
class Block:
    """Operations in a row. The last may say where to go next."""

    label: str = ""
    parameters: list[str] = field(default_factory=list)
    operations: list["Operation"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Operation:
    """One line of the IR, with the regions that it encloses."""

    name: str
    results: list[str]
    text: str  # all that follows the name
    operands: list[str]
    regions: list[list[Block]] = field(default_factory=list)

    @property
    def types(self) -> list[Type]:
        """The types that it mentions. Where the result's is among them, it is the last."""
        bare = re.sub(r"\{[^{}]*\}", "", _SYMBOL.sub("", _VALUE.sub("", _STRING.sub("", self.text))))
        if "ptr<!tt.ptr" in bare or "ptr<tensor" in bare or "!tt.tensordesc" in bare:
            raise cannot(f"{self.name} on this kind of pointer")
        found = []
        for sizes, pointer, element in _TYPE.findall(bare):
            if element not in _DTYPES:
                raise cannot(f"the type {element}")
            found.append(Type(tuple(map(int, sizes.split("x")[:-1])), np.dtype(_DTYPES[element]), bool(pointer)))
        return found

    @property
    def symbol(self) -> str:
        """The function that it defines or calls."""
        return str(_SYMBOL.findall(self.text)[0])

    @property
    def keyword(self) -> str:
        """The word after its name, such as the predicate of a comparison."""
        return self.text.split()[0].rstrip(",")

    @property
    def string(self) -> str:
        """The first string that it holds."""
        return re.sub(r"\\([0-9A-F]{2})", lambda code: chr(int(code[1], 16)), _STRING.findall(self.text)[0][1:-1])

    def attribute(self, name: str) -> str:
        found = re.search(rf'\b{name} = "?(array<[^>]*>|[\w.-]*)', self.text)
        return found[1] if found else ""

    def walk(self) -> Iterator["Operation"]:
        yield self
        for block in (block for region in self.regions for block in region):
            for operation in block.operations:
                yield from operation.walk()


class Module:
    """A kernel and the functions that it calls."""

    def __init__(self, text: str) -> None:
        self._locations: dict[str, str] = {}
        self.root = Operation("", [], "", [], [[Block()]])
        enclosing = [self.root]
        for line in filter(None, map(str.strip, text.splitlines())):
            if line.startswith("#"):
                alias, _, location = line.partition(" = ")
                self._locations[alias] = location
            elif line.startswith("^"):
                _start_block(enclosing[-1].regions[-1], line)
            elif not line.startswith("}"):
                operation = _operation(line)
                enclosing[-1].regions[-1][-1].operations.append(operation)
                if line.endswith("{"):
                    operation.regions.append([Block()])
                    enclosing.append(operation)
            elif line.endswith("{"):
                enclosing[-1].regions.append([Block()])
            else:
                enclosing.pop().text += line
        self.functions = {op.symbol: op for op in self.root.walk() if op.name == "tt.func"}
        self.kernel = next(op for op in self.functions.values() if op.keyword == "public")

    @property
    def widest(self) -> int:
        """How many elements its largest block has."""
        shapes = {sizes for op in self.root.walk() for sizes in re.findall(r"tensor<((?:\d+x)+)", op.text)}
        return max((math.prod(map(int, sizes.split("x")[:-1])) for sizes in shapes), default=1)

    def source(self, operation: Operation) -> str:
        """The line of Python that an operation came from, if the IR says."""
        for path, number in self._lines(operation.text.rpartition(" loc(")[2]):
            if "triton/language/" not in path:
                line, name = linecache.getline(path, number).strip(), Path(path).name
                is_hash = re.fullmatch(
                    r"c[a-z2-7]{51}\.py", name
                )  # Inductor's files, whose names tell a reader nothing
                return line if is_hash else f"{name}:{number}: {line}"
        return ""

    def _lines(self, location: str) -> Iterator[tuple[str, int]]:
        for found in _LOCATION.finditer(location):
            if found[1]:
                yield found[1], int(found[2])
            else:
                yield from self._lines(self._locations.get(found[0], ""))


def _operation(line: str) -> Operation:
    found = _OPERATION.fullmatch(line)
    if found is None:
        raise cannot(line)
    results: list[str] = []
    for group in found[1].split(", ") if found[1] else ():
        name, _, count = group.partition(":")
        results += [f"{name}#{index}" for index in range(int(count))] if count else [name]
    return Operation(found[2], results, found[3], values_in(found[3]))


def values_in(text: str) -> list[str]:
    return _VALUE.findall(_STRING.sub("", text))


def _start_block(region: list[Block], line: str) -> None:
    if region[-1].operations:
        region.append(Block())
    region[-1].label = re.split(r"[(:]", line)[0]
    region[-1].parameters = values_in(line)
