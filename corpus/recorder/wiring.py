"""Which call feeds which: the forward calls of one run, as the user's code made them."""

import functools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from difftest.core.case import Call, InputRef, ResultRef
from difftest.core.cuts import Ref
from difftest.core.record import TensorSpec
from difftest.core.runtime import internals
from difftest.core.runtime.internals import OpOverload
from difftest.core.text import literals


class Unstorable(Exception):
    """An argument that neither a record nor a case can hold."""


_spec = functools.lru_cache(maxsize=2**12)(TensorSpec)


def spec(tensor: torch.Tensor) -> TensorSpec:
    if tensor.is_nested or tensor.layout != torch.strided:
        raise Unstorable("a nested tensor" if tensor.is_nested else f"a {tensor.layout} tensor")
    sizes, strides = tuple(tensor.shape), tensor.stride()
    if not all(type(number) is int for number in (*sizes, *strides)):
        raise Unstorable("a tensor of symbolic size")
    return _spec(tensor.dtype, sizes, strides)


def literal(value: object) -> object:
    if isinstance(value, torch.device):
        return literals.DEVICE
    if isinstance(value, torch.Generator):
        return None
    if isinstance(value, numbers.Real) and not isinstance(value, bool):  # NumPy's scalars and enums too
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if literals.is_literal(value):
        return value
    raise Unstorable(f"a {type(value).__name__}")


@dataclass(frozen=True, slots=True)
class Begun:
    """A call that is under way. `Wiring.begin` makes it, and `Wiring.end` takes it back with the result."""

    op: OpOverload
    call: Call
    given: Sequence[torch.Tensor]


class Wiring:
    """The graph of a run's forward calls. The recorder cuts it into subgraphs, and `compare` traces a model with it.

    It keeps no tensor alive. A tensor that no wired call made is an input, so leaving a call out only splits the graph.
    """

    def __init__(self, most: float = float("inf")) -> None:
        self.calls: list[Call] = []
        self.specs: dict[Ref, TensorSpec] = {}
        self._most, self._inputs = most, 0
        self._refs = WeakIdKeyDictionary()

    def ref(self, tensor: torch.Tensor) -> Ref:
        if tensor not in self._refs:
            self._name(tensor, InputRef(self._inputs))
            self._inputs += 1
        found: Ref = self._refs[tensor]
        return found

    def made(self, begun: Begun, results: Sequence[torch.Tensor]) -> None:
        """A hook for subclasses, run for each call that is kept."""

    def left_out(self, op: OpOverload, what: str) -> None:
        """A hook for subclasses, run for each call with an argument or result that a case cannot hold."""

    def begin(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Begun | None:
        """Notes a call before it runs, since running may resize its arguments."""
        if len(self.calls) >= self._most:
            return None
        raw = Call(str(op), tuple(args), tuple(kwargs.items()))
        try:
            call = raw.map(lambda leaf: self.ref(leaf) if isinstance(leaf, torch.Tensor) else literal(leaf))
        except Unstorable as error:
            self.left_out(op, str(error))
            return None
        return Begun(op, call, [leaf for leaf in raw.leaves() if isinstance(leaf, torch.Tensor)])

    def end(self, begun: Begun | None, result: Any) -> None:
        if begun is None:
            return
        several = isinstance(result, tuple | list)
        items = enumerate(result) if several else [(None, result)]
        results = {item: leaf for item, leaf in items if isinstance(leaf, torch.Tensor)}
        # `to` of the same dtype and `dropout` in evaluation hand back their argument; `item` gives no tensor.
        idle = all(any(leaf is given for given in begun.given) for leaf in results.values())
        if idle and not any(parameter.written for parameter in internals.parameters(begun.op)):
            return
        try:
            for leaf in results.values():
                spec(leaf)
        except Unstorable as error:
            self.left_out(begun.op, str(error))
            return
        for item, leaf in results.items():
            self._name(leaf, ResultRef(len(self.calls), item))
        self.calls.append(begun.call)
        self.made(begun, list(results.values()))

    def _name(self, tensor: torch.Tensor, ref: Ref) -> None:
        self.specs[ref] = spec(tensor)
        self._refs[tensor] = ref
