"""Finds a campaign's files again when it resumes from another working folder, or after its project has moved."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.summary import BackendInfo, Summary
from difftest.core.text import spellings
from difftest.engine.storage.report_file import Folders
from difftest.engine.storage.settings import Settings


def relocated(settings: Settings, before: Folders | None, folder: Path) -> Settings:
    """A campaign's settings, with paths that lead from here to its files. The campaign is now in `folder`."""
    folder = folder.resolve()

    def find(text: str) -> str:
        found = next((path for path in _candidates(Path(text), before, folder) if path.exists()), None)
        if found is None or os.path.abspath(os.path.expanduser(text)) == os.path.abspath(found):
            return text
        return str(found) if os.path.isabs(text) else os.path.relpath(found)

    return _with_paths(settings, find)


def respelt(settings: Settings) -> Settings:
    """The settings with one spelling for each operator and dtype. The first release stored them as typed."""
    return dataclasses.replace(
        settings,
        ops=tuple(map(spellings.operator, settings.ops)),
        excluded_ops=tuple(map(spellings.operator, settings.excluded_ops)),
        dtypes=tuple(dict.fromkeys(map(spellings.dtype, settings.dtypes))),
    )


def with_field(old: Settings, name: str, value: Any) -> Settings:
    """Take a setting that the user gave again. It must mean the same, though it may say where lost files are now."""
    new = dataclasses.replace(old, **{name: value})

    def meaning(settings: Settings, spell: Callable[[str], str]) -> Any:
        return getattr(_with_paths(respelt(settings), spell), name)

    if meaning(old, os.path.realpath) == meaning(new, os.path.realpath):
        return old
    is_lost = meaning(old, lambda path: path if os.path.exists(path) else "") != meaning(old, str)
    if is_lost and meaning(old, os.path.basename) == meaning(new, os.path.basename):
        return new
    raise UsageError(f"that campaign ran with {name} {getattr(old, name)!r}, so it cannot resume with {value!r}")


def rename_backends(summary: Summary, now: list[BackendInfo]) -> list[Finding]:
    """Follow backends whose names hold a path that has changed. Gives the findings that must be stored again."""
    if len(now) != len(summary.backends):  # the first release took two backends of one name for one
        raise UsageError("that campaign tested only some of its backends, so it cannot resume. Start a new one.")
    names = {old.name: new.name for old, new in zip(summary.backends, now, strict=True)}
    summary.backends = [dataclasses.replace(backend, name=names[backend.name]) for backend in summary.backends]
    summary.tallies = {(op, names[backend]): tally for (op, backend), tally in summary.tallies.items()}
    summary.cursors = {names[backend]: cursor for backend, cursor in summary.cursors.items()}
    summary.program_cursors = {names[backend]: cursor for backend, cursor in summary.program_cursors.items()}
    summary.rewrites = {names[backend]: counts for backend, counts in summary.rewrites.items()}
    summary.validation = {names[backend]: counts for backend, counts in summary.validation.items()}
    summary.validation_cursors = {names[backend]: cursor for backend, cursor in summary.validation_cursors.items()}
    summary.ahead = {names[backend]: positions for backend, positions in summary.ahead.items()}
    summary.unfinished = [(names[row[0]], *row[1:]) for row in summary.unfinished]
    renamed = [f for f in summary.findings.values() if names.get(f.backend, f.backend) != f.backend]
    for finding in renamed:
        finding.backend = names[finding.backend]
    return renamed


def _candidates(path: Path, before: Folders | None, folder: Path) -> list[Path]:
    """Where a file may be now, the likeliest first."""
    if not before:
        # The project is one of the folders above the campaign's, and the path ends with the file's place in it.
        tails = [Path(*path.parts[start:]) for start in range(1, len(path.parts))] if path.is_absolute() else [path]
        return [path, *(above / tail for tail in tails for above in (folder, *folder.parents))]
    working, campaign = Path(before.working), Path(before.campaign)
    unmoved = Path(os.path.normpath(working / path))
    beside_campaign = Path(os.path.normpath(folder / os.path.relpath(unmoved, campaign)))
    from_here = Path(os.path.relpath(unmoved, working)).absolute()
    # A campaign that lay in its project has moved with it, so a copy of the project tests the copy's own files.
    if path.is_absolute():
        return [beside_campaign, unmoved, from_here]
    if campaign.is_relative_to(working):
        return [beside_campaign, from_here, unmoved]
    return [from_here, beside_campaign, unmoved]


def _with_paths(settings: Settings, change: Callable[[str], str]) -> Settings:
    def spec(text: str) -> str:
        """Change the path in a backend, an import or an oracle, if it names a file."""
        if text.startswith("python:"):
            path, colon, rest = text.removeprefix("python:").partition(":")
            if os.sep in path or os.path.isdir(path):  # anything else is a program on PATH
                path = change(path)
            return f"python:{path}{colon}{rest}"
        if text.endswith((".py", ".onnx")):
            return change(text)
        path, colon, name = text.rpartition(":")
        return f"{change(path)}{colon}{name}" if path.endswith(".py") else text

    tolerances: dict[str, Any] = dict(settings.tolerances)
    if "oracle" in tolerances:
        tolerances["oracle"] = spec(tolerances["oracle"])
    return dataclasses.replace(
        settings,
        backends=tuple(map(spec, settings.backends)),
        imports=tuple(map(spec, settings.imports)),
        corpus=tuple(map(change, settings.corpus)),
        known=settings.known and tuple(map(change, settings.known)),
        baseline=settings.baseline and change(settings.baseline),
        tolerances=tolerances,
    )
