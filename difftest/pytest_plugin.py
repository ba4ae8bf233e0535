"""The pytest plugin: the options of `difftest.suite`, and what it and `check` tested. Loading it imports no torch."""

import contextlib
import os
import secrets
import time
import zlib
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from difftest.core.runtime import audience

# The key under which a test of the suite hands its result to the controller, through its report.
PROPERTY = "difftest"
SHARED = pytest.StashKey[dict[str, Any]]()
_SEARCHES = pytest.StashKey[list[tuple[str, str]]]()
# A test that has run this long shows its progress even while output is captured.
_PATIENCE_SECONDS = 3.0
# Without -v, the closing summary shows so many calls of `check` whole, or else lists so many.
_MOST_WHOLE, _MOST_LISTED = 3, 20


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
    if seed is None and (text := config.getoption("--hypothesis-seed", None)) is not None:
        seed = int(text) if text.removeprefix("-").isdecimal() else zlib.crc32(text.encode())
    if seed is None:
        seed = secrets.randbelow(10**6) if config.getoption("--difftest-fuzz") else 0
    out = config.getoption("--difftest-out") or f"difftest-out/pytest-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    config.stash[SHARED] = {"seed": seed, "out": str(Path(out).resolve())}
    config.pluginmanager.register(_Summary(config), "difftest-summary")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput[PROPERTY] = node.config.stash[SHARED]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    with audience.attending(_TestAudience(item)):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and (searches := item.stash.get(_SEARCHES, None)):
        # A `@given` test may run a search for each of its examples.
        searches = searches[-_MOST_LISTED:]
        report.sections.append(("difftest", "\n".join(summary for summary, _ in searches)))
        report.__dict__["difftest_searches"] = searches  # xdist carries a report's attributes to the controller
    return report


class _TestAudience(audience.Audience):
    """Keeps the summaries of one test's searches for its report."""

    def __init__(self, item: pytest.Item) -> None:
        self._item, self._started = item, time.monotonic()

    def say(self, line: str) -> None:
        capture = self._item.config.pluginmanager.get_plugin("capturemanager")
        with contextlib.ExitStack() as stack:
            if capture and time.monotonic() > self._started + _PATIENCE_SECONDS:
                stack.enter_context(capture.global_and_fixture_disabled())
                line = f"\n{line}"  # pytest has left its own line open
            super().say(line)

    def conclude(self, summary: str, statistics: str) -> None:
        self._item.stash.setdefault(_SEARCHES, []).append((summary, statistics))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """`-n auto` would put a worker for each core on one accelerator."""
    if (device := config.getoption("--difftest-device")) == "cpu" or "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    from difftest.core.errors import UsageError
    from difftest.engine.campaign import planning
    from difftest.engine.storage.settings import Settings

    try:
        return planning.usual_jobs(Settings(device=device, imports=tuple(config.getoption("--difftest-import"))))
    except UsageError as error:
        raise pytest.UsageError(f"difftest: {error}") from error


class _Summary:
    """A plugin on the controller, which gathers the suite's results and prints them at the end."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._shared = config, config.stash[SHARED]
        self._checks: list[tuple[str, str]] = []  # the test, and the summary of one of its calls of `check`
        self._statistics: list[str] = []
        self._results: list[dict[str, Any]] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "call":
            return
        results = [value for key, value in report.user_properties if key == PROPERTY and isinstance(value, dict)]
        self._results += results
        for summary, statistics in getattr(report, "difftest_searches", ()):
            self._statistics.append(f"{report.nodeid}:\n\n{statistics or summary}\n")
            if not results:
                self._checks.append((report.nodeid, summary))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._statistics and self._config.getoption("--hypothesis-show-statistics", False):
            terminalreporter.section("Hypothesis statistics of difftest's searches")
            terminalreporter.write_line("\n".join(self._statistics))
        if self._checks or self._results:
            terminalreporter.section("difftest")
        self._show_checks(terminalreporter.write_line)
        if self._results:
            self._show_suite(terminalreporter.write_line)

    def _show_checks(self, write: Any) -> None:
        """A few checks are shown whole, and many by their first lines."""
        whole = self._config.getoption("verbose") > 0 or len(self._checks) <= _MOST_WHOLE
        shown = self._checks if whole else self._checks[:_MOST_LISTED]
        for test, summary in shown:
            write(f"{test}\n{summary}" if whole else summary.partition("\n")[0])
        if not whole:
            write(f"{len(shown)} of {len(self._checks)} calls of check; -v shows all that each one tested")

    def _show_suite(self, write: Any) -> None:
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
        write(f"{len(new)} new findings{where}, {len(known)} known; --difftest-seed {self._shared['seed']}", bold=True)
