"""The folder that a campaign writes as it runs."""

import contextlib
import errno
import json
import logging
import math
import os
import re
import shutil
import time
from pathlib import Path
from typing import Any

import msgspec

from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.summary import Event, Finished, Found, Merged, Progress, Summary
from difftest.core.text.printable import printable
from difftest.engine.storage import finding_files, finding_format, ownership, report_file
from difftest.engine.storage.files import write_files, writing_to
from difftest.engine.storage.report_file import FirstPaths, Folders
from difftest.report import data, gaps, junit, markdown, page

_log = logging.getLogger(__name__)
ROOT = Path("difftest-out")
DUPLICATES = "duplicates"
_RENDERED = ("report.html", "junit.xml", "summary.md")
_RENDERED_BY_US = re.compile(rb'<title>difftest: |<testsuites name="difftest"|^## difftest: ', re.MULTILINE)
# A file of this size is deleted at the end, so that the last report can be written even on a full disk.
_RESERVE_BYTES = 4 << 20
# With less than this a compiler may fail for want of space, and would be blamed for it.
_LEAST_FREE_BYTES = 16 << 20
_SAVE_EVERY = 5.0  # seconds; a `kill -9` loses at most this much of the counts, and no finding


def write_finding(root: Path, finding: Finding) -> Path:
    """Write a finding into `root/ID`, and give that folder."""
    finding_files.write(finding, root / finding.id)
    return root / finding.id


class Store:
    """A campaign's listener, made by `run` and `merge`. It locks a folder and writes findings and reports there."""

    def __init__(self, folder: Path | None, resume: bool = False) -> None:
        if resume and (folder is None or not (folder / report_file.FILE).exists()):
            raise UsageError("--resume needs --out with the folder of an earlier campaign, which holds its report.json")
        self.folder = folder or _new_folder()
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"{self.folder} is a file; --out takes a folder")
        self.findings = self.folder / "findings"
        self.began_with: FirstPaths | None = None  # `run` sets it for a resumed campaign
        self._folders = Folders(os.getcwd(), str(self.folder.resolve()))
        self._saved = -math.inf
        self._unstored: set[str] = set()  # ids of findings that have never been stored, for want of space
        with writing_to(self.folder), contextlib.ExitStack() as stack:
            self.folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(ownership.locked(self.folder))
            self._refuse_to_overwrite(resume)
            _need_space(self.folder)
            self.scratch = ownership.new_scratch(self.folder)
            stack.callback(ownership.remove_scratch, self.scratch)
            (self.scratch / "reserve").write_bytes(bytes(_RESERVE_BYTES))
            self._held = stack.pop_all()

    def close(self) -> None:
        self._held.close()

    def _refuse_to_overwrite(self, resume: bool) -> None:
        taken = [name for name in (report_file.FILE, "findings", *_RENDERED) if os.path.lexists(self.folder / name)]
        if taken and not resume:
            if report_file.FILE not in taken:
                raise UsageError(f"{self.folder} already has {taken[0]}. Choose another --out.")
            raise UsageError(f"{self.folder} holds another run. Add --resume to carry it on, or choose another --out.")
        for name in set(taken) & set(_RENDERED):
            # A campaign that was killed has written none of these, and each of ours says whose it is at its top.
            if not _RENDERED_BY_US.search((self.folder / name).read_bytes()[:2000]):
                raise UsageError(f"{self.folder / name} is not difftest's, and would be overwritten. Move it away.")

    def __call__(self, event: Event) -> None:
        if isinstance(event, Found):
            if event.first:
                self._unstored.add(event.finding.id)
            _need_space(self.folder)
            write_finding(self.findings, event.finding)
            self._unstored.discard(event.finding.id)
        elif isinstance(event, Merged):
            kept = write_finding(self.findings, event.into) / DUPLICATES
            if (self.findings / event.duplicate.id).is_dir():
                kept = kept if kept.is_dir() else ownership.unused(kept)
                kept.mkdir(exist_ok=True)
                (self.findings / event.duplicate.id).rename(ownership.unused(kept / event.duplicate.id))
        elif isinstance(event, Finished):
            ownership.remove_scratch(self.scratch)
            try:
                self._write_reports(event.summary)
            except OSError as error:  # the last report that was saved still stands, and can be resumed
                event.summary.stopped = f"could not write: {error.strerror or error}"
        elif isinstance(event, Progress) and time.monotonic() - self._saved > _SAVE_EVERY:
            self._save_report(event.summary, "it was killed, or is still running")
            self._saved = time.monotonic()
            _need_space(self.folder)

    def _write_reports(self, summary: Summary) -> None:
        for name, finding in list(summary.findings.items()):
            if name in self._unstored:  # it was never announced, and resuming finds it again
                del summary.findings[name]
            elif not (self.findings / name / finding_format.FILE).exists():
                _log.info("%s was deleted while the campaign ran, and is stored again", name)
                write_finding(self.findings, finding)
        summary.stopped = summary.stopped or gaps.failures_without_findings(summary)
        shown = _printable(self._save_report(summary, summary.stopped))
        texts = page.render(shown, self.folder), junit.render(shown), markdown.render(shown)
        for name, text in zip(_RENDERED, texts, strict=True):
            write_files(self.folder, {name: printable(text).encode()})

    def _save_report(self, summary: Summary, stopped: str) -> dict[str, Any]:
        began_with = self.began_with or FirstPaths(summary.settings["backends"], summary.settings["corpus"])
        report = data.of_summary(summary) | {
            "stopped": stopped,
            "left_out": [*gaps.never_judged(summary), *summary.left_out],
            "folders": msgspec.to_builtins(self._folders),
            "began_with": msgspec.to_builtins(began_with),
        }
        write_files(self.folder, {report_file.FILE: f"{json.dumps(report, indent=1, allow_nan=False)}\n".encode()})
        return report


def _new_folder() -> Path:
    if ROOT.exists() and not ROOT.is_dir():
        raise UsageError(f"{ROOT} is a file, so no folder can be made in it")
    with writing_to(ROOT):
        ROOT.mkdir(exist_ok=True)
        while True:
            try:
                (folder := ownership.unused(ROOT / time.strftime("%Y%m%d-%H%M%S"))).mkdir()
                return folder
            except FileExistsError:
                _log.debug("another run has just taken %s", folder)


def _need_space(folder: Path) -> None:
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < _LEAST_FREE_BYTES:  # some mounted file systems report no size
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _printable(value: Any) -> Any:
    """A report's data, with every text in it made harmless."""
    if isinstance(value, dict):
        return {_printable(key): _printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(item) for item in value]
    return printable(value) if isinstance(value, str) else value
