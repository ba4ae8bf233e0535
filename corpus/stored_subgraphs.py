"""A subgraph as one line of the stored format."""

from collections.abc import Callable, Mapping
from typing import Any

from difftest.core import cuts, literals
from difftest.core.case import Call, Case, InputRef, ResultRef, Step
from difftest.core.record import Subgraph, TensorSpec
from difftest.corpus import subgraphs
from difftest.corpus.readers import fields
from difftest.corpus.readers.fields import Unreadable, excerpt

_EXAMPLE = '{"model": 0, "inputs": [{"f32": [8]}], "calls": [["aten.neg.default", [{"x": 0}]], ...], "outputs": [...]}'


def line(subgraph: Subgraph, model: int, tensor: Callable[[TensorSpec], Any]) -> dict[str, Any]:
    def call(one: Call) -> list[Any]:
        kwargs = {name: literals.to_json(value, _reference_json) for name, value in one.kwargs}
        return [one.target, literals.to_json(one.args, _reference_json), *[kwargs] * bool(kwargs)]

    case = subgraph.case
    return {
        "model": model,
        "inputs": [tensor(TensorSpec(item.dtype, item.sizes, item.strides)) for item in case.inputs],
        "calls": [call(one) for one in case.calls],
        "outputs": literals.to_json(case.outputs, _reference_json),
    }


def parse(data: Any, models: Mapping[str, str], tensor: Callable[[Any], TensorSpec]) -> Subgraph:
    try:
        inputs = subgraphs.inputs(map(tensor, data["inputs"]))
        calls, outputs = tuple(map(_call, data["calls"])), tuple(map(_reference, data["outputs"]))
        model = models[str(data["model"])]
    except Unreadable:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise Unreadable(f"expected a subgraph such as {_EXAMPLE}") from None
    if not (subgraphs.FEWEST_CALLS <= len(calls) <= subgraphs.MOST_CALLS and outputs):
        raise Unreadable(f"a subgraph has {subgraphs.FEWEST_CALLS} to {subgraphs.MOST_CALLS} calls, and an output")
    for index, refs in enumerate([*map(cuts.reads, calls), list(outputs)]):
        for ref in refs:
            if ref.index >= len(inputs) if isinstance(ref, InputRef) else ref.call >= index:
                raise Unreadable(f"{_reference_json(ref)} names neither an input nor an earlier call")
    return Subgraph(model, Case(calls, (Step(tuple(inputs)),), outputs))


def _call(data: Any) -> Call:
    match data:
        case [str(op), list(args)]:
            kwargs: dict[str, Any] = {}
        case [str(op), list(args), dict(kwargs)] if all(name.isidentifier() for name in kwargs):  # they become source
            pass
        case _:
            raise ValueError
    keywords = tuple((name, literals.from_json(value, _reference)) for name, value in kwargs.items())
    return Call(fields.operator(op), literals.from_json(args, _reference), keywords)


def _reference_json(ref: cuts.Ref) -> dict[str, int]:
    if isinstance(ref, InputRef):
        return {"x": ref.index}
    return {"t": ref.call} | ({} if ref.item is None else {"item": ref.item})


def _reference(data: dict[str, Any]) -> cuts.Ref:
    if all(type(data[key]) is int and data[key] >= 0 for key in data.keys() & {"x", "t", "item"}):
        if "x" in data:
            return InputRef(data["x"])
        if "t" in data:
            return ResultRef(data["t"], data.get("item"))
    raise Unreadable(f'{excerpt(data)} is not a literal, an input such as {{"x": 0}} or a result such as {{"t": 0}}')
