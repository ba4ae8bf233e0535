"""Tells which finding a failing program meets again, without cutting the program down.

That would take a few dozen builds, and most programs that fail late in a campaign fail for a cause that it has met.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from difftest.core.context.data import FEATURE_PREFIX
from difftest.core.finding import Finding
from difftest.core.fingerprint import Fingerprint, kin
from difftest.core.runtime.children import logged
from difftest.core.triggers import Features
from difftest.core.verdict import LOUD
from difftest.engine.execution.trials import Failure
from difftest.engine.reduce.reducer import symptom
from difftest.engine.triage import investigation, matching, ranking
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Died
from difftest.semantics import operators

# The findings that a backend could meet again, each with one of its fingerprints.
Candidates = Sequence[tuple[Finding, Fingerprint]]
# An error, or a copy that is lost, is the same at one site whatever the sizes and values.
_TOLD_BY_SITE = ("error", "alias")


def explaining(candidates: Candidates, failure: Failure) -> Finding | None:
    """The finding that already says that some calls of the program are wrong, or that has its site."""
    seen = symptom(failure)
    for finding, known in candidates:
        if known.symptom.could_spread_to(seen) and any(map(known.holds, _parts(known, failure))):
            return finding
    for finding in _alike(candidates, failure):
        if matching.one_site(finding.analysis.site, failure.site) or _names_a_shared_call(finding, failure):
            return finding
    return None


def located(client: ExecutorClient, candidates: Candidates, failure: Failure) -> Failure:
    """The failure with its site, if no finding explains it without, and the backend can name one cheaply."""
    if failure.verdict.kind not in LOUD and not explaining(candidates, failure):
        suspects = {finding.analysis.site for finding in _alike(candidates, failure)}
        with logged(Died):
            site = client.call(Executor.locate, investigation.draft(client.backend, failure), suspects)
            return replace(failure, site=site)
    return failure


def _parts(fingerprint: Fingerprint, program: Failure) -> Iterator[Features]:
    """The features of whatever in a failed program calls the fingerprint's operators."""
    wanted = kin(fingerprint.stem)
    in_context = any(trigger.feature.startswith(FEATURE_PREFIX) for trigger in fingerprint.conditions or ())
    if in_context and wanted.removesuffix("+program") == operators.stem(operators.STAND_IN):
        yield program.features  # any call goes wrong in that context
    elif wanted.endswith("+program"):
        if {kin(operators.stem(op)) for op in program.ops} >= set(wanted.split("+")[:-1]):
            yield program.features
    else:
        yield from (part.features for part in program.parts if kin(operators.stem(part.case.ops[0])) == wanted)


def _alike(candidates: Candidates, failure: Failure) -> Iterator[Finding]:
    """The findings that would take the failure in if it had their site. One of a better rank is always reduced."""
    seen, rank = symptom(failure), ranking.rank_of(failure)
    for finding, known in candidates:
        learnt = known.conditions is not None and known.symptom.covers(seen)
        if learnt and (seen.kind in _TOLD_BY_SITE or (finding.rank <= rank and known.holds(failure.features))):
            yield finding


def _names_a_shared_call(finding: Finding, failure: Failure) -> bool:
    """An error of native code has no site, but may say in which operator it was raised."""
    if finding.kind != "error" or finding.analysis.site or failure.site:
        return False
    shared = {*map(operators.stem, finding.observed.ops)} & {*map(operators.stem, failure.ops)}
    return any(f" {stem.replace('_', ' ').strip()} " in f" {finding.symptom.error} " for stem in shared)
