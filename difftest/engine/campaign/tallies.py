"""Adds results up, by operator and backend, in bounded memory."""

from collections import Counter
from collections.abc import Collection

from difftest.core.summary import Rewrite, Summary, Tally
from difftest.engine.execution.trials import Result

_MOST_NOTES = 8  # distinct reasons kept for an operator on a backend
_MOST_REMEMBERED = 4096  # signatures; repeats come early, among the small ones


class Tallies:
    """Keeps a summary's tallies up to date for a campaign, and counts each signature once."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._seen: dict[tuple[str, str, bool], set[int]] = {}

    def count(self, backend: str, result: Result, stage: str = "") -> None:
        tally = self._summary.tallies.setdefault((result.op, backend), Tally())
        tally.counts.update(result.counts)
        tally.dynamic_builds += result.dynamic
        tally.excused += result.excused
        tally.exercised |= result.exercised
        tally.signatures += self._fresh((result.op, backend, False), result.signatures)
        tally.judged_signatures += self._fresh((result.op, backend, True), result.judged)
        tally.notes.update(
            {k: n for k, n in result.notes.items() if k in tally.notes or len(tally.notes) < _MOST_NOTES}
        )
        self._summary.histogram.update(result.histogram)
        if stage and result.judged:
            tally.stages[stage] += 1
        if result.reached:
            self._summary.rewrites.setdefault(backend, Counter()).update(result.reached)

    def count_invalid(self, backend: str, results: Collection[Result]) -> None:
        """Calls that were made invalid are counted apart, since they show nothing of what an operator computes."""
        counts = self._summary.validation.setdefault(backend, Counter())
        counts["refused"] += sum(result.last.refused_too for result in results)
        counts["accepted"] += sum(bool(result.failures) for result in results)

    def list_rewrites(self, backend: str, rewrites: Collection[Rewrite]) -> None:
        """Enters a backend's rewrites, so that reports can tell which were never reached."""
        self._summary.rewrites.setdefault(backend, Counter()).update(dict.fromkeys(rewrites, 0))

    def _fresh(self, key: tuple[str, str, bool], signatures: set[int]) -> int:
        seen = self._seen.setdefault(key, set())
        fresh = signatures - seen
        if len(seen) < _MOST_REMEMBERED:
            seen |= fresh
        return len(fresh)
