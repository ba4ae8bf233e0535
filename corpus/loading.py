"""From the paths that a user names to a corpus."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from difftest.core.errors import UsageError, unknown
from difftest.core.record import Record, Subgraph
from difftest.corpus import stored
from difftest.corpus.collection import Corpus, Section, sections_of
from difftest.corpus.readers import execution_trace, table, text, trace

SHIPPED = Path(__file__).parent / "shipped" / "models.jsonl"
SHIPPED_SUBGRAPHS = SHIPPED.with_name("subgraphs.jsonl")
_HEAD = 2**16  # characters from which the format is told
_JSON = re.compile(r"\s*(\{|\[\s*[\[\]{])")
_NOT_RECORDS = re.compile(
    r"(?i:(licen[cs]e|readme|notice|copying)([-.].*)?|.*\.(md|rst|py|pyc|sh)|thumbs\.db|desktop\.ini)"
    r"|\..*|~\$.*|.*~|__MACOSX|__pycache__"
)


def load(paths: Sequence[str | Path] = ()) -> Corpus:
    """The records in these files and folders, or the shipped ones if there are none."""
    if isinstance(paths, str | Path):
        paths = [paths]
    if not paths:  # the only file trusted enough to be parsed an operator at a time, after loading
        sections = stored.read(SHIPPED, SHIPPED.read_text(encoding="utf-8")).sections
        return Corpus((Section(part.op, part.models, part.records) for part in sections), None, _shipped_subgraphs)
    files: dict[Path, Path] = {}
    for path in paths:
        for file in _files(Path(path)):
            files.setdefault(file.resolve(), file)  # a file named twice counts once
    records: list[Record] = []
    subgraphs: list[Subgraph] = []
    for file in files.values():
        found = list(_read(file))
        if not found:
            raise UsageError(f"{file}: holds no calls")
        records += (item for item in found if isinstance(item, Record))
        subgraphs += (item for item in found if isinstance(item, Subgraph))
    if not records:
        raise UsageError(f"{paths[0]}: holds subgraphs but no records. Name the folder that has both.")
    return Corpus(sections_of(records), None, functools.partial(tuple, subgraphs))


@functools.cache
def _shipped_subgraphs() -> Sequence[Subgraph]:
    return stored.read(SHIPPED_SUBGRAPHS, SHIPPED_SUBGRAPHS.read_text(encoding="utf-8")).subgraphs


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


def _read(path: Path) -> Iterable[Record | Subgraph]:
    """Tells the format from the content, because names and suffixes are too often wrong."""
    data = text.contents(path)
    if data.startswith(b"PAR1"):
        return table.read_parquet(path, data)
    content = text.decode(path, data)
    head = content[:_HEAD]
    if not content.strip():
        return ()
    if stored.recognises(head):
        contents = stored.read(path, content)
        return [*(record for section in contents.sections for record in section.records()), *contents.subgraphs]
    if execution_trace.recognises(head):
        return execution_trace.read(path, content)
    if _JSON.match(head):
        if '"traceEvents"' in head:
            raise UsageError(
                f"{path}: is a profiler's timeline. Record an execution trace with "
                "torch.profiler.ExecutionTraceObserver, or use difftest.record."
            )
        return table.read_json(path, content)
    return trace.read(path, content) if trace.recognises(head) else table.read_delimited(path, content)
