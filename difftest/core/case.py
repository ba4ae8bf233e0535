"""A case: inputs, and a list of calls over them."""

import copy
import math
import operator
import weakref
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from difftest.core import strides
from difftest.core.context.data import PLAIN, Context
from difftest.core.runtime import internals
from difftest.core.strides import Shape
from difftest.core.text import literals
from difftest.core.transform import Transform

# The exact values of one step's inputs: a dense CPU tensor for each.
Values = tuple[torch.Tensor, ...]
# Cases of several calls are drawn and counted together, under this name in place of an operator's.
PROGRAMS = "programs"


@dataclass(frozen=True, slots=True)
class State:
    """Marks an input as a module's weight or buffer, and says which values it may take."""

    weight: bool
    scale: float = 1.0  # of its drawn values, so that activations keep their usual size
    positive: bool = False  # as a running variance is
    fixed: str | None = None  # a mask, a table or a counter is not varied: its values in the wide dtype, in hexadecimal


@dataclass(frozen=True)
class Input:
    """A view of a storage. Inputs with the same `storage` share memory."""

    name: str
    dtype: torch.dtype
    sizes: Shape
    strides: Shape
    offset: int
    storage: int
    requires_grad: bool = False
    # Inclusive limits on integer values, where only a user's example tells what is valid.
    bounds: tuple[int, int] | None = field(default=None, repr=False)
    # An output buffer: it starts as poison, so that an element left unwritten shows.
    blank: bool = field(default=False, repr=False)
    state: State | None = field(default=None, repr=False)

    @property
    def elements(self) -> int:
        return math.prod(self.sizes)

    @cached_property
    def extent(self) -> int:
        return strides.extent(self.sizes, self.strides, self.offset)

    @cached_property
    def layouts(self) -> frozenset[str]:
        return strides.layouts(self.sizes, self.strides, self.offset)

    @cached_property
    def is_dense(self) -> bool:
        return not self.offset and self.strides == strides.dense(self.sizes)


@dataclass(frozen=True, slots=True)
class InputRef:
    """An argument that is one of the case's inputs."""

    index: int


@dataclass(frozen=True, slots=True)
class ScalarRef:
    """A Python number that each step binds anew."""

    index: int


@dataclass(frozen=True, slots=True)
class SizeRef:
    """The size of an input along one dimension, as a Python number."""

    index: int
    dim: int


@dataclass(frozen=True, slots=True)
class Formula:
    """Python arithmetic on sizes, scalars, numbers and other formulas."""

    sign: str  # a key of `ARITHMETIC`
    left: Any
    right: Any


# A sign that is a name is written as a call of that function. For `round`, the right side is None or the digits.
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "/": operator.truediv,
    "%": operator.mod,
    "**": operator.pow,
    "min": min,
    "max": max,
    "round": round,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    "==": operator.eq,
    "!=": operator.ne,
}


@dataclass(frozen=True, slots=True)
class Dimension:
    """A dynamic dimension of an input. Equal dimensions share a name; a derived one has a name like "a * b"."""

    index: int
    dim: int
    name: str


@dataclass(frozen=True, slots=True)
class ResultRef:
    """An argument or output that is the result of an earlier call."""

    call: int
    item: int | None = None  # which one, when the call returns several


