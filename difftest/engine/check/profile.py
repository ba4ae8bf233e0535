"""How a search runs under Hypothesis: the user's settings, its seed, its example database, and its engine."""

import logging
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NoReturn

import hypothesis
import hypothesis.core
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import statistics as hypothesis_statistics
from hypothesis.database import ExampleDatabase
from hypothesis.strategies import SearchStrategy

from difftest.strategies.given import provider

_log = logging.getLogger(__name__)
_USUAL_EXAMPLES = 100  # Hypothesis' default


class _Ended(BaseException):
    """Leaves Hypothesis' engine at once, with an error of ours or none. It would try to shrink an `Exception`."""


def end(error: Exception | None = None) -> NoReturn:
    """Ends a run of `Profile.seeds` or `examples` from within its test. That then returns, or raises the error."""
    raise _Ended from error


def as_seed(given: int | str) -> int:
    """Hypothesis takes any text as a seed."""
    return given if isinstance(given, int) else zlib.crc32(given.encode())


@dataclass(frozen=True, slots=True)
class Profile:
    """The Hypothesis settings that one `check`, or one test of the suite, goes by."""

    settings: hypothesis.settings
    seed: int

    @classmethod
    def current(cls, seed: int | None = None) -> "Profile":
        """The loaded profile, with `seed`, or else that of `--hypothesis-seed`, or else 0."""
        forced = getattr(hypothesis.core, "global_force_seed", None)
        seed = as_seed(forced or 0) if seed is None else seed
        if hypothesis.currently_in_test_context():
            # The settings in force are those of the caller's own test, which must act the same on every run.
            return cls.fixed(seed)
        return cls(hypothesis.settings(), seed)

    @classmethod
    def fixed(cls, seed: int) -> "Profile":
        """Settings that depend neither on the user's nor on earlier runs."""
        plain = hypothesis.settings(
            max_examples=_USUAL_EXAMPLES, database=None, phases=tuple(Phase), verbosity=Verbosity.normal
        )
        return cls(plain, seed)

    def scaled(self, cases: int) -> int:
        """A default number of cases, in proportion to `max_examples`."""
        return max(round(cases * self.settings.max_examples / _USUAL_EXAMPLES), 1)

    def does(self, phase: Phase) -> bool:
        return phase in self.settings.phases

    def seeds(self, count: int, test: Callable[[int], None]) -> str:
        """Calls `test` on `count` seeds that it does not reject, and gives Hypothesis' statistics."""
        return self._run(provider.SEEDS, test, count, database=None, phases=[Phase.generate], backend=provider.NAME)

    def examples(self, strategy: SearchStrategy[Any], count: int, test: Callable[[Any], None], key: bytes) -> str:
        """Like `seeds`, for a user's strategy. A failure is shrunk, stored under `key`, and raised."""
        database = self.settings.database and _Section(self.settings.database, key)
        phases = [phase for phase in (Phase.reuse, Phase.generate, Phase.shrink) if self.does(phase)]
        return self._run(strategy, test, count, database=database, phases=phases)

    def _run(self, strategy: SearchStrategy[Any], test: Callable[[Any], None], count: int, **changes: Any) -> str:
        def search(example: Any) -> None:
            test(example)

        if hypothesis.currently_in_test_context():
            # Hypothesis warns a test against defining another. The author of this one asked for a whole search.
            with ThreadPoolExecutor(1) as elsewhere:
                given = elsewhere.submit(hypothesis.given, strategy).result()
        else:
            given = hypothesis.given(strategy)
        settings = hypothesis.settings(
            self.settings,
            max_examples=count,
            deadline=None,
            derandomize=False,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
            **changes,
        )
        # In this order, since `seed` switches off the database of the settings beneath it.
        run = settings(hypothesis.seed(self.seed)(given(search)))
        statistics: list[Any] = []
        error = None
        try:
            with hypothesis_statistics.collector.with_value(statistics.append):  # type: ignore[arg-type]
                run()
        except hypothesis.errors.Unsatisfiable:
            _log.info("Hypothesis found no example that could be run", exc_info=True)
        except _Ended as ending:
            error = ending.__cause__
        if error is not None:
            raise error
        return "".join(map(hypothesis_statistics.describe_statistics, statistics))


class _Section(ExampleDatabase):
    """One search's part of the example database. Hypothesis would give every `check` the same key."""

    def __init__(self, whole: ExampleDatabase, prefix: bytes) -> None:
        super().__init__()
        self._whole, self._prefix = whole, prefix

    def save(self, key: bytes, value: bytes) -> None:
        self._whole.save(self._prefix + key, value)

    def fetch(self, key: bytes) -> Iterable[bytes]:
        return self._whole.fetch(self._prefix + key)

    def delete(self, key: bytes, value: bytes) -> None:
        self._whole.delete(self._prefix + key, value)
