"""difftest's own file format, in which recordings and the shipped corpus are kept.

JSON Lines: a header, then for each operator a heading and its distinct calls, then a heading and the subgraphs.
docs/corpus.md has an example. Version 2 added the subgraphs, and a file without any is still written as version 1.
Keys that a reader does not know are ignored, so that adding one needs no new version.
"""

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from difftest.core.record import Record, Subgraph
from difftest.core.text import literals
from difftest.corpus import stored_subgraphs
from difftest.corpus.readers import fields, json_text
from difftest.corpus.readers.fields import Unreadable, excerpt

FORMAT = "difftest-corpus"
VERSION = 2
_EXAMPLE = '{"args": [{"f32": [8]}], "counts": {"0": 1}}'
_SUBGRAPHS = re.compile(r'\s*\{\s*"subgraphs"\s*:')


@dataclass(slots=True)
class Entry:
    """A distinct call and how often each model made it. The recorder makes entries, and each is stored as one line."""

    op: str
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]
    counts: dict[str, int] = field(default_factory=dict)
    positions: list[int] = field(default_factory=list)  # among all the calls of one recording

    def key(self) -> str:
        """Identifies the call. Comparing the tuples would take 1, 1.0 and True for the same."""
        return repr((self.op, self.args, self.kwargs))


class _Line(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An entry as it is stored, with literals and tensors as JSON and models by their numbers."""

    args: list[Any]
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)
    counts: Annotated[dict[str, Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(min_length=1)]
    at: list[fields.Natural] = msgspec.field(default_factory=list)


@dataclass(frozen=True, slots=True)
class StoredSection:
    """One operator's lines, parsed only when they are asked for."""

    op: str
    models: frozenset[str]
    path: Path
    names: dict[str, str]  # from a model's number in this file to its name
    first_line: int
    lines: list[str]

    def entries(self) -> Iterator[Entry]:
        for number, line in enumerate(self.lines, self.first_line):
            if line.strip():
                with fields.at(self.path, number, f"expected a call such as {_EXAMPLE}"):
                    yield self._entry(msgspec.convert(json_text.line(line), _Line))

    def records(self) -> Sequence[Record]:
        return [
            Record(self.op, entry.args, entry.kwargs, model, count)
            for entry in self.entries()
            for model, count in entry.counts.items()
        ]

    def _entry(self, line: _Line) -> Entry:
        kwargs = tuple((name, literals.from_json(value, fields.json_tensor)) for name, value in line.kwargs.items())
        counts = {self.names[model]: count for model, count in line.counts.items()}
        return Entry(self.op, literals.from_json(line.args, fields.json_tensor), kwargs, counts, line.at)


@dataclass(frozen=True, slots=True)
class Contents:
    """What `read` finds in one file."""

    sections: list[StoredSection]
    subgraphs: list[Subgraph]

    def entries(self) -> list[Entry]:
        return [entry for section in self.sections for entry in section.entries()]


def recognises(head: str) -> bool:
    return head.lstrip().startswith("{") and f'"{FORMAT}"' in head


def read(path: Path, text: str) -> Contents:
    lines = text.split("\n")
    start = next((index for index, line in enumerate(lines) if line.strip()), 0)
    with fields.at(path, start + 1):
        names = _header(json_text.line(lines[start]))
    sections: list[StoredSection] = []
    for number, line in enumerate(lines[start + 1 :], start + 2):
        if '"subgraphs"' in line and _SUBGRAPHS.match(line):
            return Contents(sections, _subgraphs(path, names, number, lines[number - 1 :]))
        if '"op"' in line and '"counts"' not in line:
            with fields.at(path, number):
                op, models = _heading(json_text.line(line), names)
            sections.append(StoredSection(op, models, path, names, number + 1, []))
        elif sections:
            sections[-1].lines.append(line)
        elif line.strip():
            raise fields.located(path, number, 'a call comes before any {"op": ...} line')
    return Contents(sections, [])


def _subgraphs(path: Path, names: dict[str, str], first_line: int, lines: Sequence[str]) -> list[Subgraph]:
    with fields.at(path, first_line):
        expected = json_text.line(lines[0])["subgraphs"]
    found = []
    for number, line in enumerate(lines[1:], first_line + 1):
        if line.strip():
            with fields.at(path, number, f"expected a subgraph such as {stored_subgraphs.EXAMPLE}"):
                found.append(stored_subgraphs.from_json(json_text.line(line), names))
    if len(found) != expected:
        raise fields.located(path, first_line, f"{excerpt(expected)} subgraphs should follow, and {len(found)} do")
    return found


def write(path: Path, entries: Iterable[Entry], subgraphs: Sequence[Subgraph] = (), **about: object) -> None:
    """Replaces the file in one step, so that no reader and no crash can meet half of it."""
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.op, []).append(entry)
    called = {model for group in groups.values() for entry in group for model in entry.counts}
    models = sorted(called | {subgraph.model for subgraph in subgraphs})
    numbers = {model: number for number, model in enumerate(models)}
    lines: list[object] = [{"format": FORMAT, "version": VERSION if subgraphs else 1, **about, "models": models}]
    for op, group in sorted(groups.items()):
        lines.append({"op": op, "models": sorted({numbers[m] for entry in group for m in entry.counts})})
        lines += [msgspec.to_builtins(_line(entry, numbers)) for entry in group]
    if subgraphs:
        lines.append({"subgraphs": len(subgraphs)})
        lines += [stored_subgraphs.to_json(subgraph, numbers[subgraph.model]) for subgraph in subgraphs]
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _header(data: Any) -> dict[str, str]:
    match data:
        case {"version": int(version)} if version > VERSION:
            raise Unreadable(
                f"this corpus has format version {version}, and this difftest reads up to {VERSION}. "
                "Upgrade it: pip install --upgrade torch-difftest"
            )
        case {"version": 1 | 2, "models": list(models)} if all(isinstance(model, str) for model in models):
            return {str(number): model for number, model in enumerate(models)}
    raise Unreadable("the first line needs the format's version and a list of model names")


def _heading(data: Any, names: dict[str, str]) -> tuple[str, frozenset[str]]:
    match data:
        case {"op": str(op), "models": list(numbers)} if all(str(number) in names for number in numbers):
            return fields.operator(op), frozenset(names[str(number)] for number in numbers)
    raise Unreadable("an operator's heading needs its name, and models that the first line lists")


def _line(entry: Entry, numbers: dict[str, int]) -> _Line:
    return _Line(
        args=literals.to_json(entry.args, fields.tensor_json),
        kwargs={name: literals.to_json(value, fields.tensor_json) for name, value in entry.kwargs},
        counts={str(numbers[model]): count for model, count in entry.counts.items()},
        at=entry.positions,
    )
