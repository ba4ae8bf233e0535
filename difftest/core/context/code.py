"""A case in its context, as Python source. Eager, the compiler and the reproducer all run this one text."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from difftest.core.case import Call, Case, Function
from difftest.core.context import holders
from difftest.core.context.data import Change, Region, Spelling
from difftest.core.text import literals, public_names, source

Find = Callable[[str | Function], Callable[..., Any]]
_BREAK = "torch._dynamo.graph_break()"


def body(case: Case, device: str, speller: source.Speller = source.spell) -> tuple[list[str], str]:
    """Like `source.body`, with the context's spellings, graph breaks and region."""
    context, places = case.context, itertools.count()
    spellings = {spelling.call: spelling for spelling in context.spellings}

    def spell(call: Call, arguments: list[str]) -> str:
        index = next(places)
        change = context.change if context.change and context.change.call == index else None
        if change and change.argument is not None:
            keywords = [""] * len(call.args)
            keywords += [f"{name}=" for name, _ in call.kwargs]
            arguments[change.argument] = keywords[change.argument] + holders.HOLDERS[change.holder].read
        if index in spellings:
            arguments = _with_keywords(call, spellings[index], arguments)
        if change and change.argument is None:
            return f"{holders.HOLDERS[change.holder].read}({', '.join(arguments)})"
        if index in spellings:
            return public_names.spell(call, arguments, {str(call.target): _checked(call, spellings[index])})
        return speller(call, arguments)

    statements, result = source.body(case, device, speller=spell)
    lines = []
    for index, statement in enumerate(statements):
        own = [statement, _BREAK] if index in context.breaks else [statement]
        if (region := context.region) and region.start <= index < region.stop:
            if index == region.start:
                lines.append(_opening(region, device))
            own = [f"    {line}" for line in own]
        lines += own
    return lines, result


def _with_keywords(call: Call, spelling: Spelling, arguments: list[str]) -> list[str]:
    first = len(call.args) - len(spelling.keywords)
    named = [f"{name}={text}" for name, text in zip(spelling.keywords, arguments[first:], strict=False)]
    return [*arguments[:first], *named, *arguments[len(call.args) :]]


def _checked(call: Call, spelling: Spelling) -> str:
    """The name comes from a stored finding, and becomes source code."""
    if spelling.name not in public_names.of(str(call.target)):
        raise ValueError(f"{spelling.name} is no name of {call.target}")
    return spelling.name


def _opening(region: Region, device: str) -> str:
    kind = device.partition(":")[0]
    return f"with torch.autocast({kind!r}, {region.dtype or 'enabled=False'}):"


def definition(case: Case, name: str, device: str, speller: source.Speller = source.spell) -> list[str]:
    """The lines of `def name(...)`."""
    if not case.context.in_source:
        return source.definition(case, name, device, speller)
    lines, result = body(case, device, speller)
    header = f"def {name}({', '.join(source.parameter_names(case))}):"
    return [header, *(f"    {line}" for line in lines), f"    return {result}"]


def state(case: Case) -> list[str]:
    """The lines that define the Python state which the function reads, as its first call finds it."""
    if (change := case.context.change) is None:
        return []
    needed = holders.WRAPPERS[change.wrapper].define
    first = holders.filled(holders.HOLDERS[change.holder].define, held(case, change)[0])
    return [*needed.split("\n"), *first] if needed else first


def changes(case: Case) -> list[list[str]]:
    """For each call but the last, the lines that change that state after it."""
    if (change := case.context.change) is None:
        return []
    return [holders.filled(holders.HOLDERS[change.holder].change, text) for text in held(case, change)[1:]]


def held(case: Case, change: Change) -> list[str]:
    """What the state holds in each call, ending with what the case itself has."""
    call = case.calls[change.call]
    if change.argument is not None:
        last = [*call.args, *(value for _, value in call.kwargs)][change.argument]
        return [literals.to_python(value) for value in (*change.earlier, last)]
    spelled = next((_checked(call, item) for item in case.context.spellings if item.call == change.call), None)
    names = (public_names.as_value(str(op), spelled) for op in (*change.earlier, call.target))
    return [holders.filled(holders.WRAPPERS[change.wrapper].text, name)[0] for name in names]


def module(case: Case, weights: tuple[int, ...], function: str) -> list[str]:
    """The lines of a class `Model`, which holds these inputs, takes the others, and calls `function` with all."""
    names = source.parameter_names(case)
    own, taken = split_names(case, weights)
    kept = [
        f"self.{name} = {name}" if index in case.context.parameters else f"self.register_buffer({name!r}, {name})"
        for index, name in zip(weights, own, strict=True)
    ]
    return [
        "class Model(torch.nn.Module):",
        f"    def __init__({', '.join(['self', *own])}):",
        "        super().__init__()",
        *(f"        {line}" for line in kept),
        "",
        f"    def forward({', '.join(['self', *taken])}):",
        f"        return {function}({', '.join(f'self.{name}' if name in own else name for name in names)})",
        "",
    ]


def split_names(case: Case, weights: tuple[int, ...]) -> tuple[list[str], list[str]]:
    """The names of these inputs, and of the function's other parameters."""
    names = source.parameter_names(case)
    return [names[index] for index in weights], [name for index, name in enumerate(names) if index not in weights]


class Program:
    """The text of a case, executed in a scope of its own. A backend makes one for each build, since it has state."""

    def __init__(self, case: Case, device: str, find: Find) -> None:
        self._case = case
        self._scope: dict[str, Any] = {"torch": torch, "inf": math.inf, "nan": math.nan}
        change = case.context.change
        earlier = change.earlier if change and change.argument is None else ()
        for op in (*case.ops, *map(str, earlier)):
            callee = find(op)  # which also refuses a name that is no operator's
            if (name := source.spell(Call(op, ()), []).removesuffix("()")).isidentifier():
                self._scope[name] = callee
        self._run([*state(case), *definition(case, "fn", device)])
        self.function: Callable[..., Any] = self._scope["fn"]

    def _run(self, lines: list[str]) -> None:
        exec(compile("\n".join(lines), "<program>", "exec"), self._scope)

    def earlier_calls(self) -> Iterator[None]:
        """Yields wherever an earlier call belongs, and changes the state after each."""
        for lines in changes(self._case):
            yield
            self._run(lines)

    def module(self, weights: list[torch.Tensor]) -> torch.nn.Module:
        self._run(module(self._case, self._case.context.weights, "fn"))
        made: torch.nn.Module = self._scope["Model"](*weights)
        return made.train(self._case.requires_grad)


def autocast(device: torch.device, dtype: torch.dtype | None) -> contextlib.AbstractContextManager[object]:
    return torch.autocast(device.type, dtype) if dtype else contextlib.nullcontext()


@functools.lru_cache(maxsize=256)
def last_call(case: Case, device: str, find: Find) -> Callable[..., Any]:
    """The case's function with its state as the judged call finds it, for eager."""
    program = Program(case, device, find)
    list(program.earlier_calls())
    return program.function
