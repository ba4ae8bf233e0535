"""Runs the loops that Inductor lowers one call to, on whole tensors of indices, without generating any code."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch._inductor import ir, lowering
from torch._inductor.graph import GraphLowering
from torch._inductor.ops_handler import DefaultHandler
from torch._inductor.virtualized import V

from difftest.core.runtime import internals

# Every iteration is held in memory at once, and an unrolled window is one step for each of its elements.
_MOST_ITERATIONS = 100_000
_MOST_STEPS = 3_000
_FLOOR = functools.partial(torch.div, rounding_mode="floor")
# Where torch has no function of the same name and meaning.
_ARITHMETIC: dict[str, Callable[..., torch.Tensor]] = {
    "and_": operator.and_,
    "or_": operator.or_,
    "xor": operator.xor,
    "truediv": torch.true_divide,
    "div_rn": torch.true_divide,
    "int_truediv": torch.true_divide,
    "floordiv": _FLOOR,
    "truncdiv": functools.partial(torch.div, rounding_mode="trunc"),
    "mod": torch.fmod,
    "mul_rn": torch.mul,
    "fma": lambda a, b, c: (a.double() * b + c).to(a.dtype),
    "identity": lambda a: a,
}
_INDICES: dict[str, Callable[..., torch.Tensor]] = {
    "Add": lambda *terms: functools.reduce(torch.add, terms),
    "Mul": lambda *terms: functools.reduce(torch.mul, terms),
    "Min": lambda *terms: functools.reduce(torch.minimum, terms),
    "Max": lambda *terms: functools.reduce(torch.maximum, terms),
    "FloorDiv": _FLOOR,
    "CleanDiv": _FLOOR,
    "ModularIndexing": lambda index, divisor, modulus: _FLOOR(index, divisor) % modulus,
    "Mod": torch.remainder,
    "Identity": lambda index: index,
}
_REDUCTIONS = {"max": torch.amax, "min": torch.amin} | {
    name: getattr(torch, name) for name in ("sum", "prod", "any", "argmax", "argmin")
}


class Unreadable(Exception):
    """The lowering calls a kernel of ATen's, or does something else that cannot be followed."""


