"""Reads `report.json`, which `report.data` writes. The Structs hold the fields that are read again."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from difftest.core.errors import UsageError
from difftest.core.summary import BackendInfo, Exposed, Summary
from difftest.engine.storage import finding_files
from difftest.engine.storage.files import read_json
from difftest.engine.storage.settings import Settings
from difftest.report import data, gaps

FILE = "report.json"


class TallyRow(Struct):
    """The `Tally` of one operator, or of the programs, on one backend."""

    op: str
    backend: str
    signatures: int
    judged_signatures: int
    passed: int
    failed: int
    unsupported: int
    invalid: int
    undecided: int
    dtypes: list[str]
    layouts: list[str]
    values: list[str]
    notes: dict[str, int]
    unjudged_dtypes: list[str] = []
    dynamic_builds: int = 0
    excused: float = 0.0
    stages: dict[str, int] = {}


class RewritesRow(Struct):
    """One kind of a backend's rewrites, with how many judged cases reached each."""

    backend: str
    kind: str
    reached: dict[str, int]
    never: list[str]


class FindingRow(Struct):
    """What the report knows of a finding better than its `finding.json` does."""

    id: str
    known: bool
    hits: int


class DtypeRow(Struct):
    """A dtype of an operator that the baseline judged, and this campaign did not."""

    op: str
    backend: str
    dtype: str
    why: str


class Folders(Struct):
    """Where a campaign's relative paths start, and where its own folder was."""

    working: str
    campaign: str


class FirstPaths(Struct):
    """The paths by which shards are matched, as they were first spelt. Resuming elsewhere spells them anew."""

    backends: tuple[str, ...]
    corpus: tuple[str, ...]


class Report(Struct):
    """A stored `Summary`, without the findings. `--resume`, `merge` and `--baseline` read it."""

    format_version: int
    environment: dict[str, Any]
    settings: dict[str, Any]  # as `Settings.to_json` gives them
    seconds: float
    stopped: str
    backends: list[BackendInfo]
    operators: list[TallyRow]
    findings: list[FindingRow]
    fixed: list[str]
    left_out: list[str]
    problems: list[str]
    budget_used: list[int]
    cursors: dict[str, int]
    programs: list[TallyRow] = []
    no_longer_judged: list[DtypeRow] = []
    merged: list[str] = []
    ahead: dict[str, list[int]] = {}
    unfinished: list[tuple[str, str, int, str]] = []
    program_cursors: dict[str, int] = {}
    rewrites: list[RewritesRow] = []
    validation: dict[str, dict[str, int]] = {}
    validation_cursors: dict[str, int] = {}
    exposed: list[Exposed] | None = None
    folders: Folders | None = None  # the first release wrote neither of these two
    began_with: FirstPaths | None = None

    def __post_init__(self) -> None:
        settings = Settings.from_json(self.settings)
        self.began_with = self.began_with or FirstPaths(settings.backends, settings.corpus)

    def summary(self) -> Summary:
        return data.to_summary(msgspec.to_builtins(self))


def read(path: Path) -> Report:
    """Read a report from a campaign's folder or its `report.json`."""
    return read_json(path / FILE if path.is_dir() else path, Report, data.FORMAT_VERSION, "a campaign's report")


def with_findings(report: Report, folder: Path) -> Summary:
    """The whole campaign. Raises `UsageError` if a finding is gone, since it would then seem cleaner than it was."""
    summary = report.summary()
    derived = gaps.never_judged(summary)  # these are worked out anew for each report
    summary.left_out = [what for what in summary.left_out if what not in derived]
    rows = {row.id: row for row in report.findings}
    for finding in finding_files.load_all(folder) if (folder / "findings").is_dir() else ():
        if row := rows.get(finding.id):
            finding.standing.known, finding.standing.hits = row.known, row.hits
        summary.findings[finding.id] = finding
    # A campaign that was killed may have merged one finding into another since its last report.
    merged = {name for finding in summary.findings.values() for name in finding.standing.duplicates}
    if lost := sorted(rows.keys() - summary.findings.keys() - merged):
        raise UsageError(
            f"{folder} has lost {len(lost)} of the findings that its {FILE} lists, such as findings/{lost[0]}. "
            "Restore its findings folder whole, or run it again with another --out."
        )
    return summary
