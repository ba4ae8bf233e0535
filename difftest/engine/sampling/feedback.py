"""Hands out the programs of a campaign that runs for a time, and varies those that reached rare rewrites."""

import math
import random
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from difftest.core.case import PROGRAMS
from difftest.core.summary import Rewrite
from difftest.engine.sampling.sampler import CaseKey, Mode

_VARIED = 0.2  # the share of programs that are a kept one with something changed
# Tasks grow with the campaign, up to this many times their first size. Short ones find something soon, and long
# ones fill the batches that code generation needs.
_GROWTH, _DRAWN_PER_TASK = 6, 3


@dataclass
class ProgramSchedule:
    """One backend's supply of programs. The campaign tells it what each of them reached."""

    seed: int
    batch: int  # how many make its first tasks
    shard: tuple[int, int] = (0, 1)
    cursor: int = 0
    _reached: Counter[Rewrite] = field(default_factory=Counter)
    _kept: dict[Rewrite, CaseKey] = field(default_factory=dict)

    def take(self, share: float = 1.0) -> list[CaseKey]:
        """A task's programs, or this share of them."""
        size = math.ceil(share * min(max(self.cursor // _DRAWN_PER_TASK, self.batch), _GROWTH * self.batch))
        indices = [position * self.shard[1] + self.shard[0] for position in range(self.cursor, self.cursor + size)]
        self.cursor += size
        return [CaseKey(PROGRAMS, index, Mode.OPEN, parent=self._parent(index)) for index in indices]

    def note(self, case_key: CaseKey, reached: Collection[Rewrite]) -> None:
        """Takes in a settled key whose program passed. A variation is kept only for what it is first to reach."""
        self._reached.update(reached)
        for rewrite in reached:
            if rewrite not in self._kept or case_key.parent is None:
                self._kept[rewrite] = case_key

    def _parent(self, index: int) -> CaseKey | None:
        """Each kind of rewrite gets the same share, and within a kind the rarest get most."""
        rng = random.Random(f"{self.seed} {PROGRAMS} {index} parent")
        if not self._kept or rng.random() >= _VARIED:
            return None
        kind = rng.choice(sorted({rewrite.kind for rewrite in self._kept}))
        alike = sorted(rewrite for rewrite in self._kept if rewrite.kind == kind)
        return self._kept[rng.choices(alike, [1 / self._reached[rewrite] for rewrite in alike])[0]]
