"""Makes a valid call invalid in exactly one way: a dtype, a size, a rank, an argument, or one element of an input.

Nothing here knows what an operator demands. A change is only a guess, and it is eager that says whether it refuses.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.core import dtypes, strides
from difftest.core.case import Case, Function, Input, Violation
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.strategies.choices import Choice, Rejected

# What is changed, the input or argument in which, and how. It is an answer of a draw, so it holds only literals.
Change = tuple[str, str, Any]
ANSWER = "violation"  # its name among the answers
_MAIN = ""  # for a change of dtype, in place of a name: every input of the main dtype
_DTYPES = (torch.bool, torch.int64, torch.uint8, torch.int32, torch.float32, torch.float64, torch.complex64)
_TOO_LARGE = 2**40  # for an integer of 32 bits, and for a float of 16


def small(choices: Mapping[str, Choice]) -> dict[str, Any]:
    """The edit that leaves sizes of 2 and 3. A check needs no more, and a size of 1 would broadcast with any other."""
    sized = {name: tuple(min(max(size, 2), 3) for size in c.sizes) for name, c in choices.items() if c.sizes}
    return {name: sizes if choices[name].kind == "shape" else sizes[0] for name, sizes in sized.items()}


def changes(case: Case, main: Sequence[torch.dtype], risky: bool) -> Iterator[Change]:
    """Every change to try on a call. `main` limits its main dtype.

    Only `risky` changes empty an input or touch what may be indices. Eager itself crashes on some of those.
    """
    given = [item for item in case.inputs if not (item.blank or item.state)]
    yield from (("dtype", _MAIN, dtype) for dtype in _DTYPES if given and dtype in main)
    for item in given:
        yield from (("dtype", item.name, dtype) for dtype in _DTYPES if len(given) > 1)
        if item.dtype in dtypes.INTEGERS and not risky:
            continue
        yield from (("rank", item.name, step) for step in (1, -1))
        for dim in range(-len(item.sizes), 0):
            yield from ((what, item.name, dim) for what in (("longer", "empty") if risky else ("longer",)))
        if item.dtype in dtypes.FLOATS:
            yield from (("element", item.name, value) for value in (2, -1))
        elif item.dtype in dtypes.INTEGERS:
            yield from (("element", item.name, value) for value in (0, -1, "size", "past", "before"))
    numbers = _takes_any_number(case)
    for name, value in operators.named_arguments(case.calls[0]).items():
        yield from (("argument", name, how) for how in _others(value, name in numbers))


def _takes_any_number(case: Case) -> set[str]:
    target = case.calls[0].target
    parameters = () if isinstance(target, Function) else operators.parameters(target)
    return {item.name for item in parameters if "number" in item.type}


def _others(value: Any, any_number: bool) -> list[Any]:
    """Other values of an argument's own type, since the schema would refuse the rest before any check is reached."""
    if isinstance(value, torch.dtype):
        return list(_DTYPES)
    if isinstance(value, str):
        return ["other"]
    if isinstance(value, tuple) and value:
        last = _others(value[-1], any_number) if not isinstance(value[-1], tuple) else []
        return [("repeat",), ("drop",), *(("last", how) for how in last)]
    if type(value) is float:
        return [-1.0, 0.0, 2.0, *([float(_TOO_LARGE)] if any_number else [])]
    if type(value) is int:
        return [-1, 0, "past", "before", *([0.5, _TOO_LARGE] if any_number else [])]
    return []


def apply(case: Case, change: Change) -> Case:
    """The case with the change made, on dense inputs. Raises `Rejected` if it does not apply, or changes nothing."""
    (what, name, how), case = change, case.dense().with_inputs(lambda item: replace(item, requires_grad=False))
    if what == "argument":
        changed, text = _with_argument(case, name, how)
    elif not (named := _inputs(case, name)):
        raise Rejected(f"there is no input {name}")
    elif what == "element":
        return replace(case, violation=_element(case, named[0], _number(case, how)))
    else:
        changed = case.with_inputs(lambda item: _changed(item, what, how) if item in named else item)
        first = changed.inputs[case.inputs.index(named[0])]
        now = dtypes.name(first.dtype) if what == "dtype" else f"{list(first.sizes)}, not {list(named[0].sizes)}"
        text = f"{' and '.join(item.name for item in named)} {'is' if len(named) == 1 else 'are'} {now}"
    if changed == case:
        raise Rejected("the change changes nothing")
    return replace(changed, violation=Violation(text))


def _inputs(case: Case, name: str) -> list[Input]:
    if name != _MAIN:
        return [item for item in case.inputs if item.name == name]
    kinds = [item.dtype for item in case.inputs]
    main = next((dtype for dtype in kinds if dtypes.inexact(dtype)), kinds[0] if kinds else None)
    return [item for item in case.inputs if item.dtype is main and not item.state]


def _changed(item: Input, what: str, how: Any) -> Input:
    if what == "dtype":
        return replace(item, dtype=how, bounds=item.bounds if how in dtypes.INTEGERS else None)
    sizes = list(item.sizes)
    if what == "rank":
        sizes = [2, *sizes] if how > 0 else sizes[1:]
    elif how >= -len(sizes):
        sizes[how] = 0 if what == "empty" else sizes[how] + 1
    return replace(item, sizes=tuple(sizes), strides=strides.dense(sizes))


def _element(case: Case, item: Input, value: int) -> Violation:
    exact = not dtypes.inexact(item.dtype)
    if not item.elements or item.dtype is torch.bool:
        raise Rejected(f"{item.name} has no element to change")
    if exact and not torch.iinfo(item.dtype).min <= value <= torch.iinfo(item.dtype).max:
        raise Rejected(f"{item.name} cannot hold {value}")
    return Violation(f"{item.name} holds {value}", case.inputs.index(item), value)


def _number(case: Case, how: Any) -> Any:
    """A number, or the one that a word stands for: the largest size, or one that is beyond any size and dimension."""
    most = max((max(item.elements, len(item.sizes) + 1) for item in case.inputs), default=1)
    size = max((size for item in case.inputs for size in item.sizes), default=1)
    return {"size": size, "past": most + 1, "before": -most - 2}.get(how, how) if isinstance(how, str) else how


def _with_argument(case: Case, name: str, how: Any) -> tuple[Case, str]:
    call = case.calls[0]
    named = operators.named_arguments(call)
    if not _others(old := named.get(name), False) or isinstance(old, tuple) != isinstance(how, tuple):
        raise Rejected(f"{name} cannot be changed like that")
    if isinstance(old, tuple):
        last = {"repeat": (old[-1],) * 2, "drop": (), "last": (_number(case, how[-1]),)}[how[0]]
        named[name] = (*old[:-1], *last)
    else:
        named[name] = _number(case, how)
    if isinstance(call.target, Function):
        values = list(named.values())
        kwargs = tuple(zip(dict(call.kwargs), values[len(call.args) :], strict=True))
        call = replace(call, args=tuple(values[: len(call.args)]), kwargs=kwargs)
    else:
        call = operators.make_call(call.target, named)
    shown = literals.to_python(named[name], lambda other: "a tensor")
    return replace(case, calls=(call, *case.calls[1:])), f"{name} is {shown}"
