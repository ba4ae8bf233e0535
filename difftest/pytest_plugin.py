"""The pytest plugin: the options of `difftest.suite`, and one summary at the end. It does not import torch."""

import os
import secrets
import time
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

# The key under which a test of the suite hands its result to the controller, through its report.
PROPERTY = "difftest"
SHARED = pytest.StashKey[dict[str, Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("difftest", "difftest (pytest --pyargs difftest.suite)")

    def many(name: str, metavar: str, text: str) -> None:
        group.addoption(f"--difftest-{name}", action="append", default=[], metavar=metavar, help=text)

    many("backend", "NAME|FILE.py:NAME", "What to test. Default: eager, compiled and onnx.")
    many("op", "GLOB", "Operators to test. Default: all.")
    many("exclude-op", "GLOB", "Operators to leave out.")
    many("dtype", "NAME", "Only these dtypes.")
    many("corpus", "PATH", "Traces or recordings, in place of the shipped corpus.")
    many("import", "MODULE", "A plug-in to load in workers and reproducers.")
    many("known", "DIR", "Known findings, in place of the shipped ones.")
    group.addoption("--difftest-no-known", action="store_true", help="Treat every finding as new.")
    group.addoption("--difftest-fuzz", action="store_true", help="Explore: a new seed, and more cases.")
    group.addoption("--difftest-seed", type=int, metavar="N", help="Default: 0, or a new one when fuzzing.")
    group.addoption("--difftest-cases", type=int, metavar="N", help="Signatures for each test.")
    group.addoption("--difftest-device", default="cpu", metavar="DEVICE", help="Any torch.device string.")
    group.addoption("--difftest-out", metavar="DIR", help="Default: a new folder under difftest-out/.")


def pytest_configure(config: pytest.Config) -> None:
    """The controller settles the seed and the folder, so that every xdist worker has the same."""
    if hasattr(config, "workerinput"):
        config.stash[SHARED] = config.workerinput[PROPERTY]
        return
    seed = config.getoption("--difftest-seed")
    seed = secrets.randbelow(10**6) * config.getoption("--difftest-fuzz") if seed is None else seed
    out = config.getoption("--difftest-out") or f"difftest-out/pytest-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    config.stash[SHARED] = {"seed": seed, "out": str(Path(out).resolve())}
    config.pluginmanager.register(_Summary(config), "difftest-summary")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput[PROPERTY] = node.config.stash[SHARED]


class _Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._shared = config.stash[SHARED]
        self._results: list[dict[str, Any]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self._results += [
                value for key, value in report.user_properties if key == PROPERTY and isinstance(value, dict)
            ]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._results:
            return
        write = terminalreporter.write_line
        terminalreporter.section("difftest")
        for backend in sorted({result["backend"] for result in self._results}):
            own = [result for result in self._results if result["backend"] == backend]
            counts = sum((Counter(result["counts"]) for result in own), Counter[str]())
            judged = sum(bool(result["counts"].get("pass") or result["counts"].get("fail")) for result in own)
            checks = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
            write(f"{backend}: {judged} of {len(own)} operators judged; checks: {checks or 'none'}")
        new = sorted(line for result in self._results for line in result["new"])
        for line in new:
            write(f"new: {line}", red=True)
        known = {name for result in self._results for name in result["known"]}
        where = f" in {self._shared['out']}" if new else ""
        write(
            f"{len(new)} new findings{where}, {len(known)} known; --difftest-seed {self._shared['seed']}",
            bold=True,
        )
