"""Finds what an earlier campaign judged and this one no longer does."""

from collections.abc import Iterator
from pathlib import Path

from difftest.core import dtypes
from difftest.core.case import PROGRAMS
from difftest.core.summary import Event, Finished, Summary, Tally
from difftest.engine.storage import report_file
from difftest.strategies import catalogue

# The note on a check that was not judged starts with its status, in the stored report too.
_UNJUDGED = ("unsupported", "invalid", "undecided")


class Baseline:
    """A campaign's listener, made for `--baseline`. It adds to the summary, so it must come before the reports."""

    def __init__(self, report: Path) -> None:
        self._earlier = report_file.read(report).summary()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Finished):
            compared = {backend.name for backend in self._earlier.backends} - {*self._earlier.silent_backends()}
            for backend in event.summary.backends:
                note = f"comparing {backend.name} with the baseline, which judged nothing on a backend of that name"
                if backend.name not in compared and note not in event.summary.left_out:
                    event.summary.left_out.append(note)
            rows = list(self._missing(event.summary))
            event.summary.no_longer_judged = [row for row in rows if row["why"]]
            event.summary.not_reached = [row for row in rows if not row["why"]]

    def _missing(self, now: Summary) -> Iterator[dict[str, str]]:
        """A row for each dtype that is no longer judged. `why` is empty if it merely was not drawn this time."""
        offered = {backend.name: set(backend.ops) for backend in now.backends}
        asked = {dtypes.name(dtypes.parse(name)) for name in now.settings.get("dtypes", ())}
        for (op, backend), before in sorted(self._earlier.tallies.items()):
            if op == PROGRAMS or backend not in offered or not (op in offered[backend] or self._wanted(op, now)):
                continue
            tally = now.tallies.get((op, backend), Tally())
            for axis, dtype in sorted(before.exercised - tally.exercised):
                if axis != "dtypes" or (asked and dtype not in asked):
                    continue
                why = "" if op in offered[backend] else "the backend no longer has this operator"
                if ("unjudged_dtypes", dtype) in tally.exercised:
                    notes = (note for note, _ in tally.notes.most_common() if note.startswith(_UNJUDGED))
                    why = next(notes, "it was tried, and not judged")
                yield {"op": op, "backend": backend, "dtype": dtype, "why": why}

    def _wanted(self, op: str, now: Summary) -> bool:
        """Whether the settings ask for an operator that the campaign does not have."""
        new, old = now.settings, self._earlier.settings
        if any(list(new[key]) != list(old[key]) for key in ("models", "corpus", "dtypes")):
            return False
        if any(catalogue.matching(glob, [op]) for glob in new["excluded_ops"]):
            return False
        return not new["ops"] or any(catalogue.matching(glob, [op]) for glob in new["ops"])
