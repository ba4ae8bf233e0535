"""Adds results up, by operator and backend, in bounded memory."""

from difftest.core.summary import Summary, Tally
from difftest.engine.trials import Result

_MOST_NOTES = 8  # distinct reasons kept for an operator on a backend
_MOST_REMEMBERED = 4096  # signatures; repeats come early, among the small ones


class Tallies:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._seen: dict[tuple[str, str, bool], set[int]] = {}

    def count(self, backend: str, result: Result) -> None:
        tally = self._summary.tallies.setdefault((result.op, backend), Tally())
        tally.counts.update(result.counts)
        tally.dynamic_builds += result.dynamic
        tally.exercised |= result.exercised
        tally.signatures += self._fresh((result.op, backend, False), result.signatures)
        tally.judged_signatures += self._fresh((result.op, backend, True), result.judged)
        tally.notes.update(
            {k: n for k, n in result.notes.items() if k in tally.notes or len(tally.notes) < _MOST_NOTES}
        )
        self._summary.histogram.update(result.histogram)

    def _fresh(self, key: tuple[str, str, bool], signatures: set[int]) -> int:
        seen = self._seen.setdefault(key, set())
        fresh = signatures - seen
        if len(seen) < _MOST_REMEMBERED:
            seen |= fresh
        return len(fresh)
