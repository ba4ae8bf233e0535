"""One backend's lab as its supervisor sees it: a death comes back as a result, and the rest is run again."""

import contextlib
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from difftest.core import dtypes
from difftest.core.traits import Traits
from difftest.core.verdict import Verdict, fail
from difftest.engine.sandbox import BUILD_SECONDS, Died, InProcess, Sandbox
from difftest.engine.slate import Stage
from difftest.engine.tickets import Ticket
from difftest.engine.trials import Result, Trial, calls_of

# Each hang costs a whole timeout, so an operator's other cases in the same batch are dropped after this many.
_MOST_HANGS = 2


class Bench:
    def __init__(self, host: Sandbox | InProcess, backend: str) -> None:
        self.host, self.backend = host, backend
        self.deadline = math.inf

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        return list(self.host.stream(self.backend, method, arguments, self.deadline))

    @cached_property
    def description(self) -> dict[str, Any]:
        found: dict[str, Any] = self.ask("describe")[0]
        return found

    @property
    def traits(self) -> Traits:
        traits: Traits = self.description["traits"]
        return traits

    @contextlib.contextmanager
    def impatient(self, timeout: float) -> Iterator[None]:
        usual, self.host.timeout = self.host.timeout, min(self.host.timeout, timeout)
        try:
            yield
        finally:
            self.host.timeout = usual

    def one(self, trial: Trial, layer: int | None = None, quick: bool = False) -> Result:
        """Alone, and unless `quick`, through the entry point that a user would call."""
        return dict(self.examine([trial], not quick, layer)).get(0) or Result(trial.drawn.op)

    def examine(
        self, items: Sequence[Trial | Ticket], alone: bool = False, layer: int | None = None
    ) -> Generator[tuple[int, Result], None, None]:
        """Each item's index and result. A ticket that stands for no case has none."""
        if any(isinstance(item, Ticket) and item.unsettled for item in items):
            with contextlib.suppress(Died):  # the ticket at fault is found out below
                items = self.ask("choose", items)
        groups, hangs = [list(range(len(items)))], list[str]()
        while groups:
            group, done = groups.pop(), set()
            try:
                arguments = ([items[index] for index in group], alone, layer)
                for position, result in self.host.stream(self.backend, "examine", arguments, self.deadline):
                    done.add(position)
                    yield group[position], result
            except Died as death:
                left = [index for position, index in enumerate(group) if position not in done]
                culprit = group[death.doing.slot] if death.doing.slot >= 0 else left[0] if len(left) == 1 else None
                if culprit not in left:
                    groups += [half for half in (left[len(left) // 2 :], left[: len(left) // 2]) if half]
                    continue
                assert culprit is not None
                result = self._post_mortem(items[culprit], death)
                if result.failures and isinstance(items[culprit], Ticket):
                    with contextlib.suppress(Died):
                        batch = calls_of(self.ask("trials", [items[index] for index in group]))
                        result.failures = [replace(failure, batch=batch) for failure in result.failures]
                yield culprit, result
                hangs += [result.op] * (death.kind == "hang" and isinstance(items[culprit], Ticket))
                left = [i for i in left if i != culprit and hangs.count(_op(items[i])) < _MOST_HANGS]
                groups += [left] if left else []

    def _post_mortem(self, item: Trial | Ticket, death: Died) -> Result:
        result, stage = Result(_op(item)), death.doing.stage
        # Eager's death is never the backend's fault, unless eager is the backend.
        if stage in (Stage.BACKEND, Stage.BUILD) or (stage is Stage.EAGER and self.traits.is_eager):
            patience = BUILD_SECONDS if stage is Stage.BUILD else self.host.timeout + 20 * (self.traits.batch > 1)
            verdict = fail(death.kind, str(death), question="call", tolerance=patience, expected=death.memory)
            with contextlib.suppress(Died):
                trial = self.ask("trials", [item])[0] if isinstance(item, Ticket) else item
                result.failures = self.ask("post_mortem", trial, death.doing.check, verdict)
        if result.failures:
            result.last = result.failures[0].verdict
            result.exercised = {("dtypes", dtypes.name(one.dtype)) for one in result.failures[0].case.inputs}
            result.signatures = result.judged = {result.failures[0].case.digest}
        else:
            who = "eager" if stage is Stage.EAGER else "the reference"
            result.last = Verdict("invalid" if stage is Stage.EAGER else "undecided", message=f"in {who}, {death}")
            result.notes[f"{result.last.status}: {result.last.message}"] += 1
        result.counts[result.last.status] += 1
        return result


def _op(item: Trial | Ticket) -> str:
    return item.op if isinstance(item, Ticket) else item.drawn.op
