"""One test for each operator and backend. The plugin's `--difftest-*` options say which."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import pytest

from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.summary import Summary
from difftest.engine import settings as planning
from difftest.engine import store
from difftest.engine.campaign import Campaign
from difftest.engine.pools import Inline
from difftest.engine.schedule import Schedule
from difftest.engine.settings import Plan, Settings
from difftest.engine.tasks import Worker
from difftest.pytest_plugin import PROPERTY, SHARED
from difftest.report import findings

# Signatures for each test, and how many times more when fuzzing. A user's own kernels are few, so they get more.
_DIRECT_CASES = 8
_OWN_CASES = 100
_FUZZING = 8
# On a backend that builds, a test gets this fraction of what one of its builds holds, so the dearer the fewer.
_BUILD_SHARE = 24


def _plan(config: pytest.Config) -> Plan:
    def many(name: str) -> tuple[str, ...]:
        return tuple(config.getoption(f"--difftest-{name}"))

    settings = Settings(
        backends=many("backend") or ("eager", "compiled", "onnx"),
        ops=many("op"),
        excluded_ops=many("exclude-op"),
        dtypes=many("dtype"),
        corpus=many("corpus"),
        imports=many("import"),
        device=config.getoption("--difftest-device"),
        seed=config.stash[SHARED]["seed"],
        known=() if config.getoption("--difftest-no-known") else many("known") or None,
    )
    with warnings.catch_warnings(action="ignore"):
        return planning.plan(settings)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    try:
        plan = _plan(metafunc.config)
    except UsageError as error:
        message = f"difftest: {error}"
    else:
        metafunc.parametrize(("backend", "op"), [(backend, op) for backend, ops in plan.ops.items() for op in ops])
        return
    pytest.fail(message, pytrace=False)


@pytest.fixture(scope="session")
def worker(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Worker]:
    """One for all of a process's tests, since a compiler's first build is slow."""
    made = planning.worker(_plan(pytestconfig).settings, tmp_path_factory.mktemp("difftest"), 0)
    with contextlib.closing(made.host):
        yield made


@pytest.fixture(scope="session")
def known(pytestconfig: pytest.Config) -> list[Finding]:
    return _plan(pytestconfig).known()


def test_operator(backend: str, op: str, worker: Worker, known: list[Finding], request: pytest.FixtureRequest) -> None:
    config = request.config
    plan, tested = _plan(config), _plan(config).backends[backend]
    own, batch = tested.operators() is not None, tested.traits.batch
    usual = (_OWN_CASES if own else _DIRECT_CASES if batch == 1 else max(batch // _BUILD_SHARE, 1)) * (
        _FUZZING if config.getoption("--difftest-fuzz") else 1
    )
    schedule = Schedule([op], tested.traits, plan.settings.seed, config.getoption("--difftest-cases") or usual)
    summary = Campaign(
        Summary(backends=[planning.info(tested, [op])]), {backend: schedule}, Inline(worker), (), known
    ).run()
    root = Path(config.stash[SHARED]["out"]) / "findings"
    texts = [findings.text(finding, store.write_finding(root, finding)) for finding in summary.new]
    expected = [finding.id for finding in summary.findings.values() if finding.known]
    new = [f"{finding.id}  {finding.verdict.message[:100]}" for finding in summary.new]
    result = {"backend": backend, "counts": dict(summary.counts()), "new": new, "known": expected}
    request.node.user_properties.append((PROPERTY, result))
    if texts or summary.problems:
        pytest.fail("\n\n".join([*texts, *summary.problems]), pytrace=False)
    if expected:
        pytest.xfail(f"known: {', '.join(expected)}")
    if summary.silent_backends():
        notes = [note for tally in summary.tallies.values() for note, _ in tally.notes.most_common(1)]
        why = f"nothing was judged; {notes[0] if notes else 'no case was drawn'}"
        # A runtime may lack an operator. A kernel that its author listed must be judged.
        pytest.fail(why, pytrace=False) if own else pytest.skip(why)
