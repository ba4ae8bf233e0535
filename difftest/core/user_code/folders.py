"""Imports a user's files as Python would, while each folder keeps its own modules and hides none from torch.

A file's `import helper` is answered by the `Folder` that the file came from, through an `__import__` in the file's own
builtins. A module keeps its plain name where that is free. Where an installed module or another folder's has it, the
module lives in a private package instead, which only that folder's files are led to.
"""

import builtins
import hashlib
import importlib
import importlib.util
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_log = logging.getLogger(__name__)
_PRIVATE = "_difftest_folder_"
# A second copy of any of these could not work beside the first.
NEVER_HIDDEN = {"torch", "difftest", "__main__", "__future__", *sys.builtin_module_names}
FOLDERS: dict[str, "Folder"] = {}  # by root
_OWNERS: dict[str, "Folder"] = {}  # by top-level name in `sys.modules`
# Modules that the user imported, and whose files have been rewritten since.
_OUTDATED: list[ModuleType] = []


class Folder:
    """The modules under one root. `at` makes it, and replaces it once a file that it read has changed."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.package = _PRIVATE + hashlib.sha256(os.fsencode(root)).hexdigest()[:8]
        # Searched after the installed modules: the working folder, for example.
        self.fallbacks: list[str] = []
        self.sources: dict[str, bytes] = {}
        self._added: list[str] = []  # what its files put on `sys.path`
        self._path_before: list[str] | None = None
        self.names: dict[str, str] = {}  # from a top-level name as it is written to the one in `sys.modules`
        self.homes: dict[str, str] = {}  # for each top-level name, the folder that holds the module
        self._borrowed: list[dict[str, bytes]] = []  # the sources of folders whose modules it shares
        self._adopted: list[ModuleType] = []  # modules of this folder that the user had already imported
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(import_module=self._import_module, __getattr__=partial(getattr, importlib))
        self.builtins = vars(builtins) | {"__import__": self._import}
        sys.modules[self.package] = importlib.util.module_from_spec(ModuleSpec(self.package, None, is_package=True))
        _OWNERS[self.package] = self

    @classmethod
    def at(cls, root: str | Path, fallbacks: Sequence[str | Path] = ()) -> "Folder":
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        importlib.invalidate_caches()
        root = str(root)
        if root in FOLDERS and FOLDERS[root].changed():
            FOLDERS[root].forget()
        if root not in FOLDERS:
            FOLDERS[root] = cls(root)
        folder = FOLDERS[root]
        folder.fallbacks = list(dict.fromkeys([*folder.fallbacks, *map(str, fallbacks)]))
        if root not in sys.path:  # last, where it hides nothing; for child processes, and for unpickling
            sys.path.append(root)
        return folder

    def changed(self) -> bool:
        return any(map(changed, (self.sources, *self._borrowed)))

    def forget(self) -> None:
        _OUTDATED.extend(m for m in self._adopted if read(str(m.__file__)) != self.sources[str(m.__file__)])
        owned = {name for name, owner in _OWNERS.items() if owner is self}
        for name in [name for name in sys.modules if name.partition(".")[0] in owned]:
            del sys.modules[name]
        for name in owned:
            del _OWNERS[name]
        del FOLDERS[self.root]

    def load(self, name: str) -> ModuleType:
        """Imports a module by its dotted name, as one of this folder's files would."""
        outermost = self._path_before is None
        self._path_before = self._path_before or list(sys.path)
        try:
            module = self._import_module(name)
        finally:
            self._note_added()
            if outermost:
                self._path_before = None
        file = getattr(module, "__file__", None)
        if file and owner_of(module) is None and file not in self.sources:
            self._adopted.append(module)
            self.sources[file] = read(file)
        return module

    def load_file(self, path: Path) -> ModuleType:
        """Imports a file that no name leads to, such as `my.kernels.py` or `torch.py`."""
        name = f"{self.package}.{path.stem.replace('.', '_')}"
        if name not in sys.modules:
            module = sys.modules[name] = self.empty_module(name, path)
            try:
                _Loader(name, str(path), self).exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

    def empty_module(self, name: str, path: Path) -> ModuleType:
        """A new module whose imports this folder answers."""
        module = ModuleType(name)
        vars(module).update(__file__=str(path), __package__="", __builtins__=self.builtins)
        return module

    def real_name(self, name: str) -> str:
        """What `sys.modules` calls the module that this folder's files import as `name`."""
        first, dot, rest = name.partition(".")
        if first and first not in self.names and first not in NEVER_HIDDEN:
            self._settle(first)
        return self.names.get(first, first) + dot + rest

    def _settle(self, name: str) -> None:
        """Decides whether a top-level name means a module of this folder, and if so what `sys.modules` calls it."""
        self._note_added()
        standard = os.path.dirname(os.__file__)
        ahead = sys.path[: sys.path.index(standard)] if standard in sys.path else sys.path
        spec = PathFinder.find_spec(name, [*(path for path in ahead if path in self._added), self.root])
        usual = _usual_place(name)
        if spec is None or spec.origin is None:  # a folder with no `__init__.py` comes after installed modules
            others = {path for folder in FOLDERS.values() for path in (folder.root, *folder._added, *folder.fallbacks)}
            if usual is not None and home_of(usual) not in others:
                return
            spec = spec or PathFinder.find_spec(name, [*self._added, *self.fallbacks])
        if spec is None:
            return
        place = spec.origin or next(iter(spec.submodule_search_locations or ()))
        is_usual = usual is not None and os.path.realpath(usual) == os.path.realpath(place)
        if is_usual and is_installed(place):
            return
        if is_usual and name in _OWNERS and _OWNERS[name] is not self and _OWNERS[name].changed():
            _OWNERS[name].forget()
        self.homes[name] = home_of(place)
        imported = (module for module in _OUTDATED if sys.modules.get(module.__name__) is module)
        outdated = any(module.__name__.partition(".")[0] == name for module in imported)
        if outdated or not (usual is None or is_usual):
            self.names[name] = f"{self.package}.{name}"
            return
        self.names[name] = name
        if name in _OWNERS:
            self._borrowed.append(_OWNERS[name].sources)
        elif name not in sys.modules:
            _OWNERS[name] = self

    def _note_added(self) -> None:
        if (before := self._path_before) is not None:
            added = [path for path in sys.path if sys.path.count(path) > before.count(path)]
            self._added = list(dict.fromkeys([*self._added, *(p for p in added if not is_installed(str(p)))]))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        # C code that one of the folder's functions calls imports through here too, and passes an empty list.
        if level or fromlist == []:
            return builtins.__import__(name, globals, locals, fromlist, level)
        first = name.partition(".")[0]
        own = self.real_name(first)
        importer = globals or {}
        # `triton.py` means the installed one when it says `import triton`.
        if own == first or (importer.get("__name__") == own and "__path__" not in importer):
            module = builtins.__import__(name, globals, locals, fromlist)
            return self._importlib if module is importlib else module
        module = builtins.__import__(self.real_name(name), globals, locals, fromlist)
        return module if fromlist else sys.modules[own]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        return importlib.import_module(self.real_name(name), package)

    def find(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        home = self.homes.get(name.removeprefix(f"{self.package}."))
        spec = PathFinder.find_spec(name, [home] if home else path)
        if spec is not None and spec.origin is None:  # a namespace package must not follow `sys.path` elsewhere
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        elif spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec


class _Finder:
    """The entry in `sys.meta_path` that finds the modules which folders own."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        owner = _OWNERS.get(name.partition(".")[0])
        return owner.find(name, path) if owner else None


class _Loader(SourceFileLoader):
    """Gives a module its folder's builtins."""

    def __init__(self, name: str, path: str, folder: Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def get_code(self, fullname: str) -> CodeType:
        # Never from a .pyc file, which is taken for current if its source was rewritten within the second.
        text = self._folder.sources[self.path] = self.get_data(self.path)
        return compile(text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._folder.builtins
        super().exec_module(module)


def owner_of(module: ModuleType) -> Folder | None:
    return _OWNERS.get(module.__name__.partition(".")[0])


def plain_name(module: ModuleType) -> str:
    """A module's name without its folder's private package."""
    name = module.__name__
    return name.partition(".")[2] if name.startswith(_PRIVATE) else name


def sources() -> dict[str, bytes]:
    """Every file of the user's that has been loaded, as it is now. One that nothing uses may have changed since."""
    return {file: read(file) for folder in FOLDERS.values() for file in folder.sources}


def changed(texts: Mapping[str, bytes]) -> bool:
    return any(read(file) != text for file, text in texts.items())


def read(file: str) -> bytes:
    """A file's content, or no bytes if the file has gone."""
    try:
        return Path(file).read_bytes()
    except OSError:
        _log.debug("%s cannot be read", file, exc_info=True)
        return b""


def is_installed(path: str) -> bool:
    parts = Path(path).parts
    return "site-packages" in parts or "dist-packages" in parts or Path(path).is_relative_to(Path(os.__file__).parent)


def _usual_place(name: str) -> str | None:
    """The file or folder that a plain `import name` gives; "" for a module that has neither."""
    if name in sys.modules:
        found = getattr(sys.modules[name], "__dict__", {})
        return str(found.get("__file__") or next(iter(found.get("__path__", ())), ""))
    if (spec := importlib.util.find_spec(name)) is None:
        return None
    return spec.origin or next(iter(spec.submodule_search_locations or ()), "")


def home_of(place: str) -> str:
    """The folder from which a module's file, or a package, is imported."""
    return os.path.dirname(place.removesuffix("/__init__.py"))
