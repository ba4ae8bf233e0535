"""The search for checks that a backend has lost: which invalid calls it gets, and in which order."""

import functools
import math
import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from difftest.backends.base import Backend
from difftest.backends.builds import Job
from difftest.core.case import Case
from difftest.core.runtime import tensors
from difftest.engine.execution import refusals
from difftest.engine.execution.trials import ONES, Trial
from difftest.engine.sampling.sampler import CaseKey, Mode
from difftest.semantics import operators, validity
from difftest.strategies import violations
from difftest.strategies.choices import Rejected
from difftest.strategies.generators import Drawn, Generator
from difftest.strategies.violations import Change

# Each lap takes one valid call of an operator, and makes at most this many invalid ones of it.
_PER_CALL = 16
_OPERATORS_A_TASK = 8
_PATIENCE = 20  # draws, for a small call that eager takes
_MOST_ELEMENTS = 2**16


def suits(op: str) -> bool:
    """ATen's inner operators trust their callers' checks, so an invalid call of one can corrupt memory in eager."""
    if not op.startswith("aten."):
        return not op.startswith("difftest")  # our own have no checks that anyone promised
    stem = operators.stem(op)
    inner = stem.startswith(("_", "native_")) and not stem.endswith("__")
    return not (inner or "_backward" in stem or "_forward" in stem)


@dataclass
class InvalidSchedule:
    """One backend's supply of invalid calls. It goes round the operators, and `cursor` counts those handed out."""

    ops: Sequence[str]
    share: float  # of the backend's time, reducing included
    laps: int | None = None  # None goes on for ever
    shard: tuple[int, int] = (0, 1)
    cursor: int = 0

    def take(self) -> list[CaseKey]:
        """The first key of a lap for each of a few operators. `InvalidCalls.keys` gives those that follow it."""
        total = math.inf if self.laps is None and self.ops else (self.laps or 0) * len(self.ops)
        found = []
        for _ in range(_OPERATORS_A_TASK):
            if (position := self.cursor * self.shard[1] + self.shard[0]) < total:
                lap, place = divmod(position, len(self.ops))
                found.append(CaseKey(self.ops[place], lap * _PER_CALL, Mode.INVALID))
                self.cursor += 1
        return found


class InvalidCalls:
    """Draws an executor's invalid calls. A key gives the same call whoever draws it."""

    def __init__(self, generator: Callable[[str], Generator], backend: Backend, seed: int, on_cpu: bool) -> None:
        self._generator, self._backend, self._seed, self._on_cpu = generator, backend, seed, on_cpu
        self._of_lap = functools.lru_cache(2 * _OPERATORS_A_TASK)(self._search)
        # Even the reference may be a kernel that trusts its indices, so only a sandbox gets wrong ones.
        self.protected = False

    def keys(self, first: CaseKey, lost: Mapping[str, Collection[str]]) -> list[CaseKey]:
        """The keys of one lap, but for the checks that `lost` already lists this operator under."""
        found = enumerate(self._of_lap(first.op, first.index // _PER_CALL), first.index)
        return [replace(first, index=index) for index, (check, _) in found if first.op not in lost.get(check, ())]

    def trial(self, case_key: CaseKey) -> Trial | None:
        lap, slot = divmod(case_key.index, _PER_CALL)
        found = self._of_lap(case_key.op, lap)
        return Trial(found[slot][1], [(0, ONES)], exploring=True) if slot < len(found) else None

    def _search(self, op: str, lap: int) -> list[tuple[str, Drawn]]:
        """The invalid calls of one lap with their checks: one for each check, and then others if builds are free."""
        generator, rng = self._generator(op), random.Random(f"{self._seed} {op} {lap} invalid")
        if (valid := self._valid(generator, rng)) is None:
            return []
        by_check: dict[str, list[Change]] = {}
        for check, change in self._refused(generator, valid.case, rng):
            by_check.setdefault(check, []).append(change)
        depth = _PER_CALL if self._backend.traits.batch == 1 else 1
        wanted = [(check, alike[n]) for n in range(depth) for check, alike in by_check.items() if n < len(alike)]
        found = []
        for check, change in wanted:
            drawn = generator.replay(({**valid.answers[0], violations.ANSWER: change},))
            if drawn and not self._backend.refuses_early(_job(drawn.case)):
                found.append((check, drawn))
            if len(found) == _PER_CALL:
                break
        return found

    def _valid(self, generator: Generator, rng: random.Random) -> Drawn | None:
        for _ in range(_PATIENCE):
            try:
                first = generator.draw(rng.randrange)
            except Rejected:  # routine: a draw may lead to no valid call
                continue
            plain = {**first.answers[0], "requires_grad": False}
            drawn = generator.replay((plain | violations.small(first.choices[0]),)) or generator.replay((plain,))
            if drawn and drawn.case.elements <= _MOST_ELEMENTS and self._refusal(drawn.case.dense()) is None:
                return drawn
        return None

    def _refused(self, generator: Generator, case: Case, rng: random.Random) -> Iterator[tuple[str, Change]]:
        """Each change for which eager has a check, with that check, in a random order."""
        changes = list(violations.changes(case, generator.scope.dtypes, self.protected))
        for change in rng.sample(changes, len(changes)):
            # An accelerator checks elements by an assertion that poisons it.
            if change[0] == "element" and not self._on_cpu:
                continue
            try:
                error = self._refusal(violations.apply(case, change))
            except Rejected:  # routine: most calls have no use for some change
                continue
            if error is not None and (check := refusals.check_of(error)):
                yield check, change

    def _refusal(self, case: Case) -> Exception | None:
        values = validity.plain(case)
        return refusals.of_eager(case, values, tensors.CPU, self._backend.traits.autocast)


def _job(case: Case) -> Job:
    return Job(case, lambda: tensors.place(case.inputs, validity.plain(case)).tensors)
