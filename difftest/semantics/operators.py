"""Operators by name: finding them, binding their arguments, and running a case's calls."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from difftest.core import internals, literals
from difftest.core.case import Call, Case, Function, InputRef, ResultRef
from difftest.core.errors import unknown
from difftest.core.internals import OpOverload, Parameter
from difftest.semantics.own_operators import OWN_OPERATORS

Callee = Callable[..., Any]
# In a reduced program, takes the place of a call that only has to be there, so that one cause has one look.
STAND_IN = "aten.neg.default"


def _find(name: str) -> Callee | None:
    if name in OWN_OPERATORS:
        return OWN_OPERATORS[name]
    try:
        namespace, base, overload = name.split(".")
        found = getattr(getattr(getattr(torch.ops, namespace), base), overload)
    except (AttributeError, ValueError):
        return None
    return found if isinstance(found, OpOverload) else None


def exists(name: str) -> bool:
    return _find(name) is not None


@functools.cache
def resolve(name: str) -> Callee:
    """The operator that `str(op)` prints as `name`."""
    found = _find(name)
    if found is None:
        raise unknown("operator", name, [*internals.operator_names(), *OWN_OPERATORS])
    return found


def callee(target: str | Function) -> Callee:
    return target.callable if isinstance(target, Function) else resolve(target)


@functools.cache
def stem(name: str) -> str:
    """`add` for `aten.add.Tensor`, `aten.add_.Scalar` and `aten.add.out`: the forms share their meaning."""
    parts = name.split(".")
    if len(parts) != 3:
        return name
    return parts[1] if parts[1].endswith("__") else parts[1].removesuffix("_")


def joint_stem(ops: Sequence[str]) -> str:
    """`stem` for one call. For a program, those of the calls that matter, as `add+mm+program`."""
    if len(ops) == 1:
        return stem(ops[0])
    return "+".join([*sorted({stem(op) for op in ops if op != STAND_IN} or {stem(STAND_IN)}), "program"])


@functools.cache
def parameters(name: str) -> tuple[Parameter, ...]:
    op = resolve(name)
    if isinstance(op, OpOverload):
        return internals.parameters(op)
    return tuple(
        Parameter(
            name=item.name,
            type=getattr(item.annotation, "__name__", str(item.annotation)),
            required=item.default is item.empty,
            default=None if item.default is item.empty else item.default,
            keyword_only=item.kind is item.KEYWORD_ONLY,
            written=False,
        )
        for item in inspect.signature(op).parameters.values()
    )


def functional(op: str) -> str:
    """The form of an in-place or `out=` operator that returns a new tensor."""
    wanted = [(p.name, p.type) for p in parameters(op) if not (p.written and p.keyword_only)]
    namespace = op.split(".")[0]
    packet = getattr(getattr(torch.ops, namespace), stem(op))
    for overload in packet.overloads():
        name = f"{namespace}.{stem(op)}.{overload}"
        if [(p.name, p.type) for p in parameters(name)] == wanted:
            return name
    raise LookupError(f"{op} has no functional form")


def reshapes_in_place(name: str) -> bool:
    op = _find(name)
    return isinstance(op, OpOverload) and torch.Tag.inplace_view in op.tags


def bind(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument under its name in the schema, defaults included."""
    bound = {item.name: item.default for item in parameters(name)}
    bound.update(zip(bound, args, strict=False))
    bound.update(kwargs)
    return bound


def named_arguments(call: Call) -> dict[str, Any]:
    if isinstance(call.target, Function):
        return {f"arg{index}": value for index, value in enumerate(call.args)} | dict(call.kwargs)
    return bind(call.target, call.args, dict(call.kwargs))


def operands(call: Call) -> Iterator[tuple[str, InputRef | ResultRef]]:
    """Its tensors, named as rules name them: the items of a list are `tensors0`, `tensors1`."""
    for name, value in named_arguments(call).items():
        for index, leaf in enumerate(value) if isinstance(value, tuple) else [("", value)]:
            if isinstance(leaf, InputRef | ResultRef):
                yield f"{name}{index}", leaf


def make_call(name: str, named: Mapping[str, Any]) -> Call:
    """The inverse of `bind`, leaving out the defaults that a user would leave out."""

    def given(item: Parameter) -> bool:
        return item.required or (item.name in named and repr(named[item.name]) != repr(item.default))

    positional = [item for item in parameters(name) if not item.keyword_only]
    while positional and not given(positional[-1]):
        positional.pop()
    args = tuple(named.get(item.name, item.default) for item in positional)
    keywords = (item for item in parameters(name) if item.keyword_only and given(item))
    return Call(name, args, tuple((item.name, named.get(item.name)) for item in keywords))


def arguments(
    call: Call, tensors: Sequence[torch.Tensor], results: Sequence[Any], device: torch.device
) -> tuple[list[Any], dict[str, Any]]:
    """A static call's arguments as the callee takes them."""

    def real(value: Any) -> Any:
        if isinstance(value, InputRef):
            return tensors[value.index]
        if isinstance(value, tuple):
            return (tuple if isinstance(call.target, Function) else list)(map(real, value))
        if isinstance(value, ResultRef):
            return results[value.call] if value.item is None else results[value.call][value.item]
        return device if value is literals.DEVICE else value

    return [real(value) for value in call.args], {name: real(value) for name, value in call.kwargs}


def execute(
    case: Case,
    tensors: Sequence[torch.Tensor],
    device: torch.device,
    find: Callable[[str | Function], Callee] = callee,
) -> Any:
    """Run a static case call by call. `find` says what stands for each target."""
    results: list[Any] = []
    for call in case.calls:
        args, kwargs = arguments(call, tensors, results, device)
        results.append(find(call.target)(*args, **kwargs))
    outputs, _ = arguments(Call("return", case.outputs), tensors, results, device)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def with_defaults(call: Call) -> Call:
    """With every positional argument given."""
    if isinstance(call.target, Function):
        return call
    positional = [item for item in parameters(call.target) if not item.keyword_only]
    return Call(call.target, (*call.args, *(item.default for item in positional[len(call.args) :])), call.kwargs)
