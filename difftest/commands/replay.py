"""`difftest replay`: runs a stored finding's case again."""

import contextlib
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from difftest.core.errors import UsageError, unknown
from difftest.core.finding import Finding
from difftest.core.tolerances import Tolerances
from difftest.core.user_code import loading
from difftest.core.verdict import VALIDATION, Verdict
from difftest.engine.execution.trials import Trial
from difftest.engine.storage import finding_files, setups, store
from difftest.engine.workers import devices
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Limits, Sandbox
from difftest.report import terminal
from difftest.strategies.generators import Drawn

_WORDS = {"fail": ("still fails", "bold red"), "pass": ("passes", "bold green")}


def replay(path: Path, backends: Sequence[str], device: str | None, timeout: float, console: Console) -> int:
    path = find(path)
    loading.import_modules(setups.read(finding_files.load(path).observed.setup).imports)
    finding = finding_files.load(path, with_code=True)
    if finding.observed.case is None:
        why = finding.analysis.caveat or "its function is not in a file"
        raise UsageError(f"{finding.id} cannot be replayed: {why}")
    terminal.show_finding(finding, console, path if path.is_dir() else path.parent)
    # Whatever is wrong with the last backend is said before time is spent on the first.
    executors = {spec: _executors(finding, spec, device)["replay"] for spec in [*backends] or [""]}
    statuses, table = set(), Table("backend", "versions", "the finding", box=None, pad_edge=False)
    for spec, executor in executors.items():
        verdict, name = judge(finding, spec, device, timeout), spec or finding.backend
        status = "pass" if verdict.refused_too and finding.kind == VALIDATION else verdict.status
        word = _WORDS.get(status, ("was not judged", "bold yellow"))
        versions = devices.versions(executor.device, executor.backend.packages)
        console.print(Text.assemble(f"On {name} it ", word, f", with {versions}.\n{verdict}"), soft_wrap=True)
        table.add_row(Text(name, overflow="fold"), Text(versions), Text(*word))
        statuses.add(status)
    if len(executors) > 1:
        console.print()
        console.print(table)
    if "fail" in statuses:
        return 1
    return 0 if statuses == {"pass"} else 3


def find(path: Path) -> Path:
    """A finding may be named by its id alone; the newest campaign that has it is meant."""
    if path.exists():
        return path
    every = sorted(store.ROOT.glob("*/findings/*"))
    if named := [folder for folder in every if folder.name == str(path)]:
        return named[-1]
    raise unknown("finding", str(path), [folder.name for folder in every], "Give a folder such as DIR/findings/ID.")


def judge(finding: Finding, spec: str | None, device: str | None, timeout: float) -> Verdict:
    """Run the case in a new process, on the backend `spec` or else on the finding's own."""
    observed = finding.observed
    assert observed.case is not None
    executor = functools.partial(_executors, finding, spec, device)
    where = executor()["replay"].device  # wrong usage is raised here, before any process starts
    trial = Trial.of(Drawn(observed.ops[0], observed.case), [observed.sample], True, setups.read(observed.setup).warmed)
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Sandbox(executor, where, Path(scratch), Limits(timeout))) as host,
    ):
        return ExecutorClient(host, "replay").run(trial).last


def _executors(finding: Finding, spec: str | None, device: str | None) -> dict[str, Executor]:
    assert finding.observed.case is not None
    setup = setups.read(finding.observed.setup)
    loading.import_modules(setup.imports)
    backend = setups.backend({"spec": spec} if spec else finding.observed.setup, finding.observed.case)
    where = devices.parse(device or setup.device)
    backend.prepare(where)
    return {"replay": Executor(backend, where, Tolerances.of(**setup.tolerances))}
