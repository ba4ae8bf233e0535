"""Finds the first stretch of a traced model that fails alone, and the fewest of its calls that still do."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from difftest.core.case import Case, Values
from difftest.core.finding import Sample
from difftest.core.verdict import LOUD, Verdict, same_kind
from difftest.engine import stretches
from difftest.engine.bench import Bench
from difftest.engine.stretches import Stretch
from difftest.engine.tracing import Trace
from difftest.engine.trials import Failure, Result, Trial
from difftest.strategies.generators import Drawn

# For the stretches of one build, each of which is held in float64 several times over.
_MOST_ELEMENTS = 1 << 24


@dataclass(frozen=True, slots=True)
class Located:
    stretch: Stretch
    failure: Failure


class Locator:
    """Whatever it has learnt stays in `best` and `statuses` when its bench runs out of time."""

    def __init__(self, bench: Bench, trace: Trace, whole: Verdict) -> None:
        self._bench, self._trace, self._whole = bench, trace, whole
        self._gradients = whole.kind == "gradient"
        self._tried: set[tuple[Stretch, bool]] = set()
        self.best: Located | None = None
        self.statuses: dict[Stretch, str] = {}

    def search(self) -> None:
        trace = self._trace
        self.best = self._first(stretches.pairs(trace))
        if self._whole.status != "fail":
            # A call alone may be judged where two together cannot, as when the first draws random numbers.
            self.best = self.best or self._first([(index,) for index in self.unjudged()])
        else:
            self.best = self.best or self._first(stretches.windows(trace)) or self._first(stretches.whole(trace))
            if not (self.best or self._gradients) and self._bench.traits.gradients and trace.requires_grad:
                self._gradients = True  # a compiler makes another forward when there is to be a backward
                self.best = self._first(stretches.windows(trace))
        while self.best and (found := next(filter(None, map(self._first, stretches.shorter(self.best.stretch))), None)):
            self.best = found

    def unjudged(self) -> list[int]:
        """The calls that are in no stretch that passed."""
        passed = {index for stretch, status in self.statuses.items() if status == "pass" for index in stretch}
        return [index for index in range(len(self._trace)) if index not in passed]

    def _first(self, candidates: Sequence[Stretch]) -> Located | None:
        fresh = [one for one in dict.fromkeys(candidates) if (one, self._gradients) not in self._tried]
        self._tried.update((one, self._gradients) for one in fresh)
        for batch in self._batches(fresh):
            # Layers repeat, and stretches of one signature need only one build.
            groups: dict[Case, list[Stretch]] = {}
            for stretch, (case, _) in batch.items():
                groups.setdefault(case, []).append(stretch)
            trials = [_trial(case, [batch[one][1] for one in group]) for case, group in groups.items()]
            results = dict(self._bench.examine(trials))
            suspects = [one for at, group in enumerate(groups.values()) for one in self._note(group, results.get(at))]
            for stretch in sorted(suspects, key=fresh.index):
                case, values = batch[stretch]
                result = self._bench.one(_trial(case, [values]))  # batching changes fusion
                if self._note([stretch], result):
                    return Located(stretch, result.failures[0])
        return None

    def _batches(self, candidates: Sequence[Stretch]) -> Iterator[dict[Stretch, tuple[Case, Values]]]:
        batch: dict[Stretch, tuple[Case, Values]] = {}
        sizes = Counter[Case]()
        for stretch in candidates:
            case, _ = batch[stretch] = self._trace.cut(stretch, self._gradients)
            sizes[case] = sum(item.elements for item in case.inputs)
            if len(sizes) >= self._bench.traits.batch or sizes.total() >= _MOST_ELEMENTS:
                yield batch
                batch, sizes = {}, Counter()
        if batch:
            yield batch

    def _note(self, group: Sequence[Stretch], result: Result | None) -> Sequence[Stretch]:
        """Those of a trial's stretches that may fail as the model does. A trial ends at its first failure."""
        if result is None:
            return ()
        if result.failures and self._is_the_models(result.failures[0].verdict):
            before = result.counts.total() - 1
            self.statuses |= dict.fromkeys(group[:before], "pass" if result.counts["pass"] == before else "undecided")
            return group[before:]
        self.statuses |= dict.fromkeys(group, "pass" if result.counts["pass"] == len(group) else "undecided")
        return ()

    def _is_the_models(self, verdict: Verdict) -> bool:
        """Cutting can bring out another bug, such as an error on an input that was an intermediate."""
        whole = self._whole
        if whole.kind == "error":
            return verdict.kind == "error" and verdict.evidence.actual == whole.evidence.actual
        if whole.kind in LOUD:
            return verdict.kind == whole.kind
        return (
            same_kind(verdict.kind, "value")
            or verdict.kind == whole.kind
            or (whole.status == "fail" and verdict.kind in ("dtype", "shape", "mutation"))
        )


def _trial(case: Case, values: Sequence[Values]) -> Trial:
    return Trial.of(Drawn(case.ops[-1], case), [Sample(one, users=True) for one in values])
