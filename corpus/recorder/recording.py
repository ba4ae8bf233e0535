"""A recording: the distinct calls of one run of one model, gathered as they happen."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from difftest.core.text import literals
from difftest.corpus.recorder import wiring
from difftest.corpus.stored import Entry

# Positions serve to line two recordings up. Many steps' worth is plenty, and keeps a long loop's file small.
POSITIONS = 100_000
# How many calls have their wiring kept. A deep model's forward pass makes a few thousand, which a loop repeats.
WIRED = 10_000


class Recording:
    """The calls of one `difftest.record` block. The modes and the function hook add to it, and `record` stores it."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.left_out: dict[str, str] = {}  # from an operator to the argument that could not be stored
        self.wiring = wiring.Wiring(WIRED)
        self.entries: dict[str, Entry] = {}  # by `Entry.key`
        self._calls = 0

    def describe(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Entry | None:
        """The entry for a call that has not run yet, since running may resize its arguments."""
        try:
            keywords = tuple((name, literals.map_leaves(_describe, value)) for name, value in kwargs.items())
            return Entry(op, literals.map_leaves(_describe, args), keywords)
        except wiring.Unstorable as error:
            self.left_out.setdefault(op, str(error))
            return None

    def add(self, call: Entry | None) -> None:
        """Counts a call that has returned. A call that raised is no example to follow."""
        if call is None:
            return
        entry = self.entries.setdefault(call.key(), call)
        entry.counts[self.model] = entry.counts.get(self.model, 0) + 1
        if self._calls < POSITIONS:
            entry.positions.append(self._calls)
        self._calls += 1


def _describe(value: object) -> object:
    return wiring.spec(value) if isinstance(value, torch.Tensor) else wiring.literal(value)
