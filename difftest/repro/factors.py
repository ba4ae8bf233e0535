"""The comparison for a factorisation: a reproducer tests the condition that the oracle found broken."""

import inspect
from collections.abc import Callable
from typing import Any

from difftest.core.text import source
from difftest.repro.sides import Sides
from difftest.semantics.factorisations import Shown
from difftest.semantics.matrices import conditions


def write(sides: Sides) -> list[str]:
    evidence = sides.evidence
    found = next(
        found
        for found in sides.facts.factorisations
        if any(shown and shown.subject == (evidence.subject, evidence.position) for shown in found.shown)
    )

    def factor(shown: Shown | None) -> str:
        if shown is None:
            return "None"
        kind, position = shown.subject
        text = f"args[{position}]" if kind == "input" else "out" + sides.subscript(position, "tested")
        return f"wide({text})" + ".mT" * shown.transposed + ".conj()" * shown.conjugated

    options = [f"{name}={value!r}" for name, value in found.options.items()]
    arguments = [f"wide({sides.inputs}[{found.source}])", *map(factor, found.shown), *options]
    run = [f"args = {sides.inputs}", "out = tested(*args)"]
    if sides.kind == "nondeterminism":
        run = [*sides.warm_up(), run[1]]
    return [
        *(line for function in _with_callees(found.errors) for line in (*source.copy_of(function), "")),
        "def wide(x):",
        "    x = x.detach().cpu()",
        "    return x.cdouble() if x.is_complex() else x.double() if x.is_floating_point() else x",
        "",
        *sides.after_earlier_calls(run),
        f"errors = {found.errors.__name__}({', '.join(arguments)})",
        f"condition = {evidence.expected!r}",
        f"error = errors[condition]{list(evidence.element) or ''}.max().item()",
        f"assert error <= {evidence.tolerance:.3g}, (condition, error)",
    ]


def _with_callees(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    callees = (vars(conditions).get(name) for name in function.__code__.co_names)
    needed = [each for callee in callees if inspect.isfunction(callee) for each in _with_callees(callee)]
    return [*dict.fromkeys([*needed, function])]
