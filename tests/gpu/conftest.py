"""The tests of `make test-gpu`, on the device that DIFFTEST_TEST_DEVICE names. Without it they are not collected.

`make test` runs them on the stand-in, in a process of their own (see tests/test_accelerators.py).
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

NAME = os.environ.get("DIFFTEST_TEST_DEVICE", "")
STANDIN = Path(__file__).with_name("standin.py")
IMPORTS = [str(STANDIN)] if NAME == "standin" else []
ONLY_STANDIN = "needs the stand-in"
collect_ignore_glob = [] if NAME else ["test_*.py"]
_started = time.monotonic()


def pytest_sessionstart():
    """A missing device must not look like a pass in which every test was skipped."""
    from difftest.core.errors import UsageError
    from difftest.core.user_code import loading
    from difftest.engine.workers import devices

    if NAME:
        loading.import_modules(IMPORTS)
        try:
            devices.parse(NAME)
        except UsageError as error:
            pytest.exit(f"{error}. `make test-gpu DEVICE=standin` needs none.", pytest.ExitCode.USAGE_ERROR)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def device():
    return NAME


@pytest.fixture
def cuda():
    if NAME.partition(":")[0] != "cuda":
        pytest.skip("needs CUDA")


@pytest.fixture
def standin(monkeypatch):
    """The stand-in's state. `standin.switch_on("several")` holds here and in new processes, until the test ends."""
    import torch

    from difftest.core.runtime import accelerators

    if NAME != "standin":
        pytest.skip(ONLY_STANDIN)

    def switch_on(*quirks):
        monkeypatch.setenv("STANDIN", " ".join(quirks))
        monkeypatch.setattr(torch.standin, "quirks", quirks)
        accelerators.lacking_dtypes.cache_clear()

    torch.standin.switch_on, torch.standin.file = switch_on, str(STANDIN)
    yield torch.standin
    torch.standin.faulted, torch.standin.current = False, 0
    accelerators.lacking_dtypes.cache_clear()


@pytest.fixture
def python():
    """Runs Python in a process of its own, which a fault on the device may spoil."""
    return lambda *arguments: subprocess.run(
        [sys.executable, "-P", *map(str, arguments)], capture_output=True, text=True, timeout=240
    )


@pytest.fixture
def imports():
    return IMPORTS


@pytest.fixture
def campaign(tmp_path):
    """Runs `difftest run` on the device, and gives its output and its report. Only its workers run any case."""
    from typer.testing import CliRunner

    from difftest import cli

    def run(*options):
        where = ["--device", NAME, *(f"--import={name}" for name in IMPORTS), "--out", tmp_path / "out"]
        usual = ["--seed", 0, "--jobs", 1, "--time", "2m", "--no-known"]
        done = CliRunner().invoke(cli.app, [*map(str, ("run", *usual, *where, *options))], catch_exceptions=False)
        assert done.exit_code in (0, 1), done.output
        return done.output, json.loads((tmp_path / "out" / "report.json").read_text())

    return run


def pytest_terminal_summary(terminalreporter):
    if NAME:
        text = _summary(terminalreporter.stats)
        terminalreporter.section("for docs/gpus.md")
        terminalreporter.write_line(text)
        if path := os.environ.get("DIFFTEST_TEST_SUMMARY"):
            Path(path).write_text(text)


def _summary(reports):
    """What ran, and on what, in Markdown. A test that only the stand-in can take says nothing of a real device."""
    import torch

    from difftest.engine.workers import devices

    found = devices.environment(torch.device(NAME), ("triton", "onnxruntime", "onnxruntime-gpu"))
    names = ("difftest", "python", "torch", "cuda", "triton", "onnxruntime", "onnxruntime-gpu")
    versions = ", ".join(f"{name} {found[name]}" for name in names if name in found)
    hardware = "the stand-in, which is no GPU" if NAME == "standin" else found["gpu"]
    lines = [f"`make test-gpu` took {time.monotonic() - _started:.0f} seconds on {hardware}, with {versions}.", ""]
    lines += ["| Test | Result | Seconds | Note |", "| --- | --- | --- | --- |"]
    for result in ("error", "failed", "passed", "skipped"):
        for report in reports.get(result, ()):
            note = dict(getattr(report, "user_properties", ())).get("note", "")
            if result == "skipped":
                note = report.longrepr[2].removeprefix("Skipped: ")
            if note != ONLY_STANDIN:
                test = report.nodeid.rpartition("::")[2].removeprefix("test_").replace("_", " ")
                lines.append(f"| {test} | {result} | {getattr(report, 'duration', 0):.0f} | {note} |")
    return "\n".join(lines) + "\n"
