"""Naming a user's object, loading it by that name, and writing the lines with which a reproducer loads it."""

import ast
import functools
import importlib
import inspect
import sys
import traceback
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from difftest.core.errors import UsageError, first_line, unknown
from difftest.core.runtime.internals import OpOverload, OpOverloadPacket, defining_function
from difftest.core.user_code import excerpts, files, folders, scripts
from difftest.core.user_code.files import load_file
from difftest.core.user_code.folders import Folder

_MISSING = object()
_source = functools.lru_cache(maxsize=32)(excerpts.Source)


class NotImportable(Exception):
    """No script could get at this object. The message says why."""


class Built:
    """A callable that no Python file defines, such as an extension's function. It writes its own script and JSON."""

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


def import_modules(names: Sequence[str]) -> list[str]:
    """Imports the modules and files that `--import` names. Returns names that work from any working folder."""
    found = []
    for name in names:
        if name.endswith(".py"):
            found.append(str(path := Path(name).expanduser().resolve()))
            load_file(path)
            continue
        try:
            module = _import_by_name(name)
        except (Exception, SystemExit) as error:
            raise UsageError(f"--import {name} failed: {first_line(error)}") from error
        file = getattr(module, "__file__", None)
        found.append(file if file and folders.owner_of(module) else name)
    return found


def _import_by_name(name: str) -> ModuleType:
    """Imports a module, which may be in the working folder, as under `python -m`."""
    first = Path(name.partition(".")[0])
    if first.name and (Path(f"{first}.py").is_file() or first.is_dir()):
        return Folder.at(Path.cwd()).load(name)
    return importlib.import_module(name)


def import_lines(name: str) -> list[str]:
    """The statements with which a script does what `import_modules` does."""
    return scripts.importing(*files.place_of(Path(name)), Path(name))[0] if name.endswith(".py") else [f"import {name}"]


