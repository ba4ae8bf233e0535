"""Loads a built extension into this process, and finds its functions and operators."""

import ctypes
import importlib.util
import re
import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

import torch

from difftest.backends.extension import building
from difftest.core.errors import UsageError, first_line, unknown
from difftest.core.runtime import internals

_NAMESPACE = re.compile(rb"\bTORCH_LIBRARY\s*\(\s*(\w+)")
# A library stays loaded for the life of the process, whichever `Extension` asked for it.
_LOADED: dict[str, tuple[ModuleType | None, list[str]]] = {}


class Library:
    """A build that is loaded into this process. An `Extension` has one for each type of device."""

    def __init__(self, recipe: building.Recipe) -> None:
        self._recipe, self.name = recipe, recipe.name
        self._found: dict[str, Callable[..., Any]] = {}
        if recipe.name not in _LOADED:
            _LOADED[recipe.name] = _load(recipe)
        self._module, self._operators = _LOADED[recipe.name]

    def find(self, symbol: str) -> Callable[..., Any]:
        if symbol not in self._found:
            operator = self._operator(symbol)
            found: Any = torch.ops if operator else self._module
            for part in (operator or symbol).split("."):
                found = getattr(found, part, None)
            if not callable(found):
                names = [name for name in dir(self._module) if not name.startswith("_")]
                names += dict.fromkeys(name.split(".")[1] for name in self._operators)
                has = f"It has {', '.join(names) or 'no pybind function and no registered operator'}."
                raise unknown(f"kernel in {self._recipe.label}:", symbol, names, has)
            self._found[symbol] = found
        return self._found[symbol]

    def script(self, symbol: str) -> tuple[list[str], str]:
        """A reproducer's lines and expression for a kernel. They skip a loaded library: a second copy would abort."""
        recipe, operator = self._recipe, self._operator(symbol)
        if operator is None:
            load = f"extension = sys.modules.get({recipe.name!r}) or {recipe.call()}"
            return [*recipe.preamble(), load], f"extension.{symbol}"
        namespace, name, *_ = operator.split(".")
        call = recipe.call(is_python_module=False).replace("\n", "\n    ")
        load = f"if not hasattr(torch.ops.{namespace}, {name!r}):\n    {call}"
        return [*recipe.preamble(), load], f"torch.ops.{operator}"

    def _operator(self, symbol: str) -> str | None:
        """The name under `torch.ops`, unless it is a pybind function. A bare name may be an operator's too."""
        if "::" in symbol:
            return symbol.replace("::", ".")
        if self._module is not None and hasattr(self._module, symbol):
            return None
        homes = (name.split(".")[0] for name in self._operators if name.split(".")[1] == symbol.split(".")[0])
        return next((f"{home}.{symbol}" for home in homes), None)


def _load(recipe: building.Recipe) -> tuple[ModuleType | None, list[str]]:
    """Builds and loads a library. Returns its pybind module, and the operators that it registered."""
    before = set(internals.operator_names())
    _refuse_second_registration(recipe, before)
    path = str(building.build(recipe))
    try:
        torch.ops.load_library(path)
        module = _import(recipe.name, path)
    except (OSError, ImportError) as error:
        why = first_line(error.__cause__ or error)
        raise UsageError(f"{recipe.label} did not load: {why}. Delete {path} to rebuild it.") from error
    return module, sorted(set(internals.operator_names()) - before)


def _import(name: str, path: str) -> ModuleType | None:
    """The library's pybind module, or None if it only registers operators."""
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not hasattr(ctypes.CDLL(path), f"PyInit_{name}"):
        return None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _refuse_second_registration(recipe: building.Recipe, existing: Collection[str]) -> None:
    """torch aborts the process when two libraries define one operator."""
    text = b"\n".join(recipe.files.values())
    namespaces = {found.decode() for found in _NAMESPACE.findall(text)}
    for namespace, name, *_ in (operator.split(".") for operator in existing):
        if namespace in namespaces and re.search(rb'"%b\b' % name.encode(), text):
            raise UsageError(
                f"{recipe.label} registers {namespace}::{name}, which this process already has from another "
                "build. Use a new process, or register under TORCH_EXTENSION_NAME."
            )
