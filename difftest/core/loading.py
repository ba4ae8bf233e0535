"""Loading a user's code, and the lines with which a reproducer loads it again."""

import functools
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from difftest.core.errors import UsageError, first_line, unknown
from difftest.core.internals import OpOverload, OpOverloadPacket, defining_function


class NotImportable(Exception):
    """No script could get at this object. The message says why."""


class Built:
    """A callable that no Python file defines, such as a function of an extension. It speaks for itself."""

    def prepare(self, device: Any) -> None:
        """Build it now, so that a compiler's error is not taken for a failing call."""
        raise NotImplementedError

    def notes(self) -> Sequence[str]:
        raise NotImplementedError

    def script(self) -> tuple[list[str], str]:
        """Like `Location.script`."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        raise NotImplementedError


def import_modules(names: Sequence[str]) -> None:
    """What `--import` asks for: modules by name, or files."""
    for name in names:
        if name.endswith(".py"):
            load_file(Path(name).resolve())
            continue
        try:
            importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"--import {name} failed: {first_line(error)}") from error


@functools.cache
def load_file(path: Path) -> ModuleType:
    """Import a file as `python FILE` would see it, but once, and not as `__main__`."""
    if not path.is_file():
        near = [str(other) for other in path.parent.glob("*.py")]
        raise unknown("file", str(path), near, "It does not exist.")
    loaded = sys.modules.get(path.stem)
    if loaded is not None and getattr(loaded, "__file__", None) == str(path):
        return loaded
    name = path.stem if loaded is None else f"{path.stem}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise UsageError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
    except UsageError:
        del sys.modules[name]
        raise
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        raise UsageError(f"{path}:{line}: importing it raised {first_line(error)}") from error
    return module


@dataclass(frozen=True, slots=True)
class Location:
    """Where an object of the user's lives: a name in a file, or in a module under a folder."""

    path: str
    name: str
    module: str = ""

    @classmethod
    def parse(cls, text: str) -> "Location":
        path, colon, name = text.rpartition(":")
        if not colon or not name:
            raise UsageError(f"say which object of {text.rstrip(':')} to use, as FILE.py:NAME")
        return cls(str(Path(path).resolve()), name)

    @classmethod
    def of(cls, target: Any) -> "Location":
        """Raises `NotImportable` for a closure, a lambda or an object made at run time."""
        owner = getattr(target, "__self__", None)
        if inspect.isclass(owner):  # `MyFunction.apply`
            found = cls.of(owner)
            return cls(found.path, f"{found.name}.{target.__name__}", found.module)
        defined = defining_function(target)
        name = getattr(defined, "__qualname__", type(target).__name__)
        module = sys.modules.get(getattr(defined, "__module__", None) or "")
        path = getattr(module, "__file__", None)
        if module is None or path is None:
            raise NotImportable(f"{name} is not defined in a file")
        if _attribute(module, name, None) is not target:
            bound = [key for key, value in vars(module).items() if value is target]
            if not bound:
                raise NotImportable(f"{name} is a closure, a lambda or an object that no file names")
            name = bound[0]
        parts, file = module.__name__.split("."), Path(path).resolve()
        home = file.parent if file.name == "__init__.py" else file.with_suffix("")
        if module.__name__ != "__main__" and list(home.parts[-len(parts) :]) == parts:
            return cls(str(home.parents[len(parts) - 1]), name, module.__name__)
        return cls(str(file), name)

    def __str__(self) -> str:
        return f"{self.module or self.path}:{self.name}"

    def load(self) -> Any:
        if self.module:
            sys.path.append(self.path)
            import_modules([self.module])
        module = sys.modules[self.module] if self.module else load_file(Path(self.path))
        found = _attribute(module, self.name, _attribute)
        if found is _attribute:
            names = [name for name in vars(module) if not name.startswith("_")]
            raise unknown(f"name in {self.module or self.path}:", self.name, names, f"It has {', '.join(names)}.")
        return found

    def script(self) -> tuple[list[str], str]:
        """The statements that make the object reachable, and the expression for it."""
        path = Path(self.path)
        folder, module = (self.path, self.module) if self.module else (str(path.parent), path.stem)
        lines = [] if "site-packages" in folder else ["import sys", f"sys.path.insert(0, {folder!r})"]
        if all(part.isidentifier() for part in module.split(".")):
            return [*lines, f"import {module}"], f"{module}.{self.name}"
        first, dot, rest = self.name.partition(".")
        return [*lines, "import runpy"], f"runpy.run_path({self.path!r})[{first!r}]{dot}{rest}"


def script_for(target: Any) -> tuple[list[str], str]:
    """Like `Location.script`, for any callable: torch's own have public names."""
    if isinstance(target, Built):
        return target.script()
    if isinstance(target, OpOverload | OpOverloadPacket):
        return [], f"torch.ops.{target}"
    name = getattr(target, "__name__", "")
    for home in ("torch", "torch.nn.functional", "torch.special", "torch.linalg", "torch.Tensor"):
        if _attribute(sys.modules["torch"], f"{home}.{name}".removeprefix("torch."), None) is target:
            return [], f"{home}.{name}"
    return Location.of(target).script()


def _attribute(module: Any, dotted: str, default: Any) -> Any:
    try:
        return functools.reduce(getattr, dotted.split("."), module)
    except AttributeError:
        return default
