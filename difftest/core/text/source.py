"""A case as Python source. Compilers are given the same text that a reproducer shows."""

import ast
import inspect
import keyword
import math
import re
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch

from difftest.core.case import Call, Case, Formula, Function, InputRef, ResultRef, ScalarRef, SizeRef
from difftest.core.runtime import forms
from difftest.core.text import literals
from difftest.core.transform import MODES, Transform
from difftest.core.user_code.loading import NotImportable

_HOPS = 4
# Says how a call is written, given its arguments as text.
Speller = Callable[[Call, list[str]], str]
# Names that a reproducer uses for itself, or that would hide a builtin.
_TAKEN = {"fn", "tested", "inputs", "expected", "actual", "torch", "inf", "nan", "kernel", "min", "max", "F"}
_TAKEN |= {"call", "directions", *MODES}


def parameter_names(case: Case) -> list[str]:
    """The names of a case's parameters: its inputs, and then its scalars."""
    names: list[str] = []
    for item in case.inputs:
        name = {"self": "x", "input": "x"}.get(item.name, item.name)
        if item.state:  # such as `0.weight`
            name = re.sub(r"\W|^(?=\d)", "_", name)
        name = name if name.isidentifier() and not keyword.iskeyword(name) else "x"
        while name in names or name in _TAKEN:
            name += "_"
        names.append(name)
    return names + [f"n{index}" for index in range(len(case.steps[0].scalars))]


def spell(call: Call, arguments: list[str]) -> str:
    name = str(call.target)
    if isinstance(call.target, str):
        name = name.split(".")[1] if name.startswith("difftest.") else f"torch.ops.{name}"
    return f"{name}({', '.join(arguments)})"


def body(
    case: Case, device: str, prefix: str = "", speller: Speller = spell, opaque: Callable[[Any], str] = repr
) -> tuple[list[str], str]:
    """The statements of a case, and the expression that it returns. `opaque` names a user's own objects."""
    names = [prefix + name for name in parameter_names(case)]

    def reference(value: Any) -> str:
        if isinstance(value, InputRef):
            return names[value.index]
        if isinstance(value, ScalarRef):
            return names[len(case.inputs) + value.index]
        if isinstance(value, SizeRef):
            return f"{names[value.index]}.shape[{value.dim}]"
        if isinstance(value, Formula):
            return _formula(value, reference)
        if isinstance(value, ResultRef):
            return f"{prefix}t{value.call % len(case.calls)}" + ("" if value.item is None else f"[{value.item}]")
        return repr(device) if value is literals.DEVICE else opaque(value)

    def expression(call: Call) -> str:
        tuples = isinstance(call.target, Function)
        arguments = [literals.to_python(value, reference, tuples) for value in call.args]
        arguments += [f"{name}={literals.to_python(value, reference, tuples)}" for name, value in call.kwargs]
        return speller(call, arguments)

    if case.transform:
        variables = [names[index] for index in case.transform.inputs]
        return _transformed(case.transform, expression(case.calls[0]), variables, prefix)
    lines = [f"{prefix}t{index} = {expression(call)}" for index, call in enumerate(case.calls)]
    outputs = [reference(output) for output in case.outputs]
    return lines, outputs[0] if len(outputs) == 1 else f"({', '.join(outputs)})"


def _transformed(transform: Transform, call: str, variables: list[str], prefix: str) -> tuple[list[str], str]:
    name, given = f"{prefix}call", ", ".join(variables)
    output = f"lambda *xs: {name}(*xs){forms.subscripts(transform.output)}" if transform.output else name
    derivative = f"{transform.name}({output}, {literals.as_tuple(variables)}, {transform.directions.__name__})"
    lines = [f"{name} = lambda {given}: {call}", f"{prefix}t0 = {name}({given})", f"{prefix}t1 = {derivative}"]
    return lines, f"({prefix}t0, {prefix}t1)"


