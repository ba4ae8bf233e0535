"""One test for each operator and backend. The plugin's `--difftest-*` options say which."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import pytest

from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.summary import Summary
from difftest.core.text.printable import printable, printable_line
from difftest.engine.campaign import planning
from difftest.engine.campaign.planning import Plan
from difftest.engine.check.exploration import PLANNED_CASES, Exploration, Narrator
from difftest.engine.check.profile import Profile
from difftest.engine.sampling.schedule import TURNS_TO_A_MINOR_ONE
from difftest.engine.storage import store
from difftest.engine.storage.settings import Settings
from difftest.engine.workers.tasks import Worker
from difftest.pytest_plugin import PROPERTY, SHARED
from difftest.report import findings, gaps

# Signatures for each test, and how many times more when fuzzing. A user's own kernels are few, so they get more.
_DIRECT_CASES = 8
_OWN_BUILT_CASES = 100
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
    if settings.device != "cpu":
        settings = _on_accelerator(settings, named=bool(many("backend")))
    with warnings.catch_warnings(action="ignore"):
        return planning.plan(settings)


@functools.cache
def _on_accelerator(settings: Settings, named: bool) -> Settings:
    """`named` says that the user chose the backends."""
    planning.take_device(settings, _worker_number())
    settings, left_out = (settings, []) if named else planning.with_backends_that_run(settings)
    for why in left_out:
        warnings.warn(f"Left out: {why}", stacklevel=1)
    return settings


def _worker_number() -> int:
    """xdist calls its workers gw0, gw1 and so on."""
    return int("".join(filter(str.isdecimal, os.environ.get("PYTEST_XDIST_WORKER", ""))) or 0)


def _usual_cases(own: bool, batch: int) -> int:
    if own:
        return PLANNED_CASES if batch == 1 else _OWN_BUILT_CASES
    return _DIRECT_CASES if batch == 1 else max(batch // _BUILD_SHARE, 1)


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
    """One worker for all of a process's tests, since a compiler's first build is slow."""
    made = planning.worker(_plan(pytestconfig).settings, tmp_path_factory.mktemp("difftest"), _worker_number())
    with contextlib.closing(made.host):
        yield made


@pytest.fixture(scope="session")
def known(pytestconfig: pytest.Config) -> list[Finding]:
    return _plan(pytestconfig).known()


def test_operator(backend: str, op: str, worker: Worker, known: list[Finding], request: pytest.FixtureRequest) -> None:
    config = request.config
    plan, tested = _plan(config), _plan(config).backends[backend]
    own = tested.operators() is not None
    usual = _usual_cases(own, tested.traits.batch) * (_FUZZING if config.getoption("--difftest-fuzz") else 1)
    if op in plan.minor and not own:
        usual = max(usual // TURNS_TO_A_MINOR_ONE, 1)
    profile = Profile.current(plan.settings.seed)
    cases = config.getoption("--difftest-cases") or profile.scaled(usual)
    summary = Summary(plan.settings.to_json(), backends=[planning.info(tested, [op])])
    narrator = Narrator(f"{op} on {backend}", profile)
    key = repr(("difftest.suite", backend, op, plan.settings.dtypes, plan.settings.device)).encode()
    search = Exploration(worker, tested, op, summary, known, profile, narrator, key, every_cause=True)
    search.replay_past_failures()
    # The shipped findings are those of a campaign's cases, so the built-in backends keep to these.
    planned = own and tested.traits.batch == 1 and not tested.traits.dynamic
    (search.planned if planned else search.counted)(cases, None)
    narrator.finish(search.finish())
    root = Path(config.stash[SHARED]["out"]) / "findings"
    texts = [findings.text(finding, store.write_finding(root, finding)) for finding in summary.new]
    expected = [finding.id for finding in summary.findings.values() if finding.standing.known]
    new = [f"{finding.id}  {printable_line(finding.observed.verdict.message)[:100]}" for finding in summary.new]
    result = {"backend": backend, "counts": dict(summary.counts()), "new": new, "known": expected}
    request.node.user_properties.append((PROPERTY, result))
    if texts or summary.problems:
        pytest.fail(printable("\n\n".join([*texts, *summary.problems])), pytrace=False)
    if lost := gaps.failures_without_findings(summary):
        pytest.fail(lost, pytrace=False)
    for line in gaps.never_judged(summary) if own else ():
        warnings.warn(f"{op}: {line}", stacklevel=1)
    if expected:
        pytest.xfail(f"known: {', '.join(expected)}")
    if summary.silent_backends():
        notes = [note for tally in summary.tallies.values() for note, _ in tally.notes.most_common(1)]
        why = f"nothing was judged; {printable(notes[0]) if notes else 'no case was drawn'}"
        # A runtime may lack an operator. A kernel that its author listed must be judged.
        if own:
            pytest.fail(why, pytrace=False)
        pytest.skip(why)