@dataclass(frozen=True, slots=True)
class Location:
    """Where an object of the user's lives: a name in a file, or in a module under a folder.

    Of a script or a test file, only the excerpt that defines the name is ever run.
    """

    path: str
    name: str
    module: str = ""
    excerpt: bool = False
    main: bool = False  # the file ran as `__main__`
    checks_before: int | None = None  # how many of its top-level checks were over, if the file was still running

    @classmethod
    def parse(cls, text: str) -> "Location":
        path, colon, name = text.strip().rpartition(":")
        if not colon or not name:
            raise UsageError(f"say which object of {text.rstrip(':')} to use, as FILE.py:NAME")
        return cls(str(Path(path).expanduser().resolve()), name.strip())

    @classmethod
    def of(cls, target: Any) -> "Location":
        """Raises `NotImportable` for a closure, a lambda or an object made at run time."""
        owner = getattr(target, "__self__", None)
        if inspect.isclass(owner):  # `MyFunction.apply`
            found = cls.of(owner)
            return replace(found, name=f"{found.name}.{target.__name__}")
        defined = defining_function(target)
        name = getattr(defined, "__qualname__", type(target).__name__)
        module = sys.modules.get(getattr(defined, "__module__", None) or "")
        path = getattr(module, "__file__", None)
        if module is None or path is None or not Path(path).is_file():
            raise NotImportable(
                f"{name} is not defined in a file, but in a notebook, on standard input, with `python -c` or the like"
            )
        if _attribute(module, name) is not target:
            bound = [key for key, value in vars(module).items() if value is target]
            if not bound:
                raise NotImportable(f"{name} is a closure, a lambda or an object that no file names")
            name = bound[0]
        file, main = Path(path).resolve(), module.__name__ in ("__main__", "__mp_main__")
        if main or (file.suffix == ".py" and not folders.is_installed(path) and not _is_ours(module)):
            source = _readable(file, main)
            if main or source.is_a_test():
                line = _running_line(module)
                before = None if line is None else sum(last < line for last in source.check_lines())
                return cls(str(file), name, excerpt=True, main=main, checks_before=before)
        parts = folders.plain_name(module).split(".")
        home = file.parent if file.name == "__init__.py" else file.with_suffix("")
        if list(home.parts[-len(parts) :]) == parts and (files.has_a_name(file, parts[0]) or _is_ours(module)):
            return cls(str(home.parents[len(parts) - 1]), name, ".".join(parts))
        return cls(str(file), name)

    def __str__(self) -> str:
        return f"{self.module or self.path}:{self.name}"

    def to_json(self) -> dict[str, Any]:
        """`Location(**data)` reads it back."""
        return {key: value for key, value in asdict(self).items() if value is not None and value is not False}

    @property
    def file(self) -> Path:
        if not self.module:
            return Path(self.path)
        home = Path(self.path, *self.module.split("."))
        return home / "__init__.py" if home.is_dir() else home.with_name(f"{home.name}.py")

    def load(self) -> Any:
        module = self._load_module()
        found = _attribute(module, self.name)
        if found is _MISSING:
            names = [name for name in vars(module) if not name.startswith("_")]
            raise unknown(f"name in {self.module or self.path}:", self.name, names, f"It has {', '.join(names)}.")
        return found

    def _load_module(self) -> ModuleType:
        if self.module and (not self.path or folders.is_installed(self.path) or not self.file.is_file()):
            if self.path and self.path not in sys.path:
                sys.path.append(self.path)
            try:
                return importlib.import_module(self.module)
            except Exception as error:
                raise UsageError(f"importing {self.module} raised {first_line(error)}") from error
        if self.excerpt or _source(files.parse(self.file), False).check_lines():
            return self._run_excerpt()
        if not self.module:
            return load_file(self.file)
        with files.as_usage_error(self.file):
            return files.folder_of(Path(self.path), self.file).load(self.module)

    def _statements(self) -> list[ast.stmt]:
        tree, first = files.parse(self.file), self.name.partition(".")[0]
        source = _source(tree, self.main or not _source(tree, False).binds(first))
        if not source.binds(first):
            raise UsageError(f"unknown name in {self.file}: {first!r}. No statement at its top level defines it.")
        return source.excerpt(first, self.checks_before)

    def _run_excerpt(self) -> ModuleType:
        """Runs the excerpt. All excerpts of a file share one module, so a kernel and its reference share globals."""
        root, dotted = files.place_of(self.file)
        folder = files.folder_of(root, self.file)
        name = f"{folder.package}.{dotted.replace('.', '_')}_excerpt"
        try:
            statements = self._statements()
        except excerpts.Entangled as error:
            raise UsageError(f"{self.file}: {error}") from None
        folder.sources[str(self.file)] = self.file.read_bytes()
        module = sys.modules.setdefault(name, folder.empty_module(name, self.file))
        module.__package__ = folder.real_name(dotted.rpartition(".")[0])
        done = vars(module).setdefault("__statements__", set())
        keyed = {(node.lineno, ast.dump(node)): node for node in statements}
        # A `from __future__` import has to be compiled with the statements that it governs.
        new = [node for key, node in keyed.items() if key not in done or getattr(node, "module", "") == "__future__"]
        with files.as_usage_error(self.file):
            exec(compile(ast.Module(new, []), str(self.file), "exec", dont_inherit=True), vars(module))
        done.update(keyed)
        return module

    def script(self) -> tuple[list[str], str]:
        """The statements that make the object reachable, and the expression for it. Raises `NotImportable`."""
        if self.module:
            lines, module = scripts.importing(Path(self.path), self.module, self.file)
            return lines, f"{module}.{self.name}"
        if not (_readable(self.file, self.main).is_a_test() or self.excerpt):
            lines, module = scripts.importing(*files.place_of(self.file), self.file)
            return lines, f"{module}.{self.name}"
        try:
            statements = self._statements()
        except (excerpts.Entangled, UsageError) as error:
            raise NotImportable(str(error)) from None
        return scripts.copying(statements, self.name, self.file)


def _readable(file: Path, main: bool) -> excerpts.Source:
    try:
        return _source(files.parse(file), main)
    except UsageError as error:
        raise NotImportable(f"{file.name} can no longer be read: {error}") from None


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in ("difftest", "torch")


def _running_line(module: ModuleType) -> int | None:
    """The line of a module's top level that is being run, or None if the module has finished."""
    frames = traceback.walk_stack(inspect.currentframe())
    top = (line for frame, line in frames if frame.f_globals is vars(module) and frame.f_code.co_name == "<module>")
    return next(top, None)


def script_for(target: Any) -> tuple[list[str], str]:
    """Like `Location.script`, for any callable, including torch's own and an extension's."""
    if isinstance(target, Built):
        return target.script()
    name = name_in_torch(target)
    return ([], name) if name else Location.of(target).script()


def name_in_torch(target: Any) -> str | None:
    """The public name of one of torch's own functions or operators."""
    if isinstance(target, OpOverload | OpOverloadPacket):
        return f"torch.ops.{target}"
    name = str(getattr(target, "__name__", ""))
    for home in ("torch", "torch.nn.functional", "torch.special", "torch.linalg", "torch.fft", "torch.Tensor"):
        for short in (name, name.partition("_")[2], name.replace("_", "")):  # `special_erfcx`, `log_sigmoid`
            if _attribute(sys.modules["torch"], f"{home}.{short}".removeprefix("torch.")) is target:
                return f"{home}.{short}"
    return None


def _attribute(module: Any, dotted: str) -> Any:
    return functools.reduce(lambda owner, name: getattr(owner, name, _MISSING), dotted.split("."), module)
