"""A campaign's folder. Every file appears whole or not at all."""

import contextlib
import errno
import fcntl
import itertools
import json
import math
import os
import shutil
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.summary import Event, Finished, Found, Merged, Progress, Summary
from difftest.engine import shapes, stored
from difftest.engine.settings import Settings
from difftest.report import data, issue, junit, markdown, page

ROOT = Path("difftest-out")
REPORT = "report.json"
DUPLICATES = "duplicates"
_RENDERED = ("report.html", "junit.xml", "summary.md")
_LOCK = ".lock"
# Given up when the disk fills, so that the last report can still be written.
_RESERVE = ".reserve"
_RESERVE_BYTES = 4 << 20
# With less than this a compiler may fail for want of space, and would be blamed for it.
_LEAST_FREE_BYTES = 16 << 20
_SAVE_EVERY = 5.0  # seconds; a `kill -9` loses at most this much of the counts, and no finding
_UNFINISHED = "it was killed, or is still running"
_ROW = {
    "op": str,
    "backend": str,
    "notes": {str: int},
    **dict.fromkeys(("signatures", "judged_signatures", "dynamic_builds?", *data.COLUMNS.values()), int),
    **{name: [str] for name in ("dtypes", "layouts", "values", "unjudged_dtypes?")},
}
_LOST = dict.fromkeys(("op", "backend", "dtype", "why"), str)
_SHAPE = {
    "environment": dict,
    "settings": {
        **{name: [str] for name in ("backends", "ops", "excluded_ops", "models", "dtypes", "layouts", "corpus")},
        **dict.fromkeys(("seed", "memory", "jobs"), int),
        "device": str,
        "imports": [str],
        "full_size": bool,
        "shard": [int, int],
        "leeway": dict,
        "time": (None, *shapes.NUMBER),
        "timeout": shapes.NUMBER,
        "cases": (None, int),
        "known": (None, [str]),
    },
    "seconds": shapes.NUMBER,
    "stopped": str,
    "backends": [{"name": str, "ops": [str], "not_tested": [str], "notes": [str]}],
    "operators": [_ROW],
    "programs?": [_ROW],
    "findings": [{"id": str, "known": bool, "hits": int}],
    **{name: [str] for name in ("fixed", "left_out", "problems", "merged?")},
    "budget_used": [int],
    "no_longer_judged?": [_LOST],
    "cursors": {str: int},
    "ahead?": {str: [int]},
    "unfinished?": [[str, str, int, str]],
}


