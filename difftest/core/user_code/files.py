"""A user's Python file: parsing it, finding the package that it belongs to, and importing it."""

import ast
import contextlib
import functools
import traceback
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import cast

from difftest.core.errors import UsageError, first_line, unknown
from difftest.core.user_code.folders import NEVER_HIDDEN, Folder

_parse_once = functools.lru_cache(maxsize=32)(ast.parse)


def load_file(path: Path) -> ModuleType:
    """Imports a file as `python FILE` or `python -m` would, but not as `__main__`. An unchanged file runs once."""
    root, name = place_of(path)
    folder = folder_of(root, path)
    with as_usage_error(path):
        return folder.load(name) if has_a_name(path, name) else folder.load_file(path)


def has_a_name(path: Path, name: str) -> bool:
    """Whether importing `name` from the file's root would give this file."""
    hidden = name.partition(".")[0] in NEVER_HIDDEN or (path.with_suffix("") / "__init__.py").exists()
    return path.suffix == ".py" and "." not in path.stem and not hidden


def folder_of(root: Path, path: Path) -> Folder:
    package = [folder for folder in path.parents if (folder / "__init__.py").exists()]
    return Folder.at(root, [path.parent, *(folder.parent for folder in package[-1:]), Path.cwd()])


def parse(path: Path) -> ast.Module:
    if not path.is_file():
        raise unknown("file", str(path), map(str, path.parent.glob("*.py")), "It does not exist.")
    with as_usage_error(path):
        return cast(ast.Module, _parse_once(path.read_bytes(), str(path)))


@contextlib.contextmanager
def as_usage_error(path: Path) -> Iterator[None]:
    """Reports an error in the user's file as wrong input, with the line that raised it."""
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        raise UsageError(f"{path}{f':{line}' if line else ''}: importing it raised {first_line(error)}") from error


def imports_in(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The number of leading dots and the name of each import. `from a import b` gives `a.b`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)


def place_of(path: Path) -> tuple[Path, str]:
    """The folder that a file is imported from, and its dotted name there.

    A file that imports from its own package is run as by `python -m`, and any other as by `python FILE`.
    """
    imports = list(imports_in(parse(path)))
    depth = max([int(path.name == "__init__.py"), *(level for level, _ in imports)])
    top = None
    if depth:
        top = path.parents[min(depth, len(path.parents)) - 1]
        while top != top.parent and (top.parent / "__init__.py").exists():
            top = top.parent
    for folder in path.parents[:-1]:
        inside = top is not None and folder != top and folder.is_relative_to(top)
        if not inside and any(_names_package(name, folder, path) for level, name in imports if not level):
            top = folder
    if top is None:
        return path.parent, path.stem
    parts = path.with_suffix("").relative_to(top.parent).parts
    return top.parent, ".".join(parts).removesuffix(".__init__")


def _names_package(name: str, folder: Path, importer: Path) -> bool:
    """Whether an absolute import of `name` in the file `importer` means `folder`, which contains that file."""
    first, _, rest = name.partition(".")
    if first != folder.name or first in NEVER_HIDDEN or (folder.parent / "__init__.py").exists():
        return False
    if (importer.parent / first).is_dir() or (importer.parent / f"{first}.py").exists():
        return False
    second = rest.partition(".")[0]
    return (folder / "__init__.py").exists() or bool(second and PathFinder.find_spec(second, [str(folder)]))
