"""A recording: the distinct calls of one run of one model, gathered as they happen."""

import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from difftest.core import literals
from difftest.core.record import TensorSpec
from difftest.corpus.stored import Entry

# Positions serve to line two recordings up. Many steps' worth is plenty, and keeps a long loop's file small.
POSITIONS = 100_000


class _Unstorable(Exception):
    """An argument that a record cannot hold."""


class Recording:
    def __init__(self, model: str) -> None:
        self.model = model
        self.left_out: dict[str, str] = {}  # from an operator to the argument that could not be stored
        self._entries: dict[str, Entry] = {}
        self._calls = 0

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def describe(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Entry | None:
        """Before the call, since it may resize its arguments."""
        try:
            keywords = tuple((name, literals.map_leaves(_describe, value)) for name, value in kwargs.items())
            return Entry(op, literals.map_leaves(_describe, args), keywords)
        except _Unstorable as error:
            self.left_out.setdefault(op, str(error))
            return None

    def add(self, call: Entry | None) -> None:
        """After the call, since one that raised is no example to follow."""
        if call is None:
            return
        entry = self._entries.setdefault(call.key(), call)
        entry.counts[self.model] = entry.counts.get(self.model, 0) + 1
        if self._calls < POSITIONS:
            entry.positions.append(self._calls)
        self._calls += 1


_spec = functools.lru_cache(maxsize=2**12)(TensorSpec)


def _describe(value: object) -> object:
    if isinstance(value, torch.Tensor):
        if value.is_nested or value.layout != torch.strided:
            raise _Unstorable("a nested tensor" if value.is_nested else f"a {value.layout} tensor")
        sizes, strides = tuple(value.shape), value.stride()
        if not all(type(number) is int for number in (*sizes, *strides)):
            raise _Unstorable("a tensor of symbolic size")
        return _spec(value.dtype, sizes, strides)
    if isinstance(value, torch.device):
        return literals.DEVICE
    if isinstance(value, torch.Generator):
        return None
    if isinstance(value, numbers.Real) and not isinstance(value, bool):  # NumPy's scalars and enums too
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if literals.is_literal(value):
        return value
    raise _Unstorable(f"a {type(value).__name__}")
