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
from typing import Any

from difftest.core import literals, strides
from difftest.core.record import Record, Subgraph, TensorSpec
from difftest.corpus import stored_subgraphs
from difftest.corpus.readers import fields, json_text
from difftest.corpus.readers.fields import Unreadable, excerpt

FORMAT = "difftest-corpus"
VERSION = 2
_SUBGRAPHS = re.compile(r'\s*\{\s*"subgraphs"\s*:')


@dataclass(slots=True)
class Entry:
    """One line: a distinct call, and how often each model made it."""

    op: str
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]
    counts: dict[str, int] = field(default_factory=dict)
    positions: list[int] = field(default_factory=list)  # among all the calls of one recording

    def key(self) -> str:
        """Equal for equal calls. Comparing the tuples would take 1, 1.0 and True for the same."""
        return repr((self.op, self.args, self.kwargs))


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
                with fields.at(self.path, number):
                    entry = self._entry(json_text.call(line))
                yield entry

    def records(self) -> Sequence[Record]:
        return [
            Record(self.op, entry.args, entry.kwargs, model, count)
            for entry in self.entries()
            for model, count in entry.counts.items()
        ]

    def _entry(self, data: Any) -> Entry:
        try:
            args, counts, positions = data["args"], data["counts"], data.get("at", [])
            if not (isinstance(args, list) and counts and _whole([*counts.values()], 1) and _whole(positions)):
                raise TypeError
            return Entry(
                self.op,
                literals.from_json(args, _tensor),
                tuple((name, literals.from_json(v, _tensor)) for name, v in data.get("kwargs", {}).items()),
                {self.names[model]: count for model, count in counts.items()},
                positions,
            )
        except Unreadable:
            raise
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            raise Unreadable('expected a call such as {"args": [{"f32": [8]}], "counts": {"0": 1}}') from None


@dataclass(frozen=True, slots=True)
class Contents:
    sections: list[StoredSection]
    subgraphs: list[Subgraph]


def recognises(head: str) -> bool:
    return head.lstrip().startswith("{") and f'"{FORMAT}"' in head


def read(path: Path, text: str) -> Contents:
    lines = text.split("\n")
    start = next((index for index, line in enumerate(lines) if line.strip()), 0)
    with fields.at(path, start + 1):
        names = _header(json_text.call(lines[start]))
    sections: list[StoredSection] = []
    for number, line in enumerate(lines[start + 1 :], start + 2):
        if '"subgraphs"' in line and _SUBGRAPHS.match(line):
            return Contents(sections, _subgraphs(path, names, number, lines[number - 1 :]))
        if '"op"' in line and '"counts"' not in line:
            with fields.at(path, number):
                op, models = _heading(json_text.call(line), names)
            sections.append(StoredSection(op, models, path, names, number + 1, []))
        elif sections:
            sections[-1].lines.append(line)
        elif line.strip():
            raise fields.located(path, number, 'a call comes before any {"op": ...} line')
    return Contents(sections, [])


def _subgraphs(path: Path, names: dict[str, str], first_line: int, lines: Sequence[str]) -> list[Subgraph]:
    with fields.at(path, first_line):
        expected = json_text.call(lines[0])["subgraphs"]
    found = []
    for number, line in enumerate(lines[1:], first_line + 1):
        if line.strip():
            with fields.at(path, number):
                found.append(stored_subgraphs.parse(json_text.call(line), names, _tensor))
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
        lines += [_line(entry, numbers) for entry in group]
    if subgraphs:
        lines.append({"subgraphs": len(subgraphs)})
        lines += [stored_subgraphs.line(one, numbers[one.model], _tensor_json) for one in subgraphs]
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _whole(values: object, least: int = 0) -> bool:
    return isinstance(values, list) and all(type(value) is int and value >= least for value in values)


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


def _line(entry: Entry, numbers: dict[str, int]) -> dict[str, Any]:
    line = {"args": literals.to_json(entry.args, _tensor_json)}
    if entry.kwargs:
        line["kwargs"] = {name: literals.to_json(value, _tensor_json) for name, value in entry.kwargs}
    line["counts"] = {str(numbers[model]): count for model, count in entry.counts.items()}
    if entry.positions:
        line["at"] = entry.positions
    return line


def _tensor_json(spec: TensorSpec) -> dict[str, Any]:
    data = {fields.abbreviation(spec.dtype): spec.sizes}
    if spec.strides != strides.dense(spec.sizes):
        data["strides"] = spec.strides
    if spec.dynamic:
        data["dynamic"] = spec.dynamic
    return data


def _tensor(data: dict[str, Any]) -> TensorSpec:
    for name, sizes in data.items():
        if fields.is_dtype(name):
            return fields.tensor(fields.dtype(name), sizes, data.get("strides"), data.get("dynamic", ()))
    raise Unreadable(f'{excerpt(data)} is neither a literal nor a tensor such as {{"f32": [8, 4]}}')