def new_folder(prefix: str = "") -> Path:
    stamp = prefix + time.strftime("%Y%m%d-%H%M%S")
    for count in itertools.count(1):
        folder = ROOT / (stamp if count == 1 else f"{stamp}-{count}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError as error:
            if not ROOT.is_dir():
                raise UsageError(f"{ROOT} is a file, so no folder can be made in it") from error
        except OSError as error:
            raise UsageError(f"cannot make {folder}: {error.strerror}") from error
        else:
            break
    return folder


def write_file(path: Path, content: bytes) -> None:
    write_files(path.parent, {path.name: content})


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """None takes its place until all are on the disk, so that a full disk leaves the old ones as they were."""
    partials = {}
    try:
        for name, content in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            partials[path] = path.with_name(f".{path.name}.{os.getpid()}")
            with partials[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


def write_finding(root: Path, finding: Finding, draft: bool = True) -> Path:
    """Into `root/ID`. Its `finding.json` goes last, so that a folder that has one is whole."""
    folder = root / finding.id
    files = (
        finding.files
        | ({"issue.md": issue.draft(finding).encode(errors="backslashreplace")} if draft else {})
        | stored.encode(finding)
    )
    write_files(folder, files)
    for old in folder.iterdir():
        if old.suffix in (".pt", ".npy") and old.name not in files:
            old.unlink()
    return folder


def copy_finding(file: Path, folder: Path, **changes: Any) -> None:
    """From a `finding.json` as it is written, so that a case that calls a user's function needs no import."""
    record = json.loads(file.read_bytes()) | changes
    names = [*record["files"], *(values["file"] for values in record["values"] if "file" in values)]
    files = {name: (file.parent / name).read_bytes() for name in names if (file.parent / name).exists()}
    write_files(folder, files | {stored.FILE: stored.dump(record)})


def read_report(path: Path) -> dict[str, Any]:
    """From a campaign's folder or its `report.json`."""
    path = path / REPORT if path.is_dir() else path
    report = shapes.read(path, data.FORMAT_VERSION, "a campaign's report", _SHAPE)
    try:
        data.to_summary(report)
        Settings.from_json(report["settings"])
    except TypeError as error:
        raise UsageError(f"{path} is not a campaign's report: {error}") from None
    return report


def read_campaign(folder: Path) -> Summary:
    report = read_report(folder)
    summary = data.to_summary(report)
    rows = {row["id"]: row for row in report["findings"]}
    for finding in stored.load_all(folder):
        row = rows.get(finding.id, {})
        finding.known, finding.hits = row.get("known", False), row.get("hits", finding.hits)
        summary.findings[finding.id] = finding
    return summary


class Store:
    """Holds a folder against other runs, and writes what it hears."""

    def __init__(self, folder: Path | None, resume: bool = False) -> None:
        if resume and (folder is None or not (folder / REPORT).exists()):
            raise UsageError("--resume needs --out with the folder of an earlier campaign, which holds its report.json")
        self.folder = folder or new_folder()
        self.scratch = self.folder / ".scratch"
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"{self.folder} is a file; --out takes a folder")
        self._saved = -math.inf
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = _lock(self.folder)
        except OSError as error:
            raise UsageError(f"cannot write to {self.folder}: {error.strerror}") from error
        try:
            self._claim(resume)
        except UsageError:
            self._unlock()
            raise

    def _claim(self, resume: bool) -> None:
        taken = [name for name in (REPORT, "findings", *_RENDERED) if (self.folder / name).exists()]
        if taken and not resume:
            if REPORT not in taken:
                raise UsageError(f"{self.folder} already has {taken[0]}. Choose another --out.")
            raise UsageError(f"{self.folder} holds another run. Add --resume to carry it on, or choose another --out.")
        try:
            _need_space(self.folder)
            (self.folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
        except OSError as error:
            self.release_space()
            raise UsageError(f"cannot write to {self.folder}: {error.strerror}") from error

    def __call__(self, event: Event) -> None:
        findings = self.folder / "findings"
        if isinstance(event, Found):
            _need_space(self.folder)
            write_finding(findings, event.finding)
        elif isinstance(event, Merged):
            write_finding(findings, event.into)
            if (findings / event.duplicate.id).is_dir():
                kept = findings / event.into.id / DUPLICATES / event.duplicate.id
                shutil.rmtree(kept, ignore_errors=True)
                kept.parent.mkdir(exist_ok=True)
                (findings / event.duplicate.id).rename(kept)
        elif isinstance(event, Finished):
            self.release_space()
            try:
                self.write_reports(event.summary)
            except OSError as error:  # the last report that was saved still stands, and can be resumed
                event.summary.stopped = f"could not write: {error.strerror or error}"
        elif isinstance(event, Progress) and time.monotonic() - self._saved > _SAVE_EVERY:
            self._write(REPORT, _json(data.of_summary(event.summary) | {"stopped": _UNFINISHED}))
            self._saved = time.monotonic()
            _need_space(self.folder)

    def write_reports(self, summary: Summary) -> None:
        # One that could not be stored was never announced, and resuming finds it again.
        for name in list(summary.findings):
            if not (self.folder / "findings" / name / stored.FILE).exists():
                del summary.findings[name]
        report = data.of_summary(summary)
        self._write(REPORT, _json(report))
        texts = page.render(report, self.folder), junit.render(report), markdown.render(report)
        for name, text in zip(_RENDERED, texts, strict=True):
            self._write(name, text)

    def _write(self, name: str, text: str) -> None:
        write_file(self.folder / name, text.encode(errors="backslashreplace"))

    def release_space(self) -> None:
        (self.folder / _RESERVE).unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def close(self) -> None:
        self.release_space()
        self._unlock()

    def _unlock(self) -> None:
        with contextlib.suppress(OSError):
            (self.folder / _LOCK).unlink()
        self._lock.close()


def _lock(folder: Path) -> IO[str]:
    """A POSIX lock, which forked workers do not inherit and which dies with its process."""
    while True:
        file = (folder / _LOCK).open("w")
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):  # as on some clusters
                warnings.warn(f"{folder} cannot be locked, so keep other runs out of it", stacklevel=1)
                return file
            file.close()
            raise UsageError(f"another run is writing to {folder}. Choose another --out.") from None
        with contextlib.suppress(FileNotFoundError):  # its last holder removed it meanwhile
            if os.path.samestat(os.fstat(file.fileno()), (folder / _LOCK).stat()):
                return file
        file.close()


def _need_space(folder: Path) -> None:
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < _LEAST_FREE_BYTES:  # some mounted file systems report no size
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _json(report: dict[str, Any]) -> str:
    return json.dumps(report, indent=1, allow_nan=False) + "\n"
