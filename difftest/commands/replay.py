"""`difftest replay`."""

import contextlib
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from difftest.core import loading
from difftest.core.errors import UsageError, unknown
from difftest.core.finding import Finding
from difftest.core.leeway import Leeway
from difftest.core.verdict import Verdict
from difftest.engine import devices, setups, store, stored
from difftest.engine.bench import Bench
from difftest.engine.lab import Lab
from difftest.engine.sandbox import Limits, Sandbox
from difftest.engine.trials import Trial
from difftest.report import terminal
from difftest.strategies.generators import Drawn

_WORDS = {"fail": ("still fails", "bold red"), "pass": ("passes", "bold green")}


def replay(path: Path, backends: Sequence[str], device: str | None, timeout: float, console: Console) -> int:
    path = find(path)
    loading.import_modules(stored.load(path).setup.get("imports", ()))
    finding = stored.load(path, with_code=True)
    if finding.case is None:
        raise UsageError(f"{finding.id} cannot be replayed: {finding.caveat or 'its function is not in a file'}")
    terminal.show_finding(finding, console, path if path.is_dir() else path.parent)
    # Whatever is wrong with the last backend is said before time is spent on the first.
    labs = {spec: _labs(finding, spec, device)["replay"] for spec in [*backends] or [""]}
    statuses, table = set(), Table("backend", "versions", "the finding", box=None, pad_edge=False)
    for spec, lab in labs.items():
        verdict, name = judge(finding, spec, device, timeout), spec or finding.backend
        word = _WORDS.get(verdict.status, ("was not judged", "bold yellow"))
        versions = devices.versions(lab.device, lab.backend.packages)
        console.print(Text.assemble(f"On {name} it ", word, f", with {versions}.\n{verdict}"), soft_wrap=True)
        table.add_row(Text(name, overflow="fold"), Text(versions), Text(*word))
        statuses.add(verdict.status)
    if len(labs) > 1:
        console.print()
        console.print(table)
    return 1 if "fail" in statuses else 0 if statuses == {"pass"} else 3


def find(path: Path) -> Path:
    """A finding may be named by its id alone; the newest campaign that has it is meant."""
    if path.exists():
        return path
    every = sorted(store.ROOT.glob("*/findings/*"))
    if named := [folder for folder in every if folder.name == str(path)]:
        return named[-1]
    raise unknown("finding", str(path), [folder.name for folder in every], "Give a folder such as DIR/findings/ID.")


def judge(finding: Finding, spec: str | None, device: str | None, timeout: float) -> Verdict:
    assert finding.case is not None
    lab = functools.partial(_labs, finding, spec, device)
    where = lab()["replay"].device  # which also raises what is wrong with them, before any process starts
    trial = Trial.of(Drawn(finding.ops[0], finding.case), [finding.sample], True, bool(finding.setup.get("warmed")))
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Sandbox(lab, where, Path(scratch), Limits(timeout))) as host,
    ):
        return Bench(host, "replay").one(trial).last


def _labs(finding: Finding, spec: str | None, device: str | None) -> dict[str, Lab]:
    assert finding.case is not None
    loading.import_modules(finding.setup.get("imports", ()))
    backend = setups.backend({"spec": spec} if spec else finding.setup, finding.case)
    where = devices.parse(device or finding.setup.get("device", "cpu"))
    backend.prepare(where)
    return {"replay": Lab(backend, where, Leeway.of(**finding.setup.get("leeway", {})))}
