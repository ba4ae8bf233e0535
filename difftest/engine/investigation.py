"""From a failure to a finding: confirm it alone, reduce it, learn its triggers and place the blame."""

import contextlib
import time
from dataclasses import dataclass, replace

from difftest.core.finding import INTENDED, Finding, new_id
from difftest.core.verdict import same_kind
from difftest.engine import reducer
from difftest.engine.bench import Bench
from difftest.engine.reducer import Reducer
from difftest.engine.sandbox import Died, OutOfTime
from difftest.engine.trials import Failure, Trial
from difftest.strategies.generators import Drawn

# No one finding may hold up the rest for longer than about this.
_SECONDS = 90.0
# While a hang is reduced, a run that takes this long is taken to hang. The result is confirmed in full.
_HANG_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Lead:
    """A finding with the failure behind it, from which it can be reduced."""

    finding: Finding
    failure: Failure


def draft(backend: str, failure: Failure) -> Finding:
    case, stem = failure.case, failure.stem
    name = new_id(backend, stem, failure.verdict.kind, case)
    return Finding(
        name, backend, failure.ops, stem, failure.verdict, failure.features, case, failure.sample, case.elements
    )


def isolate(bench: Bench, failure: Failure) -> Failure:
    """A program's failure with as few calls as show it. Only then can it be told from other findings."""
    search = Reducer(bench, failure, time.monotonic() + _SECONDS)
    with contextlib.suppress(Died):
        search.shrink_calls()
    return replace(search.best, value_class=failure.value_class, batch=failure.batch, ticket=failure.ticket)


def confirm(bench: Bench, lead: Lead) -> Lead:
    """The lead as it fails alone, or marked flaky if it does not."""
    finding = replace(lead.finding, setup=bench.description["setup"], environment=bench.description["environment"])
    first = lead.failure
    for warmed in (False, True):
        for drawn in _shortest_first(bench, first):
            if bench.traits.batch == 1:
                bench.host.close()  # a kernel may have kept something from its earlier calls
            for failure in bench.one(Trial.of(drawn, [first.sample], explain=True, warmed=warmed)).failures:
                if warmed:
                    message = f"after a call with other values, {failure.verdict.message}"
                    failure = replace(failure, verdict=replace(failure.verdict, message=message))
                failure = replace(failure, value_class=first.value_class)
                finding = _showing(replace(finding, confirmed=True, setup=finding.setup | {"warmed": warmed}), failure)
                return Lead(_proved(bench, finding, run=False), failure)
        if bench.traits.batch > 1:
            break
    return Lead(_proved(bench, replace(finding, flaky=True), run=False), first)


def _shortest_first(bench: Bench, failure: Failure) -> list[Drawn]:
    drawn, shorter = failure.drawn, reducer.shortest_sequences(failure.drawn.answers)
    return [*filter(None, bench.ask("replay", drawn.op, shorter) if shorter else ()), drawn]


def reduce(bench: Bench, lead: Lead, isolated: bool = False) -> Finding:
    """Whatever has been learnt when time runs out is kept. `isolated` says that `isolate` has been at it."""
    finding, warmed = lead.finding, bool(lead.finding.setup.get("warmed"))
    search = Reducer(bench, lead.failure, time.monotonic() + _SECONDS, warmed)
    with contextlib.suppress(OutOfTime, Died):
        with bench.impatient(_HANG_SECONDS if finding.kind == "hang" else float("inf")):
            if not isolated:
                search.shrink_calls()
            search.shrink_signature()
            if not _settle(bench, search, warmed, quick=finding.kind == "hang"):
                return finding
            search.shrink_values()
            if search.take_a_piece():  # the simplest values may show what the first ones did not
                search.shrink_signature()
                search.shrink_values()
        if not _settle(bench, search, warmed):
            return finding
        reduced = _showing(replace(finding, reduced=bool(lead.failure.drawn.answers)), search.best)
        finding = _proved(bench, _remembering(reduced, finding), run=False)
        with bench.impatient(_HANG_SECONDS if finding.kind == "hang" else float("inf")):
            finding = replace(finding, triggers=search.learn())
        finding = replace(finding, models=bench.ask("models", finding.op, finding.triggers)[0])
        finding = replace(finding, blame=_blame(bench, search, finding))
        finding = _proved(bench, _excused(bench, finding, finding.blame), run=True)
        site = bench.ask("site", finding)[0]
        finding = _excused(bench, replace(finding, site=site), site)
    return finding


def _excused(bench: Bench, finding: Finding, place: str) -> Finding:
    deliberate = place in bench.description["deliberate"]
    return replace(finding, known=True, cause=f"{INTENDED}{place}") if deliberate else finding


def _settle(bench: Bench, search: Reducer, warmed: bool, quick: bool = False) -> bool:
    """Go back along the chain to the smallest failure that stands alone, as against in a batch."""
    while search.chain and not quick:
        best = search.best
        if warmed:
            bench.host.close()
        result = bench.one(Trial.of(best.drawn, [best.sample], explain=True, warmed=warmed))
        if result.failures and search.is_same(result.failures[0]):
            search.chain[-1] = replace(result.failures[0], value_class=best.value_class)
            return True
        if len(search.chain) == 1:
            return False
        del search.chain[max(len(search.chain) // 2, 1) :]
    return True


def _blame(bench: Bench, search: Reducer, finding: Finding) -> str:
    names, best = bench.description["layers"], search.best
    suspects = bench.ask("suspects", finding)
    for layer in suspects:
        result = bench.one(Trial.of(best.drawn, [best.sample]), layer, quick=True)
        if result.counts["pass"] or result.counts["undecided"]:
            return str(names[layer])
        same = result.failures and same_kind(result.failures[0].verdict.kind, best.verdict.kind)
        if not same and names[layer] not in bench.description["deliberate"]:  # it cannot run without this layer
            return " or ".join([*(names[one] for one in suspects if one >= layer), names[-1]])
    return str(names[-1]) if names else ""


def _showing(finding: Finding, failure: Failure) -> Finding:
    verdict = failure.verdict
    if finding.setup.get("warmed"):
        prefix = "" if verdict.message.startswith("after a call") else "after a call with other values, "
        verdict = replace(verdict, kind="nondeterminism", message=prefix + verdict.message)
    case = failure.case
    return replace(
        finding,
        ops=failure.ops,
        stem=failure.stem,
        verdict=verdict,
        features=failure.features,
        case=case,
        sample=failure.sample,
        elements=case.elements,
    )


def _remembering(reduced: Finding, unreduced: Finding) -> Finding:
    before = unreduced.verdict.evidence
    evidence = replace(reduced.verdict.evidence, unreduced_errors=before.errors, unreduced_sizes=before.sizes)
    return replace(reduced, verdict=replace(reduced.verdict, evidence=evidence))


def _proved(bench: Bench, finding: Finding, run: bool) -> Finding:
    files, caveat = bench.ask("prove", finding, run)[0]
    return replace(finding, files=files, caveat=caveat)
