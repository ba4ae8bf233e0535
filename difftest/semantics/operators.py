"""Operators by name: finding them, binding their arguments, and running a case's calls."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.core.case import Call, Case, Function, InputRef, ResultRef
from difftest.core.context import code
from difftest.core.errors import unknown
from difftest.core.runtime import internals
from difftest.core.runtime.internals import OpOverload, Parameter
from difftest.core.text import literals
from difftest.core.transform import Transform
from difftest.semantics import custom_operators
from difftest.semantics.own_operators import OWN_OPERATORS

Callee = Callable[..., Any]
# The reducer puts this in place of a call that only has to be there, so that one cause reduces to one program.
STAND_IN = "aten.neg.default"
# Likewise for a call that only has to write. In a program's stem it stands for any write.
WRITING_STAND_IN, ANY_WRITE = "aten.neg_.default", "write"
# Arguments that change what a call means, and that code which looks only at the operator overlooks.
_OPTIONS = ("alpha", "beta", "approximate", "correction", "step", "rounding_mode", "accumulate")

custom_operators.define_operators()


def _find(name: str) -> Callee | None:
    if name in OWN_OPERATORS:
        return OWN_OPERATORS[name]
    found: object = torch.ops if name.count(".") == 2 else None
    for part in name.split("."):
        found = getattr(found, part, None)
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
    """The stem of a single call, or for a program the stems of the calls that matter, as `add+mm+program`."""
    if len(ops) == 1:
        return stem(ops[0])
    stems = {ANY_WRITE if op == WRITING_STAND_IN else stem(op) for op in ops if op != STAND_IN}
    return "+".join([*sorted(stems or {stem(STAND_IN)}), "program"])


def writes(name: str) -> bool:
    return exists(name) and any(parameter.written for parameter in parameters(name))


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


def is_in_place(name: str) -> bool:
    return name.count(".") == 2 and name.split(".")[1] != stem(name)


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


def usual_arguments(name: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """What people mostly leave each of these options at, where it differs: its default, or the last dimension.

    Only a dimension that is reduced over has a usual value. People split and join along any.
    """
    usual = {item.name: item.default for item in parameters(name) if item.name in _OPTIONS and not item.required}
    reduces = "softmax" in stem(name) or any(item.name == "keepdim" for item in parameters(name))
    usual = {"dim": -1} | usual if reduces and type(named.get("dim")) is int else usual
    return {key: value for key, value in usual.items() if key in named and named[key] != value}


def operands(call: Call) -> Iterator[tuple[str, InputRef | ResultRef]]:
    """The call's tensors, named as generation rules name them: the items of a list are `tensors0`, `tensors1`."""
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
        if literals.is_made(value):
            return value[0](*map(real, value[1:]))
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
    """Run a static case in its context, or else call by call with what `find` gives for each target."""
    if case.transform:
        return _transformed(case, case.transform, tensors, device, find)
    if find is callee and (case.context.in_source or case.context.autocast):
        with code.autocast(device, case.context.autocast):
            return code.last_call(case, str(device), callee)(*tensors)
    results: list[Any] = []
    for call in case.calls:
        args, kwargs = arguments(call, tensors, results, device)
        results.append(find(call.target)(*args, **kwargs))
    outputs, _ = arguments(Call("return", case.outputs), tensors, results, device)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _transformed(
    case: Case,
    transform: Transform,
    tensors: Sequence[torch.Tensor],
    device: torch.device,
    find: Callable[[str | Function], Callee],
) -> Any:
    plain = replace(case, transform=None)

    def output(*variables: torch.Tensor) -> Any:
        given = dict(enumerate(tensors)) | dict(zip(transform.inputs, variables, strict=True))
        return functools.reduce(operator.getitem, transform.keys, execute(plain, [*given.values()], device, find))

    def directions(like: Sequence[torch.Tensor], number: int) -> tuple[torch.Tensor, ...]:
        with internals.outside_modes():  # to the tape they are inputs, which it need not replay
            return transform.directions(like, number)

    result = execute(plain, tensors, device, find)
    return result, transform.mode.function(output, tuple(tensors[i] for i in transform.inputs), directions)


def with_defaults(call: Call) -> Call:
    """The same call with every positional argument given."""
    if isinstance(call.target, Function):
        return call
    positional = [item for item in parameters(call.target) if not item.keyword_only]
    return Call(call.target, (*call.args, *(item.default for item in positional[len(call.args) :])), call.kwargs)
