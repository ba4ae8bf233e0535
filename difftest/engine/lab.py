"""Everything that runs torch for one backend. A sandbox calls these methods, each of which yields its answers."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends.base import Backend
from difftest.core.case import Case
from difftest.core.finding import Finding, kin
from difftest.core.leeway import Leeway
from difftest.core.triggers import Features, Trigger
from difftest.core.verdict import Verdict
from difftest.engine import devices, failures, proofs, samples, sites
from difftest.engine.examiner import Examiner, as_built
from difftest.engine.scouting import Scout
from difftest.engine.slate import Slate, Stage
from difftest.engine.tickets import Booth, Ticket
from difftest.engine.trials import Failure, Result, Trial, calls_of
from difftest.semantics import features, operators
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Answers, Drawn, Generator, as_recorded


def _narrowed(generator: Generator, backend: Backend) -> Generator:
    if type(backend).wants is not Backend.wants:
        where = generator.where
        generator.where = lambda case: backend.wants(case) and (where is None or where(case))
    return generator


class Lab:
    def __init__(
        self,
        backend: Backend,
        device: torch.device,
        leeway: Leeway,
        generator: Callable[[str], Generator] = lambda op: Generator(op, Scope()),
        seed: int = 0,
        setup: dict[str, Any] | None = None,
    ) -> None:
        """`setup` is what findings store in order to make this lab again."""
        leeway = leeway.without_subnormals() if backend.traits.flushes else leeway
        self.backend, self.device, self.leeway = backend, device, leeway
        self.setup = {"device": str(device), "leeway": leeway.to_json()} | (setup or {})
        self._generator = functools.cache(lambda op: _narrowed(generator(op), backend))
        self._examiner = Examiner(backend, device, leeway, Slate())
        imitation = backend.imitation()
        self._scout = Scout(imitation, leeway) if imitation else None
        self._booth = Booth(self._generator, backend.traits, seed, self._scout)
        self._supervised = False

    def supervise(self, slate: Slate) -> None:
        self._examiner.slate, self._examiner.may_crash, self._supervised = slate, True, True

    def describe(self) -> Iterator[dict[str, Any]]:
        backend = self.backend
        yield {
            "traits": backend.traits,
            "layers": [name for name, _ in backend.layers()],
            "deliberate": [*backend.deliberate],
            "setup": self.setup | {"tracker": backend.tracker},
            "environment": devices.environment(self.device, backend.packages),
        }

    def avoid(self, stale: dict[str, list[tuple[Trigger, ...]]]) -> Iterator[None]:
        """Spend less on signatures that meet these triggers, which are by an operator's kin."""

        def explained(call: Case, found: Features | None = None) -> bool:
            lists = stale.get(kin(operators.stem(call.ops[0])), ())
            found = found or (features.of_signature(call) if lists else {})
            return any(all(t.feature in found and t.holds(found) for t in triggers) for triggers in lists)

        def meets(drawn: Drawn) -> bool:
            # One call that is refused or wrong wastes all the others of its program.
            return any(map(explained, drawn.parts or [drawn.case])) or any(map(self._examiner.refuses, drawn.parts))

        self._booth.stale = meets
        if self._scout:
            self._scout.explained = explained
        yield None

    def examine(self, items: Sequence[Trial | Ticket], alone: bool, layer: int | None) -> Iterator[tuple[int, Result]]:
        """With `layer`, on the backend as it is when that layer is switched off."""
        examiner = self._examiner
        if layer is not None:
            variant = self.backend.layers()[layer][1]
            assert variant is not None
            examiner = Examiner(variant, self.device, self.leeway, examiner.slate)
        trials = [self._trial(index, item) for index, item in enumerate(items)]
        batch = functools.cache(lambda: calls_of(trials))
        for index, result in examiner.examine(trials, alone):
            if isinstance(items[index], Ticket):
                result.failures = [replace(failure, batch=batch()) for failure in result.failures]
            yield index, result

    def _trial(self, index: int, item: Trial | Ticket) -> Trial | None:
        self._examiner.slate.write(Stage.OURS, index)  # rules run eager too
        return self._booth.trial(item) if isinstance(item, Ticket) else item

    def choose(self, items: Sequence[Trial | Ticket]) -> Iterator[Trial | Ticket]:
        yield from (self._booth.choose(one) if isinstance(one, Ticket) and one.unsettled else one for one in items)

    def trials(self, tickets: Sequence[Ticket]) -> Iterator[Trial | None]:
        yield from (self._trial(index, ticket) for index, ticket in enumerate(tickets))

    def post_mortem(self, trial: Trial, position: int, verdict: Verdict) -> Iterator[Failure]:
        """The failure of a check that took the last sandbox with it."""
        step, given = trial.checks[position]
        drawn = samples.up_to(replace(trial.drawn, case=as_built(trial.drawn.case, self.backend)), step)
        sample = samples.make(drawn.case.at(step), given, self.leeway)
        value_class = getattr(given, "value_class", "given")
        yield failures.of(drawn, sample, verdict, value_class, run_eager=not self.backend.traits.is_eager)

    def replay(self, op: str, answers: Sequence[Answers]) -> Iterator[Drawn | None]:
        for one in answers:
            drawn = self._generator(op).replay(one)
            yield drawn and replace(drawn, case=as_built(drawn.case, self.backend))

    def prove(self, finding: Finding, run: bool) -> Iterator[tuple[dict[str, bytes], str]]:
        """The reproducer's files, and what is wrong with them if anything. With `run`, they are tried out."""
        self._examiner.slate.write(Stage.BUILD)
        files, caveat = proofs.prove(finding, self.backend, self.device, self.leeway, run and self._supervised)
        if run and self._supervised and finding.blame:
            files |= proofs.attachments(finding, self.backend, self.device)
        yield files, caveat

    def suspects(self, finding: Finding) -> Iterator[int]:
        """The layers that are worth switching off, by their places. The last cannot be."""
        layers = self.backend.layers()[:-1]
        yield from (place for place, (name, _) in enumerate(layers) if self.backend.suspects(name, finding))

    def site(self, finding: Finding) -> Iterator[str]:
        self._examiner.slate.write(Stage.BUILD)
        yield sites.of(finding, self.backend, self.device)

    def models(self, op: str, triggers: Sequence[Trigger]) -> Iterator[int | None]:
        """How many models make a call that meets these triggers, whatever its values."""
        if not operators.exists(op):
            yield None
            return
        found: set[str] = set()
        for record in self._generator(op).records():
            if record.model not in found:
                seen = features.of_signature(as_recorded(record, op))
                del seen["requires_grad"], seen["an earlier call"]  # a record cannot tell
                found.update([record.model] if all(trigger.holds(seen) for trigger in triggers) else [])
        yield len(found)
