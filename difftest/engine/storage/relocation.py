"""Lets a stored finding reach the user's files after the project's folder is renamed, copied or cloned.

In memory, a finding names files by absolute paths. On the disk it also says where it was written, and its scripts look
first at the same place relative to themselves. Reading it gives absolute paths again, for where the files now are.
"""

import ast
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from difftest.core.user_code import folders
from difftest.engine.storage.finding_format import FILE, StoredFinding, WrittenIn

_log = logging.getLogger(__name__)
_PATH = r"""'/(?:[^'\\\n]|\\.)*'|"/(?:[^"\\\n]|\\.)*\""""
_NEAR = rf"os\.path\.abspath\(__file__ \+ (?:{_PATH})\)"
_EITHER = re.compile(rf"max\({_NEAR}, ({_PATH}), key=os\.path\.exists\)|{_NEAR}, ({_PATH})")
# The starts of the lines of a script that take a list of folders to import from.
_SEARCH_PATHS = ("sys.path[:0] = [", "sys.path += [", "own_modules([")
# `FILE`, `FILE.py:NAME` or `python:FILE:BACKEND`.
_SPEC = re.compile(r"(python:)(/[^:]*)(.*)|()(/.*\.py)(:[^/]*)|()(/.*)()")


class Move:
    """Maps the paths in a finding from where it was written to where it is read. `finding_files` makes one for each."""

    def __init__(self, folder: Path, written_in: WrittenIn | None) -> None:
        self._folder, self._written_in = folder.resolve(), written_in

    def script(self, text: bytes) -> bytes:
        """A script without what `anchored` added, and with its paths as they now are."""
        plain = _EITHER.sub(lambda match: match[1] or match[2], _decoded(text))
        plain = plain.replace("import os.path, sys\n", "import sys\n").replace("import os.path\n", "")
        plain = re.sub(rf"(?m)^sys\.path\.insert\(0, ({_PATH})\)$", r"sys.path[:0] = [\1]", plain)
        return _encoded(_with_literals(plain, lambda path, searched: repr(self.path(path, searched))))

    def path(self, path: str, has_modules: bool = False) -> str:
        """Where a file is now, or else where it was. A folder that `has_modules` is known by its Python files."""
        if folders.is_installed(path):
            return path
        for candidate in self._candidates(Path(path), has_modules):
            # A folder above the finding exists wherever the finding is put, which shows nothing.
            if os.path.exists(candidate) and (not has_modules or _could_be(candidate, Path(path))):
                return os.path.normpath(candidate)
        return path

    def _candidates(self, path: Path, has_modules: bool) -> Iterator[Path]:
        if self._written_in:
            yield Path(os.path.normpath(self._folder / os.path.relpath(path, self._written_in.folder)))
        yield path
        # The finding has moved within its project or out of it, or did not say where it was written.
        roots = list(path.parents)[::-1]
        if self._written_in:
            olds = self._written_in.folder, self._written_in.working_folder
            roots = [Path(os.path.commonpath([path, old])) for old in olds]
        elif has_modules:  # it may be the renamed folder itself
            roots.append(path)
        places = [*self._folder.parents, Path.cwd(), *Path.cwd().parents]
        for root in roots:
            # What is still above the old path has not moved, and another file of that name there is not this one.
            yield from (place / path.relative_to(root) for place in places if not path.is_relative_to(place))


def mark(stored: StoredFinding, folder: Path) -> None:
    """Note where a finding is being written, if it names any file of the user's."""
    stored.written_in = None

    def note(path: str) -> str:
        if not folders.is_installed(path):
            stored.written_in = WrittenIn(str(folder.resolve()), str(Path.cwd()))
        return path

    calls = stored.case.calls if stored.case else []
    _with_paths([stored.setup, *(call.target for call in calls)], note)


def change_paths(stored: StoredFinding, change: Callable[[str], str]) -> None:
    stored.setup = _with_paths(stored.setup, change)
    for call in stored.case.calls if stored.case else ():
        call.target = _with_paths(call.target, change)


def anchored(files: Mapping[str, bytes], folder: Path) -> dict[str, bytes]:
    """Files to be written into `folder`, with each script changed to look for files relative to itself first."""
    return {name: _anchored(text, folder / name) if name.endswith(".py") else text for name, text in files.items()}


def _anchored(text: bytes, script: Path) -> bytes:
    script = script.resolve()

    def both(path: str, searched: bool) -> str:
        if folders.is_installed(path) or not os.path.exists(path) or os.path.commonpath([path, script]) == "/":
            return repr(path)
        near = f"os.path.abspath(__file__ + {'/' + os.path.relpath(path, script)!r})"
        return f"{near}, {path!r}" if searched else f"max({near}, {path!r}, key=os.path.exists)"

    plain = _decoded(text)
    if (changed := _with_literals(plain, both)) == plain:
        return text
    lines = changed.split("\n")
    first = next(i for i, line in enumerate(lines) if not line.startswith(("#", "from __future__")))
    before = lines[: next(i for i, line in enumerate(lines) if "__file__ + " in line)]
    if "import sys" in before:
        lines[lines.index("import sys")] = "import os.path, sys"
    else:
        lines.insert(first, "import os.path")
    return _encoded("\n".join(lines))


def _with_paths(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of some JSON, with `change` applied to each absolute path in it."""
    if isinstance(value, str) and (match := _SPEC.fullmatch(value)):
        before, path, after = (group for group in match.groups() if group is not None)
        return before + change(path) + after
    if isinstance(value, list | tuple):
        return [_with_paths(item, change) for item in value]
    if not isinstance(value, Mapping):
        return value
    if value.get("module") and os.path.isabs(str(value.get("path"))):  # a `Location` under a folder
        first, dot, _ = str(value["module"]).partition(".")
        inside = [change(f"{value['path']}/{first}{suffix}") for suffix in (("",) if dot else (".py", ""))]
        return {**value, "path": os.path.dirname(next(filter(os.path.exists, inside), inside[0]))}
    return {key: _with_paths(item, change) for key, item in value.items()}


def _with_literals(text: str, change: Callable[[str, bool], str]) -> str:
    """`change` is given each string in a script that is an absolute path, and whether imports search it."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        _log.debug("a script that does not parse keeps its paths", exc_info=True)
        return text
    formatted = {id(part) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in ast.walk(node)}
    found = [
        (node.lineno - 1, node.col_offset, node.end_col_offset, node.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in formatted
        if node.lineno == node.end_lineno and node.value.startswith("/") and node.value.count("/") > 1
    ]
    lines = text.split("\n")
    for row, start, end, path in sorted(found, reverse=True):
        line = _encoded(lines[row])  # columns count bytes
        if (literal := change(path, lines[row].startswith(_SEARCH_PATHS))) != repr(path):
            lines[row] = _decoded(line[:start]) + literal + _decoded(line[end:])
    return "\n".join(lines)


def _could_be(folder: Path, old: Path) -> bool:
    """Whether `folder` holds modules, and shares one with the `old` folder if that is still there."""

    def modules(place: Path) -> set[Path]:
        files = (file for pattern in ("*.py", "*/*.py") for file in place.glob(pattern))
        return {file.relative_to(place) for file in files if not file.with_name(FILE).exists()}

    return bool(modules(folder) & modules(old) if old.exists() else modules(folder))


def _decoded(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