def _formula(formula: Formula, reference: Callable[[Any], str]) -> str:
    sides = [(literals.to_python(side, reference), side) for side in (formula.left, formula.right) if side is not None]
    if formula.sign.isidentifier():
        return f"{formula.sign}({', '.join(text for text, _ in sides)})"

    def operand(text: str, side: Any) -> str:
        compound = isinstance(side, Formula) and not side.sign.isidentifier()
        return f"({text})" if compound or (formula.sign == "**" and text.startswith("-")) else text

    return f" {formula.sign} ".join(operand(*side) for side in sides)


def _unwritable(value: object) -> str:
    raise NotImportable(f"one of the arguments is a {type(value).__name__}")


def definition(case: Case, name: str, device: str, speller: Speller = spell) -> list[str]:
    """The lines of `def name(...)`."""
    # A parameter must not hide the user's module or function, as `src` would `src.kernels.scatter`.
    marked, _ = body(case, device, "arg_", speller, _unwritable)
    used = {node.id for node in ast.walk(ast.parse("\n".join(marked))) if isinstance(node, ast.Name)}
    prefix = "arg_" if used.intersection(parameter_names(case)) else ""
    lines, result = body(case, device, prefix, speller, _unwritable)
    if lines[-1].startswith(f"{result} = "):
        result = lines.pop().removeprefix(f"{result} = ")
    header = f"def {name}({', '.join(prefix + parameter for parameter in parameter_names(case))}):"
    return [header, *(f"    {line}" for line in lines), f"    return {result}"]


def function(
    cases: Sequence[Case], device: str, find: Callable[[str | Function], Callable[..., Any]], last: str = "None"
) -> Callable[..., Any]:
    """One function of all the cases' parameters, returning each one's result and then the expression `last`.

    The code object is new, so that Dynamo holds no earlier compilations against it.
    """
    scope: dict[str, Any] = {"torch": torch, "inf": math.inf, "nan": math.nan}

    def named(thing: object) -> str:
        scope[name := f"given{len(scope)}"] = thing
        return name

    def speller(call: Call, arguments: list[str]) -> str:
        return f"{named(find(call.target))}({', '.join(arguments)})"

    names, lines, results = [], [], []
    for index, case in enumerate(cases):
        statements, result = body(case, device, f"c{index}_", speller, named)
        scope.update({helper.__name__: helper for helper in case.transform.functions} if case.transform else {})
        names += [f"c{index}_{name}" for name in parameter_names(case)]
        lines.append("; ".join(statements))
        results.append(result)
    lines.append(f"return {', '.join(results)}, {last}")
    text = f"def cases({', '.join(names)}):\n" + "".join(f"    {line}\n" for line in lines)
    exec(compile(text, "<cases>", "exec"), scope)
    made: Callable[..., Any] = scope["cases"]
    return made


def suspect(error: BaseException) -> int | None:
    """The index of the case, in a `function` of several, that an error points at. It is only a hint."""
    stacks = ["".join(traceback.format_exception(error))]
    # A pass that raises is far from the user's code, but the node that it was working on remembers that.
    frames = traceback.walk_tb(getattr(error, "inner_exception", error).__traceback__)
    for frame in (frame for frame, _ in frames if frame.f_code.co_name in ("apply", "run_node")):
        nodes = [node for node in frame.f_locals.values() if isinstance(node, torch.fx.Node)]
        for _ in range(_HOPS):  # a node that a pass has made has no stack, but its neighbours do
            stacks += [node.stack_trace or "" for node in nodes]
            nodes = list({near: None for node in nodes for near in (*node.all_input_nodes, *node.users)})
    return next((found for found in map(case_in, stacks) if found is not None), None)


def case_in(stack: str) -> int | None:
    """The index of the case, in a `function` of several, that a formatted stack passes through."""
    lines = re.findall(r'<cases>", line (\d+)', stack)
    return next((int(line) - 2 for line in reversed(lines) if int(line) > 1), None)


def copy_of(function: Callable[..., Any]) -> list[str]:
    """The lines that define one of our own functions, without the annotations that would need imports."""
    tree = ast.parse(inspect.getsource(function))
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return ast.unparse(tree).splitlines()