@dataclass(frozen=True, eq=False)
class Function:
    """A user's callable or module, as the target of a call."""

    name: str
    callable: Callable[..., Any] = field(repr=False)
    buffers: tuple[tuple[torch.Tensor, torch.Tensor], ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        _FUNCTIONS[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        # A closure cannot be pickled, but a forked process has it at the same address.
        return _function_at, (id(self),)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Function":
        """A module is copied, so that no run changes the user's own."""
        if isinstance(function, torch.nn.Module):
            module = copy.deepcopy(function)
            return cls("model", module, tuple((buffer, buffer.clone()) for buffer in module.buffers()))
        operator = internals.custom_operator(function)
        name = str(operator).split(".")[1] if operator else getattr(function, "__name__", type(function).__name__)
        return cls(name if name.isidentifier() else "function", function)

    def rewind(self) -> None:
        """Undo what earlier runs did to a module's buffers."""
        for buffer, saved in self.buffers:
            if not torch.equal(buffer, saved):
                buffer.data.copy_(saved)


_FUNCTIONS: weakref.WeakValueDictionary[int, Function] = weakref.WeakValueDictionary()


def _function_at(address: int) -> Function:
    return _FUNCTIONS[address]


@dataclass(frozen=True, slots=True)
class Call:
    """A call of an operator, by name, or of a user's function. Arguments are literals, references or tuples."""

    target: str | Function
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...] = ()

    def leaves(self) -> list[Any]:
        return list(literals.leaves((self.args, [value for _, value in self.kwargs])))

    def map(self, change: Callable[[Any], Any]) -> "Call":
        kwargs = tuple((name, literals.map_leaves(change, value)) for name, value in self.kwargs)
        return Call(self.target, literals.map_leaves(change, self.args), kwargs)


@dataclass(frozen=True, slots=True)
class Step:
    """The sizes and scalars of one call to a build."""

    inputs: tuple[Input, ...]
    scalars: tuple[int | float, ...] = ()

    def bind(self, leaf: Any) -> Any:
        """The number that a scalar, a size or a formula is at this step. Any other leaf stays."""
        if isinstance(leaf, ScalarRef):
            return self.scalars[leaf.index]
        if isinstance(leaf, SizeRef):
            return self.inputs[leaf.index].sizes[leaf.dim]
        if isinstance(leaf, Formula):
            return ARITHMETIC[leaf.sign](self.bind(leaf.left), self.bind(leaf.right))
        return leaf


@dataclass(frozen=True, slots=True)
class Violation:
    """The one way in which a case was made invalid on purpose, to see whether a backend refuses it as eager does."""

    text: str  # for a reader, such as "target holds 2"
    input: int | None = None  # where the fault is in the values: the input whose first element is `value`
    value: int = 0


@dataclass(frozen=True, eq=False)
class Case:
    """What one build computes. Strategies draw cases, backends run them, and findings store them."""

    calls: tuple[Call, ...]
    steps: tuple[Step, ...]
    outputs: tuple[ResultRef | InputRef, ...] = (ResultRef(-1),)
    # For a dynamic build. With none named, every dimension is dynamic.
    dimensions: tuple[Dimension, ...] = ()
    context: Context = PLAIN
    violation: Violation | None = None
    transform: Transform | None = None

    @classmethod
    def single(cls, call: Call, inputs: Sequence[Input]) -> "Case":
        return cls((call,), (Step(tuple(inputs)),))

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The inputs of the last step, which is the step that a finding judges."""
        return self.steps[-1].inputs

    @cached_property
    def ops(self) -> tuple[str, ...]:
        return tuple(str(call.target) for call in self.calls)

    @cached_property
    def own(self) -> bool:
        """Whether it calls a function of the user's."""
        return any(isinstance(call.target, Function) for call in self.calls)

    @property
    def elements(self) -> int:
        """The size of the largest input."""
        return max((item.elements for step in self.steps for item in step.inputs), default=0)

    @property
    def requires_grad(self) -> bool:
        return any(item.requires_grad for item in self.inputs)

    @cached_property
    def writes_with_overlap(self) -> bool:
        """Whether it works in place and some inputs share a storage, which a compiler then takes as one tensor."""
        shared = len({item.storage for item in self.inputs}) < len(self.inputs)
        return shared and any("_." in op for op in self.ops)

    @cached_property
    def signature(self) -> str:
        # Text, because as tuples 1, 1.0 and True would be equal and NaN would not equal itself.
        optional = filter(None, [self.context, self.violation, self.transform])
        return repr((self.calls, self.steps, self.outputs, *self.dimensions, *optional))

    @cached_property
    def digest(self) -> int:
        """A hash of the signature that is the same in every process."""
        return zlib.crc32(self.signature.encode())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.signature == other.signature

    def __hash__(self) -> int:
        return hash(self.signature)

    @cached_property
    def symbolic(self) -> bool:
        """Whether some argument is a number that each step works out anew."""
        return any(isinstance(leaf, ScalarRef | SizeRef | Formula) for call in self.calls for leaf in call.leaves())

    def is_dynamic(self, index: int, dim: int) -> bool:
        """Whether a dynamic build leaves this dimension of an input open."""
        return not self.dimensions or any((item.index, item.dim) == (index, dim) for item in self.dimensions)

    def at(self, index: int) -> "Case":
        """One step as a static case of its own, with its numbers written into the calls."""
        step = self.steps[index]
        if len(self.steps) == 1 and not (self.dimensions or self.symbolic):
            return self
        calls = tuple(call.map(step.bind) for call in self.calls)
        return replace(self, calls=calls, steps=(Step(step.inputs),), dimensions=())

    def with_inputs(self, change: Callable[[Input], Input]) -> "Case":
        steps = (replace(step, inputs=tuple(map(change, step.inputs))) for step in self.steps)
        return replace(self, steps=tuple(steps))

    def dense(self) -> "Case":
        """The same calls on contiguous inputs that share nothing."""
        names = [item.name for item in self.inputs]
        return self.with_inputs(
            lambda item: replace(item, strides=strides.dense(item.sizes), offset=0, storage=names.index(item.name))
        )


def skeleton(case: Case) -> str:
    """What static cases must have in common to be steps of one build: all but sizes and numbers."""
    calls = [call.map(lambda leaf: type(leaf) if type(leaf) in (int, float) else leaf) for call in case.calls]
    inputs = [(item.dtype, len(item.sizes), item.storage, item.requires_grad) for item in case.inputs]
    return repr((calls, inputs, case.outputs, case.context, case.transform))


def as_steps(cases: Sequence[Case]) -> Case:
    """Join static cases of one skeleton. Each number in which they differ becomes a scalar of the steps."""
    first = cases[0]
    columns = zip(*([leaf for call in case.calls for leaf in call.leaves()] for case in cases), strict=True)
    varying: list[tuple[Any, ...]] = []

    def lift(leaf: Any) -> Any:
        column = next(columns)
        if len(set(map(repr, column))) == 1:
            return leaf
        varying.append(column)
        return ScalarRef(len(first.steps[0].scalars) + len(varying) - 1)

    def lifted(call: Call) -> Call:
        args = literals.map_leaves(lift, call.args)
        return Call(call.target, args, tuple((k, literals.map_leaves(lift, v)) for k, v in call.kwargs))

    calls = tuple(lifted(call) for call in first.calls)
    steps = (
        Step(case.inputs, (*case.steps[0].scalars, *(column[i] for column in varying))) for i, case in enumerate(cases)
    )
    return replace(first, calls=calls, steps=tuple(steps), dimensions=())
