"""Keeps reduced failures in Hypothesis' example database, so that the next run tries them first.

An entry holds the answers that draw the case, and its values. Replaying answers gives only calls that the search could
draw today, so an entry that has outlived a change to `where=` or to a rule accuses no one.
"""

import dataclasses
import logging
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from hypothesis import Phase

from difftest.core.finding import Finding, Sample
from difftest.core.runtime import tensors
from difftest.core.text import literals
from difftest.engine.check.profile import Profile
from difftest.engine.execution.trials import Trial
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.strategies.tensor.layouts import Layout

_log = logging.getLogger(__name__)


class _Entry(msgspec.Struct, frozen=True):
    """The stored form of one failure."""

    version: Literal[1]
    answers: list[Any]
    inputs: str  # their dtypes and sizes, which the values fit
    values: list[bytes]
    seed: int
    warmed: bool


class PastFailures:
    """The entries of one search. `key` must differ between searches for which other calls are valid."""

    def __init__(self, profile: Profile, key: bytes) -> None:
        self._database, self._key, self._reuses = profile.settings.database, key, profile.does(Phase.reuse)

    def save(self, finding: Finding) -> None:
        seen = finding.observed
        if self._database is None or not seen.answers or seen.case is None:
            return
        try:
            answers = literals.to_json(seen.answers, _to_json)
        except TypeError as error:
            _log.info("%s will not be tried first next time: %s", finding.id, error)
            return
        values = [tensors.to_bytes(value) for value in seen.sample.values]
        inputs = repr([(item.dtype, item.sizes) for item in seen.case.inputs])
        entry = _Entry(1, answers, inputs, values, seen.sample.seed, seen.warmed)
        self._database.save(self._key, msgspec.json.encode(entry))

    def trials(self, client: ExecutorClient, op: str) -> Iterator[tuple[bytes, Trial]]:
        """Each entry with its trial, the smallest first."""
        stored = self._database.fetch(self._key) if self._database and self._reuses else ()
        for raw in sorted(stored, key=lambda raw: (len(raw), raw)):
            try:
                trial = _trial(msgspec.json.decode(raw, type=_Entry), client, op)
            except Exception:  # anything may be in a shared database
                _log.info("dropping an entry of the example database that cannot be read", exc_info=True)
                trial = None
            if trial is None:
                self.forget(raw)
            else:
                yield raw, trial

    def forget(self, raw: bytes) -> None:
        assert self._database is not None
        self._database.delete(self._key, raw)


def _trial(entry: _Entry, client: ExecutorClient, op: str) -> Trial | None:
    (drawn,) = client.stream(Executor.replay, op, [literals.from_json(entry.answers, _from_json)])
    if drawn is None or entry.inputs != repr([(item.dtype, item.sizes) for item in drawn.case.inputs]):
        return None
    pairs = zip(entry.values, drawn.case.inputs, strict=True)
    values = tuple(tensors.from_bytes(raw, item.dtype, item.sizes) for raw, item in pairs)
    return Trial.of(drawn, [Sample(values, entry.seed, valid=False)], explain=True, warmed=entry.warmed)


def _to_json(value: Any) -> Any:
    if isinstance(value, Layout):
        return {"layout": dataclasses.astuple(value)}
    if isinstance(value, dict):
        return {"answers": literals.to_json(list(value.items()), _to_json)}
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def _from_json(data: dict[str, Any]) -> Any:
    if "layout" in data:
        return Layout(*literals.from_json(data["layout"]))
    return dict(literals.from_json(data["answers"], _from_json))