def lower(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[[Sequence[torch.Tensor]], Any]:
    """The call as a function of its tensors, which must have the dtypes, sizes and strides of those in `args`."""
    graph, names = GraphLowering(_empty_module(), is_inference=True), list[str]()

    def boxed(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        names.append(f"arg{len(names)}")
        sizes, strides = ([*map(sympy.Integer, row)] for row in (leaf.shape, leaf.stride()))
        buffer = ir.InputBuffer(name=names[-1], layout=ir.FixedLayout(leaf.device, leaf.dtype, sizes, strides))
        return graph.graph_inputs.setdefault(names[-1], ir.TensorBox.create(buffer))

    node = torch.fx.Graph().call_function(op)
    tape = _Tape()
    with V.set_graph_handler(graph), V.set_current_node(node), graph.set_current_node(node):
        boxes, named = internals.tree_map(boxed, (args, kwargs))
        results = lowering.lowerings[op](*boxes, **named)
        graph.finalize()
        with V.set_ops_handler(tape):
            for buffer in graph.operations:
                tape.compute(buffer)
            outputs = internals.tree_map(tape.read, results)

    def run(tensors: Sequence[torch.Tensor]) -> Any:
        held = tape.run({name: _storage(tensor) for name, tensor in zip(names, tensors, strict=True)})
        return internals.tree_map(lambda item: held[item.number] if isinstance(item, _Value) else item, outputs)

    return run


def is_lowered(op: Any) -> bool:
    return op in lowering.lowerings and op not in lowering.fallbacks


@functools.cache
def _empty_module() -> torch.fx.GraphModule:
    graph = torch.fx.Graph()
    graph.output(())
    return torch.fx.GraphModule(torch.nn.Module(), graph)


def _storage(tensor: torch.Tensor) -> torch.Tensor:
    extent = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided([extent if tensor.numel() else 0], [1])


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    """Inductor computes 16-bit floats in float32."""
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


@dataclass(frozen=True, slots=True)
class _Value:
    """A value that is known only when the tape runs."""

    number: int  # of the step that gives it


class _Tape(DefaultHandler):
    """Inductor's loop bodies call its methods. Each notes a step, so that new values need no new lowering."""

    def __init__(self) -> None:
        self._steps: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self._memory: dict[str, torch.Tensor] = {}
        self._symbols: dict[Any, Any] = {}
        self._shape: list[int] = []
        self._kept = 0  # how many of the loops are not reduced over
        self._target = ""

    def run(self, memory: dict[str, torch.Tensor]) -> list[Any]:
        self._memory, held = memory, list[Any]()
        for function, arguments in self._steps:
            held.append(function(*(held[item.number] if isinstance(item, _Value) else item for item in arguments)))
        return held

    def compute(self, buffer: Any) -> None:
        if not isinstance(buffer, ir.ComputedBuffer) or not isinstance(buffer.data, ir.Pointwise | ir.Reduction):
            raise Unreadable(type(buffer).__name__)
        self._target, layout = buffer.get_name(), buffer.get_layout()
        if isinstance(layout, ir.MutationLayoutSHOULDREMOVE):
            self._target = layout.get_buffer().get_name()
        else:
            self._step(self._allocate, self._target, int(layout.storage_size()), layout.dtype)
        kept, reduced = self._loops(buffer.data.ranges, buffer.data.get_reduction_size())
        buffer.get_store_function()(*([kept, reduced] if isinstance(buffer.data, ir.Reduction) else [kept]))

    def read(self, result: Any) -> Any:
        if not isinstance(result, ir.IRNode):
            return result
        kept, _ = self._loops(result.get_size(), ())
        value, shape, dtype = result.make_loader()(kept), self._shape, result.get_dtype()
        return self._step(lambda item: item.expand(shape).to(dtype).contiguous(), getattr(value, "value", value))

    def _loops(self, kept: Sequence[Any], reduced: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        self._shape, self._kept = [int(size) for size in (*kept, *reduced)], len(kept)
        if not 0 < math.prod(self._shape) <= _MOST_ITERATIONS:
            raise Unreadable("no iterations, or too many")
        rank = len(self._shape)
        symbols = [sympy.Symbol(f"i{dim}", integer=True, nonnegative=True) for dim in range(rank)]
        self._symbols = {
            symbol: torch.arange(size).view([-1 if other == dim else 1 for other in range(rank)])
            for dim, (symbol, size) in enumerate(zip(symbols, self._shape, strict=True))
        }
        return symbols[: len(kept)], symbols[len(kept) :]

    def _step(self, function: Callable[..., Any], *arguments: Any) -> _Value:
        if len(self._steps) > _MOST_STEPS:
            raise Unreadable("too many steps")
        self._steps.append((function, arguments))
        return _Value(len(self._steps) - 1)

    def _pure(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What depends on no input is worked out once."""
        varies = any(isinstance(item, _Value) for item in arguments)
        return self._step(function, *arguments) if varies else function(*arguments)

    def _index(self, index: Any) -> Any:
        index = sympy.sympify(index)
        if index not in self._symbols:
            if index.is_number:
                self._symbols[index] = torch.tensor(int(index) if index.is_integer else float(index))
            else:
                self._symbols[index] = self._pure(_INDICES[type(index).__name__], *map(self._index, index.args))
        return self._symbols[index]

    def _allocate(self, name: str, size: int, dtype: torch.dtype) -> None:
        self._memory[name] = torch.zeros(size, dtype=dtype)

    def _default(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = _ARITHMETIC.get(name) or getattr(torch, name, None) or getattr(torch.special, name, None)
        if function is None or kwargs or name.startswith("rand"):
            raise Unreadable(name)
        if name in ("floordiv", "truncdiv", "mod", "remainder"):
            return self._pure(functools.partial(_dividing, function), *args)
        return self._pure(function, *args)

    def constant(self, value: Any, dtype: torch.dtype) -> Any:
        return torch.tensor(value, dtype=_widened(torch.empty(0, dtype=dtype)).dtype)

    def index_expr(self, expr: Any, dtype: torch.dtype) -> Any:
        return self.to_dtype(self._index(expr), dtype)

    value_expr = index_expr

    def to_dtype(self, x: Any, dtype: torch.dtype, *args: Any, **kwargs: Any) -> Any:
        return self._pure(lambda item: _widened(item.to(dtype)), x)

    def masked(self, mask: Any, body: Callable[[], Any], other: Any) -> Any:
        value = body()
        return self._pure(
            lambda where, item: torch.where(where, item, torch.tensor(other, dtype=item.dtype)),
            mask,
            getattr(value, "value", value),
        )

    def indirect_indexing(self, x: Any, size: Any, check: bool = True, wrap_neg: bool = True) -> Any:
        symbol = sympy.Symbol(f"tmp{len(self._symbols)}", integer=True, nonnegative=True)
        self._symbols[symbol] = self._pure(lambda item: item.long() + (item < 0) * int(size) * wrap_neg, x)
        return symbol

    def check_bounds(self, *args: Any, **kwargs: Any) -> None:
        pass

    def load(self, name: str, index: Any) -> Any:
        def load(at: torch.Tensor) -> torch.Tensor:
            # A masked load may point anywhere.
            return _widened(self._memory[name].take(at.clamp(0, len(self._memory[name]) - 1)))

        return self._step(load, self._index(index))

    def store(self, name: str, index: Any, value: Any, mode: Any = None) -> None:
        target, shape = self._target, self._shape[: self._kept] + [1] * (len(self._shape) - self._kept)
        if target.startswith("arg"):
            raise Unreadable("it writes to an input")

        def store(at: torch.Tensor, item: torch.Tensor) -> None:
            memory = self._memory[target]
            memory.put_(at.expand(shape), item.to(memory.dtype).expand(shape), accumulate=mode is not None)

        self._step(store, self._index(index), value)

    def store_reduction(self, name: str, index: Any, value: Any) -> None:
        self.store(name, index, value)

    def reduction(self, dtype: torch.dtype, src_dtype: torch.dtype, reduction_type: Any, value: Any) -> Any:
        shape, kept, reduce = self._shape, self._shape[: self._kept], _REDUCTIONS[reduction_type]
        ones = [1] * (len(shape) - len(kept))
        return self._pure(lambda item: reduce(item.expand(shape).reshape(*kept, -1), -1).view([*kept, *ones]), value)


def _dividing(function: Callable[..., torch.Tensor], a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if not a.is_floating_point() and bool(((a == torch.iinfo(a.dtype).min) & (b == -1)).any()):
        raise Unreadable("the least integer divided by -1 would kill the process")
    return function(a, b)
