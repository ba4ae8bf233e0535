"""Shrinks a failure, while the case stays valid and the same kind of failure remains."""

import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from difftest.core import triggers, watch
from difftest.core.case import Case
from difftest.core.finding import Sample
from difftest.core.triggers import Trigger
from difftest.core.verdict import same_kind
from difftest.engine import simple_values
from difftest.engine.bench import Bench
from difftest.engine.trials import Failure, Result, Trial
from difftest.semantics import features
from difftest.semantics.operators import STAND_IN
from difftest.strategies import edits, values, wiring
from difftest.strategies.choices import changes
from difftest.strategies.generators import Answers, Drawn
from difftest.strategies.values import Recipe

# A failure that needs luck with its values gets this many tries on each smaller case. They cost no build.
_VALUE_TRIES = 10
# The most candidates in a round where each must be built, and the most rounds.
_PER_ROUND = 16
_ROUNDS = 7
_NEIGHBOURS = 22
_DIRECT_ROUNDS = 40
_VALUE_PROBES = 150


class Reducer:
    def __init__(self, bench: Bench, failure: Failure, until: float, warmed: bool = False) -> None:
        """It stops starting new work at `until`. `warmed` is as in `Trial`."""
        self._bench, self._until, self._warmed = bench, until, warmed
        self.chain = [failure]  # each smaller than the last
        self._failing = [failure.features]
        self._results: dict[Case, Result] = {}
        self._builds = bench.traits.batch > 1

    @property
    def best(self) -> Failure:
        return self.chain[-1]

    def is_same(self, failure: Failure) -> bool:
        ours, theirs = self.chain[0].verdict, failure.verdict
        if ours.kind == "error":
            return theirs.kind == "error" and theirs.evidence.actual == ours.evidence.actual
        # Between a wrong number and a NaN is often a slip into another bug.
        return same_kind(ours.kind, theirs.kind) and {ours.kind, theirs.kind} != {"value", "nonfinite"}

    def shrink_calls(self) -> None:
        """For a program: as few calls as fail, with a stand-in for each that only has to be there."""
        if not self._is_program():
            return
        for shorter in shortest_sequences(self.best.drawn.answers):
            if self._take([shorter]):
                break
        self.take_a_piece()
        while len(self.best.case.calls) > 1 and (
            self._take(self._with({"wiring": one} for one in wiring.shorter(self.best.drawn.answers[0]["wiring"])))
            or self._take(self._with(edits.stand_ins(self.best.drawn.choices[0])))
        ):
            pass

    def take_a_piece(self) -> bool:
        """A call that is wrong alone is the cause, however its error showed further on."""
        if not self._is_program():
            return False
        self._results = {case: one for case, one in self._results.items() if len(case.calls) > 1}  # on other values
        pieces = [{"wiring": one} for one in wiring.pieces(self.best.drawn.answers[0]["wiring"])]
        return self._take(self._with(pieces), any_kind=True)

    def _is_program(self) -> bool:
        answers = self.best.drawn.answers
        return bool(answers) and len(self.best.case.calls) > 1 and "wiring" in answers[0]

    def _with(self, wanted: Iterable[edits.Edit]) -> list[Answers]:
        return [_edited(self.best.drawn.answers, edit) for edit in wanted]

    def _take(self, wanted: Iterable[Answers], any_kind: bool = False) -> bool:
        """Move to the smallest of these that fails. With `any_kind`, a single call may fail in another way."""
        drawn = self.best.drawn
        fresh = [one for one in self._replay(wanted) if one.case not in self._results and _size(one) < _size(drawn)]
        # Sequences are built one by one, so the smallest that fails saves building the rest.
        found = self._try(sorted(fresh, key=_size), first=len(drawn.case.steps) > 1)
        singles = [self._results.get(one.case) for one in fresh if any_kind and len(one.case.calls) == 1]
        if not any(len(one.case.calls) == 1 for one in found) and (
            other := [f for r in singles if r for f in r.failures]
        ):
            self.chain, self._failing = other[:1], [other[0].features]
            return True
        self.chain += sorted(found, key=lambda failure: _size(failure.drawn))[:1]
        return bool(found)

    def shrink_signature(self) -> None:
        winners: list[Answers] = []
        for round_ in range(_ROUNDS if self._builds else _DIRECT_ROUNDS):
            drawn = self.best.drawn
            if not drawn.answers or self._late():
                return
            wanted = [*_combined(drawn.answers, winners), *_candidates(drawn)] if round_ else self._sweeps()
            fresh = [d for d in self._replay(wanted) if d.case not in self._results and _size(d) < _size(drawn)]
            # Where trying costs no build, take the smallest that fails and do not judge the rest.
            tried = self._try(fresh[:_PER_ROUND]) if self._builds else self._try(sorted(fresh, key=_size), first=True)
            found = sorted(tried, key=lambda f: _size(f.drawn))
            if round_ and not found and not (self._builds and len(fresh) > _PER_ROUND):
                return
            self.chain += found[:1]
            winners = [tuple(map(changes, drawn.answers, failure.drawn.answers)) for failure in found[1:]]

    def _sweeps(self) -> list[Answers]:
        drawn, gradients = self.best.drawn, self.best.verdict.kind == "gradient"
        return [_edited(drawn.answers, edit) for edit in edits.sweeps(drawn.choices[0], gradients)]

    def shrink_values(self) -> None:
        guesses = simple_values.guesses(self.best.case, self.best.sample.values)
        accepted = None
        for _ in range(_VALUE_PROBES):
            try:
                guess = guesses.send(accepted)
            except StopIteration:
                break
            accepted = self._accept(Sample(guess, self.best.sample.seed, valid=False))
            if self._late():
                return
        if self.best.verdict.kind == "gradient":
            any(self._accept(replace(self.best.sample, seed=seed)) is not None for seed in watch.PLAIN_SEEDS)

    def learn(self) -> tuple[Trigger, ...]:
        """Vary one thing at a time, to see what the failure needs."""
        best = self.best
        classes = ("ordinary", "ordinary", "positive", "negative", "ordinary")
        plain = [self._alone(Recipe(value_class, seed)) for seed, value_class in enumerate(classes) if not self._late()]
        self._failing += [f.features for result in plain for f in result.failures if self.is_same(f)]
        # If ordinary values fail too, then whichever values happen to pass explain nothing.
        needs_values = not any(result.failures for result in plain)
        by_value = [one for result in plain for one in result.passes] if needs_values else []
        near = []
        if best.drawn.answers and not self._late():
            last = best.drawn.choices[-1]
            around = self._replay(_edited(best.drawn.answers, edit) for edit in edits.neighbours(last))
            self._try([d for d in around if d.case not in self._results][: _NEIGHBOURS if self._builds else None])
            near = [
                self._results[d.case]
                for d in (*around, *self._replay(_candidates(best.drawn)))
                if d.case in self._results
            ]
        passes = [result.passes[0] for result in near if result.passes and not result.failures]
        passes.sort(key=lambda one: sum(one[name] != best.features.get(name) for name in one))
        if not needs_values:
            passes = [{k: v for k, v in one.items() if k not in features.VALUE_FEATURES} for one in passes]
        values_only = [{k: v for k, v in one.items() if k in features.VALUE_FEATURES} for one in by_value]
        return triggers.learn([*self._failing, best.features], [*values_only, *passes])

    def _late(self) -> bool:
        return time.monotonic() > self._until

    def _replay(self, answers: Iterable[Answers]) -> list[Drawn]:
        drawn = self._bench.ask("replay", self.best.drawn.op, list(answers))
        return list({one.case: one for one in drawn if one is not None}.values())

    def _try(self, candidates: Sequence[Drawn], first: bool = False) -> list[Failure]:
        trials = [Trial.of(drawn, self._samples(drawn.case), warmed=self._warmed) for drawn in candidates]
        # Whatever a stateful kernel kept from one candidate would decide the next.
        # And most candidates for an error would spoil a build that they shared.
        singly = first or self._warmed or self.best.verdict.kind in ("hang", "error")
        found: list[Failure] = []
        for group in [[trial] for trial in trials] if singly else [trials] * bool(trials):
            if self._late() or (first and found):
                break
            self._forget()
            for index, result in self._bench.examine(group):
                self._results[group[index].drawn.case] = result
                found += [failure for failure in result.failures if self.is_same(failure)]
        self._failing += [failure.features for failure in found]
        return found

    def _samples(self, case: Case) -> list[Recipe | Sample]:
        best, first = self.best, self.chain[0]
        kept = Sample(simple_values.carry_over(best, case), best.sample.seed, valid=False)
        value_class = first.value_class if first.value_class in values.VALUE_CLASSES else "ordinary"
        tries = 2 if best.verdict.kind in ("error", "dtype", "shape", "alias", "hang") else _VALUE_TRIES
        return [kept, *(Recipe(value_class, best.sample.seed % 6 + 6 * seed) for seed in range(tries))]

    def _alone(self, given: Recipe | Sample) -> Result:
        self._forget()
        return self._bench.one(Trial.of(self.best.drawn, [given], warmed=self._warmed), quick=True)

    def _accept(self, sample: Sample) -> simple_values.Accepted:
        for failure in self._alone(sample).failures:
            if self.is_same(failure):
                self.chain.append(failure)
                self._failing.append(failure.features)
                return failure.sample.values
        return None

    def _forget(self) -> None:
        if self._warmed:
            self._bench.host.close()


