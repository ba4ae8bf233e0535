"""Finds the first subgraph of a traced model that fails alone, and the fewest of its calls that still do."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from difftest.core.case import Case, Values
from difftest.core.finding import Sample
from difftest.core.fingerprint import Symptom
from difftest.core.verdict import Verdict
from difftest.engine.execution.trials import Failure, Result, Trial
from difftest.engine.model import subgraphs
from difftest.engine.model.subgraphs import Subgraph
from difftest.engine.model.tracing import Trace
from difftest.engine.reduce.reducer import symptom
from difftest.engine.workers.client import ExecutorClient
from difftest.strategies.generators import Drawn

# For the subgraphs of one build, each of which is held in float64 several times over.
_MOST_ELEMENTS = 1 << 24


@dataclass(frozen=True, slots=True)
class Located:
    """A subgraph that fails alone."""

    subgraph: Subgraph
    failure: Failure


class Locator:
    """Judges a trace's subgraphs for `Diagnosis`. If time runs out, `best` and `statuses` hold what was learnt."""

    def __init__(self, client: ExecutorClient, trace: Trace, whole: Verdict, among: Sequence[int] = ()) -> None:
        """`among` are the calls of a layer that is known to be wrong. Then no others are looked at."""
        self._client, self._trace, self._whole, self._among = client, trace, whole, among
        self._gradients = whole.kind == "gradient"
        self._tried: set[tuple[Subgraph, bool]] = set()
        self.best: Located | None = None
        self.statuses: dict[Subgraph, str] = {}

    def search(self) -> None:
        trace = self._trace
        pairs = subgraphs.pairs(trace)
        self.best = self._first([pair for pair in pairs if not self._among or pair[-1] in self._among])
        if self._among:
            self.best = self.best or self._first([tuple(self._among)] if len(self._among) > 1 else [])
        elif self._whole.status != "fail":
            # A call alone may be judged where two together cannot, as when the first draws random numbers.
            self.best = self.best or self._first([(index,) for index in self.unjudged()])
        else:
            self.best = self.best or self._first(subgraphs.windows(trace)) or self._first(subgraphs.whole(trace))
            if not (self.best or self._gradients) and self._client.traits.gradients and trace.requires_grad:
                self._gradients = True  # a compiler makes another forward when there is to be a backward
                self.best = self._first(subgraphs.windows(trace))
        while self.best and (
            found := next(filter(None, map(self._first, subgraphs.shorter(self.best.subgraph))), None)
        ):
            self.best = found

    def unjudged(self) -> list[int]:
        """The calls that are in no subgraph that passed."""
        passed = {index for subgraph, status in self.statuses.items() if status == "pass" for index in subgraph}
        return [index for index in range(len(self._trace)) if index not in passed]

    def _first(self, candidates: Sequence[Subgraph]) -> Located | None:
        fresh = [subgraph for subgraph in dict.fromkeys(candidates) if (subgraph, self._gradients) not in self._tried]
        self._tried.update((subgraph, self._gradients) for subgraph in fresh)
        for batch in self._batches(fresh):
            # Layers repeat, and subgraphs of one signature need only one build.
            groups: dict[Case, list[Subgraph]] = {}
            for subgraph, (case, _) in batch.items():
                groups.setdefault(case, []).append(subgraph)
            trials = [_trial(case, [batch[subgraph][1] for subgraph in group]) for case, group in groups.items()]
            results = dict(self._client.examine(trials))
            suspects = [
                subgraph for at, group in enumerate(groups.values()) for subgraph in self._note(group, results.get(at))
            ]
            for subgraph in sorted(suspects, key=fresh.index):
                case, values = batch[subgraph]
                result = self._client.run(_trial(case, [values]))  # batching changes fusion
                if self._note([subgraph], result):
                    return Located(subgraph, result.failures[0])
        return None

    def _batches(self, candidates: Sequence[Subgraph]) -> Iterator[dict[Subgraph, tuple[Case, Values]]]:
        batch: dict[Subgraph, tuple[Case, Values]] = {}
        sizes = Counter[Case]()
        for subgraph in candidates:
            case, _ = batch[subgraph] = self._trace.cut(subgraph, self._gradients)
            sizes[case] = sum(item.elements for item in case.inputs)
            if len(sizes) >= self._client.traits.batch or sizes.total() >= _MOST_ELEMENTS:
                yield batch
                batch, sizes = {}, Counter()
        if batch:
            yield batch

    def _note(self, group: Sequence[Subgraph], result: Result | None) -> Sequence[Subgraph]:
        """Records a trial's result, and gives the subgraphs that may fail as the model does.

        A trial ends at its first failure, so the subgraphs after that one are suspects too.
        """
        if result is None:
            return ()
        if result.failures and symptom(result.failures[0]).could_explain(Symptom.of(self._whole, None)):
            before = result.counts.total() - 1
            self.statuses |= dict.fromkeys(group[:before], "pass" if result.counts["pass"] == before else "undecided")
            return group[before:]
        self.statuses |= dict.fromkeys(group, "pass" if result.counts["pass"] == len(group) else "undecided")
        return ()


def _trial(case: Case, values: Sequence[Values]) -> Trial:
    return Trial.of(Drawn(case.ops[-1], case), [Sample(given, users=True) for given in values])
