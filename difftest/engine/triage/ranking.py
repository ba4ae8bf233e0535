"""Ranks a finding by test: of all its cases that failed, the one that a user is likeliest to meet decides."""

from dataclasses import replace

from difftest.core import ranks
from difftest.core.finding import Finding
from difftest.core.ranks import Rank
from difftest.engine.execution.trials import Failure
from difftest.engine.reduce.passes import values
from difftest.engine.reduce.reducer import Reducer, size
from difftest.repro import description, reproducer, titles
from difftest.strategies.tensor.values import Recipe

_MOST_TO_CONFIRM = 2  # each costs a build


def rank_of(failure: Failure) -> Rank:
    return ranks.of_failure(failure.verdict, failure.features, failure.case)


def on_ordinary_values(reducer: Reducer) -> Failure | None:
    """A better failure of the same program, if it needs no edge values. A miswired program fails on any."""
    best = reducer.best
    if len(best.ops) == 1 or rank_of(best) is not Rank.EDGE:
        return None
    failures = reducer.run(Recipe("ordinary", best.sample.seed)).failures
    return next((failure for failure in failures if rank_of(failure) < Rank.EDGE), None)


def everyday(reducer: Reducer) -> Failure | None:
    """A failure of a better rank than the smallest has, with simple values, and confirmed alone."""
    best = reducer.best
    better = [failure for failure in reducer.alike if failure.ops == best.ops and rank_of(failure) < rank_of(best)]
    better.sort(key=lambda failure: (rank_of(failure), size(failure.drawn) if failure.drawn.answers else ()))
    for failure in better[:_MOST_TO_CONFIRM]:
        narrowed = _KeepingRank(reducer.client, failure, reducer.until, reducer.warmed)
        if narrowed.confirm_smallest():
            values.simplest(narrowed)
            return narrowed.best if narrowed.confirm_smallest() else None
    return None


def raised_by(finding: Finding, other: Finding) -> Finding:
    """The finding with the better rank of another case of its cause, and that case as its example."""
    example = other.analysis.example or titles.example(other)
    if other.id != finding.id:  # a duplicate has triggers of its own
        example = replace(example, lines=(*example.lines, f"triggers: {description.when(other)}"))
    script = reproducer.as_everyday(other.analysis.files)
    files = {name: text for name, text in finding.analysis.files.items() if name != reproducer.EVERYDAY} | script
    return finding.with_analysis(tested_rank=other.rank, example=example, files=files)


class _KeepingRank(Reducer):
    """A reducer that takes no step to a worse rank."""

    def keeps(self, failure: Failure) -> bool:
        return super().keeps(failure) and rank_of(failure) <= rank_of(self.chain[0])