def _size(drawn: Drawn) -> tuple[int, ...]:
    """Smaller is simpler. An empty tensor counts as a little more than one of one element."""
    steps = drawn.case.steps
    elements = sum(item.elements or 2 for step in steps for item in step.inputs)
    calls = len(drawn.case.calls), sum(op != STAND_IN for op in drawn.case.ops)
    return *calls, len(steps), elements, *edits.weight(drawn.choices[0]), sum(map(len, drawn.answers[1:]))


def _edited(answers: Answers, edit: edits.Edit, step: int = 0) -> Answers:
    return tuple({**one, **edit} if index == step else one for index, one in enumerate(answers))


def shortest_sequences(answers: Answers) -> list[Answers]:
    """The last step alone, and then after only the first."""
    last = len(answers) - 1
    return [_only_steps(answers, kept) for kept in ([last], [0, last])[: max(last, 0)]]


def _only_steps(answers: Answers, kept: Sequence[int]) -> Answers:
    first, *later = ({**answers[0], **answers[index]} for index in kept)
    return first, *(changes(first, one) for one in later)


def _candidates(drawn: Drawn) -> list[Answers]:
    answers, count = drawn.answers, len(drawn.answers)
    found = [_only_steps(answers, [i for i in range(count) if i != dropped]) for dropped in range(count - 1)]
    for step, choices in enumerate(drawn.choices):
        own = {name: choice for name, choice in choices.items() if step == 0 or name in answers[step]}
        found += [
            (*answers[:step], {k: v for k, v in answers[step].items() if k != name}, *answers[step + 1 :])
            for name in own
            if step
        ]
        # The boldest edit of every answer before the second of any, in case the round has no room for all.
        groups = [list(group) for _, group in itertools.groupby(edits.simpler(own), key=lambda edit: [*edit])]
        found += [_edited(answers, edit, step) for row in itertools.zip_longest(*groups) for edit in row if edit]
    return found


def _combined(answers: Answers, winners: Sequence[Answers]) -> list[Answers]:
    """The last round's other successes, laid on top of the best: all of them, and then half."""
    found = []
    for some in (winners, winners[: len(winners) // 2], winners[len(winners) // 2 :]):
        merged = answers
        for winner in reversed(some):
            if len(winner) == len(answers):
                merged = tuple({**one, **_no_larger(one, edit)} for one, edit in zip(merged, winner, strict=True))
        found.append(merged)
    return found


def _no_larger(answers: edits.Edit, edit: edits.Edit) -> edits.Edit:
    """Two edits of one shape shrink different dimensions; keep both."""
    merged = dict(edit)
    for name, value in edit.items():
        if name.endswith(" sizes") and isinstance(old := answers.get(name), tuple):
            merged[name] = tuple(map(min, old, value)) if len(old) == len(value) else old
    return merged
