"""A recording: the distinct calls of one run of one model, gathered as they happen."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from difftest.core import literals
from difftest.corpus import wiring
from difftest.corpus.stored import Entry

# Positions serve to line two recordings up. Many steps' worth is plenty, and keeps a long loop's file small.
POSITIONS = 100_000
# Calls whose wiring is kept. A forward pass of a deep model makes a few thousand, and a loop only repeats them.
WIRED = 10_000


class Recording:
    def __init__(self, model: str) -> None:
        self.model = model
        self.left_out: dict[str, str] = {}  # from an operator to the argument that could not be stored
        self.wiring = wiring.Wiring(WIRED)
        self._entries: dict[str, Entry] = {}
        self._calls = 0

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def describe(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Entry | None:
        """Before the call, since it may resize its arguments."""
        try:
            keywords = tuple((name, literals.map_leaves(_describe, value)) for name, value in kwargs.items())
            return Entry(op, literals.map_leaves(_describe, args), keywords)
        except wiring.Unstorable as error:
            self.left_out.setdefault(op, str(error))
            return None

    def add(self, call: Entry | None) -> None:
        """After the call, since one that raised is no example to follow."""
        if call is None:
            return
        entry = self._entries.setdefault(call.key(), call)
        entry.counts[self.model] = entry.counts.get(self.model, 0) + 1
        if self._calls < POSITIONS:
            entry.positions.append(self._calls)
        self._calls += 1


def _describe(value: object) -> object:
    return wiring.spec(value) if isinstance(value, torch.Tensor) else wiring.literal(value)
