"""A campaign's folder. Every file appears whole or not at all."""

import contextlib
import fcntl
import itertools
import json
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from difftest.core.errors import UsageError, first_line
from difftest.core.finding import Finding
from difftest.core.summary import Event, Finished, Found, Merged, Progress, Summary
from difftest.engine import stored
from difftest.report import data, issue

ROOT = Path("difftest-out")
REPORT = "report.json"
_LOCK = ".lock"
# Given up when the disk fills, so that the last report can still be written.
_RESERVE = ".reserve"
_RESERVE_BYTES = 4 << 20
_SAVE_EVERY = 5.0  # seconds; a `kill -9` loses at most this much of the counts, and no finding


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
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_finding(root: Path, finding: Finding, draft: bool = True) -> Path:
    """Into `root/ID`. Its `finding.json` goes last, so that a folder that has one is whole."""
    folder = root / finding.id
    folder.mkdir(parents=True, exist_ok=True)
    files = (
        finding.files
        | ({"issue.md": issue.draft(finding).encode()} if draft else {})
        | stored.encode(finding)
    )
    for name, content in files.items():
        write_file(folder / name, content)
    for old in folder.iterdir():
        if old.suffix in (".pt", ".npy") and old.name not in files:
            old.unlink()
    return folder


def copy_finding(file: Path, folder: Path, **changes: Any) -> None:
    """From a `finding.json` as it is written, so that a case that calls a user's function needs no import."""
    record = json.loads(file.read_bytes()) | changes
    folder.mkdir(parents=True, exist_ok=True)
    names = [*record["files"], *(values["file"] for values in record["values"] if "file" in values)]
    for name in names if folder != file.parent else ():
        if (file.parent / name).exists():
            write_file(folder / name, (file.parent / name).read_bytes())
    write_file(folder / stored.FILE, stored.dump(record))


def read_report(path: Path) -> dict[str, Any]:
    path = path / REPORT if path.is_dir() else path
    try:
        report: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        if report["format_version"] > data.FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {report['format_version']}, from a newer difftest. Upgrade it."
            )
        data.to_summary(report)
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is not a campaign's report: {first_line(error)}") from None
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
            raise UsageError(
                "--resume needs --out with the folder of an earlier campaign, which holds its report.json"
            )
        self.folder = folder or new_folder()
        self.scratch = self.folder / ".scratch"
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"{self.folder} is a file; --out takes a folder")
        if not resume and any((self.folder / name).exists() for name in (REPORT, "findings")):
            raise UsageError(
                f"{self.folder} holds another run. Add --resume to carry it on, or choose another --out."
            )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = (self.folder / _LOCK).open("w")
            # A POSIX lock, which forked workers do not inherit and which dies with its process.
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (self.folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
        except (BlockingIOError, PermissionError) as error:
            busy = hasattr(self, "_lock")
            raise UsageError(
                f"another run is writing to {self.folder}" if busy else f"cannot write to {self.folder}"
            ) from error
        except OSError as error:
            raise UsageError(f"cannot write to {self.folder}: {error.strerror}") from error
        self._saved = -_SAVE_EVERY

    def __call__(self, event: Event) -> None:
        findings = self.folder / "findings"
        if isinstance(event, Found):
            write_finding(findings, event.finding)
        elif isinstance(event, Merged):
            write_finding(findings, event.into)
            if (findings / event.duplicate.id).is_dir():
                kept = findings / event.into.id / "duplicates" / event.duplicate.id
                shutil.rmtree(kept, ignore_errors=True)
                kept.parent.mkdir(exist_ok=True)
                (findings / event.duplicate.id).rename(kept)
        elif isinstance(event, Finished):
            self.release_space()
            self.write_reports(event.summary)
        elif isinstance(event, Progress) and time.monotonic() - self._saved > _SAVE_EVERY:
            self._write({REPORT: _json(data.of_summary(event.summary))})
            self._saved = time.monotonic()

    def write_reports(self, summary: Summary) -> None:
        self._write({REPORT: _json(data.of_summary(summary))})

    def _write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            write_file(self.folder / name, text.encode())

    def release_space(self) -> None:
        (self.folder / _RESERVE).unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def close(self) -> None:
        self.release_space()
        with contextlib.suppress(OSError):
            (self.folder / _LOCK).unlink()
        self._lock.close()


def _json(report: dict[str, Any]) -> str:
    return json.dumps(report, indent=1, allow_nan=False) + "\n"
