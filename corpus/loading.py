"""From the paths that a user names to a corpus."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from difftest.core.errors import UsageError, unknown
from difftest.corpus import stored
from difftest.corpus.collection import Corpus, Section, sections_of
from difftest.corpus.readers import text, trace

SHIPPED = Path(__file__).parent / "shipped" / "models.jsonl"
_NOT_RECORDS = re.compile(
    r"(?i:(licen[cs]e|readme|notice|copying)([-_.].*)?|.*\.(md|rst|py|pyc|sh)|thumbs\.db|desktop\.ini)"
    r"|\..*|~\$.*|.*~|__MACOSX|__pycache__"
)


def load(paths: Sequence[str | Path] = ()) -> Corpus:
    """The records in these files and folders, or the shipped ones if there are none."""
    if isinstance(paths, str | Path):
        paths = [paths]
    if not paths:  # the only file trusted enough to be parsed an operator at a time, after loading
        return Corpus(stored.read(SHIPPED, SHIPPED.read_text(encoding="utf-8")))
    files: dict[Path, Path] = {}
    for path in paths:
        for file in _files(Path(path)):
            files.setdefault(file.resolve(), file)  # a file named twice counts once
    return Corpus(section for file in files.values() for section in _read(file))


def _files(path: Path) -> list[Path]:
    if not os.path.exists(path):
        beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
        raise unknown("corpus", str(path), (str(path.parent / name) for name in beside), "No such file.")
    files = list(_walk(path, set())) if path.is_dir() else [path]
    if not files:
        raise UsageError(f"{path}: this folder holds no traces, tables or recordings")
    return files


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # links can form a loop
        return
    seen.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise UsageError(f"{folder}: cannot be read: {error.strerror}") from None
    for entry in entries:
        if not _NOT_RECORDS.fullmatch(entry.name):
            yield from _walk(entry, seen) if entry.is_dir() else [entry]


def _read(path: Path) -> Sequence[Section]:
    content = text.decode(path, text.contents(path))
    if stored.recognises(content[:9999]):
        sections = sections_of(r for section in stored.read(path, content) for r in section.records())
    else:
        sections = sections_of(trace.read(path, content))
    if not sections:
        raise UsageError(f"{path}: holds no calls")
    return sections
