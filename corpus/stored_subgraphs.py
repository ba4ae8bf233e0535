"""A subgraph as one line of the stored format."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from difftest.core import cuts
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step
from difftest.core.record import Subgraph, TensorSpec
from difftest.core.text import literals
from difftest.corpus import limits
from difftest.corpus.readers import fields
from difftest.corpus.readers.fields import Unreadable, excerpt

EXAMPLE = '{"model": 0, "inputs": [{"f32": [8]}], "calls": [["aten.neg.default", [{"x": 0}]], ...], "outputs": [...]}'


class _Call(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """A subgraph's call as it is stored: `[op, args]` or `[op, args, kwargs]`."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)


def inputs(specs: Iterable[TensorSpec]) -> list[Input]:
    """A subgraph's inputs, named x0, x1 and so on, each with a storage of its own."""
    return [Input(f"x{index}", spec.dtype, spec.sizes, spec.strides, 0, index) for index, spec in enumerate(specs)]


def to_json(subgraph: Subgraph, model: int) -> dict[str, Any]:
    case = subgraph.case
    return {
        "model": model,
        "inputs": [fields.tensor_json(TensorSpec(item.dtype, item.sizes, item.strides)) for item in case.inputs],
        "calls": [_call_json(call) for call in case.calls],
        "outputs": literals.to_json(case.outputs, _reference_json),
    }


def from_json(data: Any, models: Mapping[str, str]) -> Subgraph:
    given = inputs(map(fields.json_tensor, data["inputs"]))
    calls = tuple(map(_call, msgspec.convert(data["calls"], list[_Call])))
    outputs = tuple(map(_reference, data["outputs"]))
    if not (limits.FEWEST_CALLS <= len(calls) <= limits.MOST_CALLS and outputs):
        raise Unreadable(f"a subgraph has {limits.FEWEST_CALLS} to {limits.MOST_CALLS} calls, and an output")
    for index, refs in enumerate([*map(cuts.reads, calls), list(outputs)]):
        for ref in refs:
            if ref.index >= len(given) if isinstance(ref, InputRef) else ref.call >= index:
                raise Unreadable(f"{_reference_json(ref)} names neither an input nor an earlier call")
    return Subgraph(models[str(data["model"])], Case(calls, (Step(tuple(given)),), outputs))


def _call_json(call: Call) -> list[Any]:
    data = [call.target, literals.to_json(call.args, _reference_json)]
    kwargs = {name: literals.to_json(value, _reference_json) for name, value in call.kwargs}
    return [*data, kwargs] if kwargs else data


def _call(stored: _Call) -> Call:
    if not all(map(str.isidentifier, stored.kwargs)):  # reproducers write them as source code
        raise ValueError("a keyword is not a Python name")
    kwargs = tuple((name, literals.from_json(value, _reference)) for name, value in stored.kwargs.items())
    return Call(fields.operator(stored.op), literals.from_json(stored.args, _reference), kwargs)


def _reference_json(ref: cuts.Ref) -> dict[str, int]:
    if isinstance(ref, InputRef):
        return {"x": ref.index}
    return {"t": ref.call} if ref.item is None else {"t": ref.call, "item": ref.item}


def _reference(data: dict[str, Any]) -> cuts.Ref:
    if all(type(data[key]) is int and data[key] >= 0 for key in data.keys() & {"x", "t", "item"}):
        if "x" in data:
            return InputRef(data["x"])
        if "t" in data:
            return ResultRef(data["t"], data.get("item"))
    raise Unreadable(f'{excerpt(data)} is not a literal, an input such as {{"x": 0}} or a result such as {{"t": 0}}')
