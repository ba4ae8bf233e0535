"""Turns a case, and the functions that it calls, into their stored form and back."""

import dataclasses
import logging
from typing import Any

from difftest.backends.extension.backend import Kernel
from difftest.core.case import ARITHMETIC, Call, Case, Dimension, Formula, Function, Step
from difftest.core.context.data import PLAIN
from difftest.core.text import literals
from difftest.core.user_code import loading
from difftest.core.user_code.stateful import Stateful
from difftest.engine.storage.finding_format import REFERENCES, StoredCall, StoredCase, StoredStep

_log = logging.getLogger(__name__)


def encode(case: Case) -> StoredCase | None:
    """None if the case needs a function or an argument that could not be loaded again."""
    try:
        calls = [
            StoredCall(encode_target(call.target), _to_json(call.args), {k: _to_json(v) for k, v in call.kwargs})
            for call in case.calls
        ]
    except loading.NotImportable as error:
        _log.info("a finding is stored without its case: %s", error)
        return None
    steps = [StoredStep(step.inputs, literals.to_json(step.scalars)) for step in case.steps]
    dimensions = [dataclasses.astuple(dimension) for dimension in case.dimensions]
    optional = dimensions or None, case.context or None, case.violation, case.transform
    return StoredCase(calls, steps, _to_json(case.outputs), *optional)


def decode(stored: StoredCase, with_code: bool, stand_in: Function | None) -> Case | None:
    """None if the case calls a user's function, unless that may be imported or `stand_in` takes its place."""
    functions = sum(not isinstance(call.target, str) for call in stored.calls)
    stand_in = stand_in if functions == 1 else None
    if functions and not (with_code or stand_in):
        return None
    calls = []
    for call in stored.calls:
        if not all(name.isidentifier() for name in call.kwargs):  # keywords become source code
            raise ValueError("a keyword is not a name")
        target = call.target if isinstance(call.target, str) else stand_in or Function.of(decode_callable(call.target))
        calls.append(Call(target, _from_json(call.args), tuple((k, _from_json(v)) for k, v in call.kwargs.items())))
    steps = tuple(Step(step.inputs, literals.from_json(step.scalars)) for step in stored.steps)
    dimensions = tuple(Dimension(*row) for row in stored.dimensions or ())
    optional = dimensions, stored.context or PLAIN, stored.violation, stored.transform
    return Case(tuple(calls), steps, _from_json(stored.outputs), *optional)


def encode_target(target: Any) -> Any:
    """An operator's name, or where a function is defined. Raises `NotImportable`."""
    function = target.callable if isinstance(target, Function) else target
    if isinstance(function, str):
        return function
    if isinstance(function, loading.Built):
        return function.to_json()
    name = loading.name_in_torch(function)
    return {"torch": name} if name else loading.Location.of(function).to_json()


def decode_callable(data: dict[str, Any]) -> Any:
    if "extension" in data:
        return Kernel.from_json(data)
    if "state of" in data:
        return Stateful.from_json(data)
    if "torch" in data:
        return loading.Location("", data["torch"].removeprefix("torch."), "torch").load()
    return loading.Location(**data).load()


def _to_json(argument: Any) -> Any:
    def reference(value: Any) -> Any:
        if isinstance(value, Formula):
            return {"formula": _to_json((value.sign, value.left, value.right))}
        for key, kind in REFERENCES.items():
            if isinstance(value, kind):
                return {key: dataclasses.astuple(value)}  # type: ignore[call-overload]
        raise loading.NotImportable(f"an argument is a {type(value).__name__}")

    return literals.to_json(argument, reference)


def _from_json(argument: Any) -> Any:
    def reference(value: dict[str, Any]) -> Any:
        ((key, fields),) = value.items()
        if key == "formula" and fields[0] in ARITHMETIC:  # the sign becomes source code
            return Formula(*_from_json(fields))
        return REFERENCES[key](*(None if field is None else int(field) for field in fields))

    return literals.from_json(argument, reference)
