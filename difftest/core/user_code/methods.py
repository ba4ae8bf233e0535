"""A static method as a reproducer holds it: a plain function, with what it needs of its file, and without its class."""

import ast
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from difftest.core.user_code import excerpts, scripts
from difftest.core.user_code.loading import NotImportable


def script_for(function: Callable[..., Any]) -> tuple[list[str], str]:
    """The statements that define the function in a script, and its name there. Raises `NotImportable`."""
    name, (tree, found) = function.__name__, _definition(function)
    if free := function.__code__.co_freevars:
        raise NotImportable(f"{name} reads {free[0]}, which belongs to the function around it")
    if found not in tree.body:
        # The method takes the place of any function of its name, since it cannot mean both.
        if name in excerpts.names_in(found).read:
            found.name = name = f"{name}_method"
        found.decorator_list = [item for item in found.decorator_list if ast.unparse(item) != "staticmethod"]
        tree.body = [*(node for node in tree.body if getattr(node, "name", None) != name), _unannotated(found)]
    try:
        statements = excerpts.Source(tree, main=function.__module__ == "__main__").excerpt(name)
    except excerpts.Entangled as error:
        raise NotImportable(str(error)) from None
    return scripts.copying(statements, name, Path(function.__code__.co_filename))


def _definition(function: Callable[..., Any]) -> tuple[ast.Module, ast.FunctionDef]:
    """The function's file, and the statement in it that defines the function."""
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, TypeError, SyntaxError) as error:
        raise NotImportable(f"the source of {function.__name__} cannot be read: {error}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if (node.name, first) == (function.__name__, function.__code__.co_firstlineno):
                return tree, node
    raise NotImportable(f"{function.__name__} is not written with `def`, or its file has changed")


def _unannotated(definition: ast.FunctionDef) -> ast.FunctionDef:
    """A copy without the annotations, which could need difftest's types."""
    (copy,) = ast.parse(ast.unparse(definition)).body
    assert isinstance(copy, ast.FunctionDef)
    for node in ast.walk(copy):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return copy
