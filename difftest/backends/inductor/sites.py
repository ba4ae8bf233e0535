"""Names the pattern, pass, decomposition or lowerings without which a failure goes away. An empty name is unknown.

It switches off what `CompilerBisector` does, but by name, and without generating code where the failure needs none.
"""

from collections.abc import Collection, Sequence

from difftest.backends.builds import Retry
from difftest.backends.inductor import rewrites, stages
from difftest.backends.inductor.rewrites import DECOMPOSITIONS, LOWERINGS, PASSES, PATTERNS
from difftest.core.case import Case
from difftest.core.finding import Finding
from difftest.core.ranks import Rank
from difftest.core.summary import Rewrite
from difftest.semantics import operators

# Each costs a whole build.
_MOST_LOWERINGS = 10
_WORDS = {PATTERNS: "the pattern", PASSES: "the pass", DECOMPOSITIONS: "the decomposition of"}


def in_decompositions(retry: Retry) -> str:
    """The innermost decomposition that the failure needs."""
    with stages.GRAPH_PASSES.entered():
        return _first_needed(retry, _used(retry), DECOMPOSITIONS)


def in_inductor(case: Case, retry: Retry) -> str:
    """A pattern is more telling than the pass that applies it, and the last pass than those that set the scene."""
    with stages.GRAPH_PASSES.entered():
        used = _used(retry)
        if site := _pattern(case, retry, used) or _first_needed(retry, used, PASSES):
            return site
    used = _used(retry)
    return _pattern(case, retry, used) or _lowerings(retry, [r for r in used if r.kind == LOWERINGS])


def unreduced(finding: Finding, retry: Retry, suspects: Collection[str]) -> str:
    """One pass has many bugs, so it is named only for a failure that is not worth reducing to tell which."""
    assert finding.observed.case is not None
    if site := of_a_late_write(finding):
        return site
    with stages.GRAPH_PASSES.entered():
        used = _used(retry)
        passes = [rewrite for rewrite in used if finding.rank >= Rank.SLIGHT and _name(rewrite) in suspects]
        return _pattern(finding.observed.case, retry, used) or _first_needed(retry, passes, PASSES)


def of_a_late_write(finding: Finding) -> str:
    written = finding.observed.verdict.evidence.late_write
    return f"a saved {written[0]} that is not checked for writes" if written else ""


def in_autograd(retry: Retry) -> str:
    """By default the backward is traced under the autocast of the forward's call, which eager's is not run under."""
    from torch._functorch import config

    with config.patch(backward_pass_autocast="off"):
        return "the backward, traced under the forward's autocast" if retry() == "pass" else ""


def _used(retry: Retry) -> list[Rewrite]:
    """What a build uses, latest first. Nothing, if the failure does not show in it."""
    with rewrites.watched() as seen:
        return [*reversed(seen.order)] if retry() == "fail" else []


def _without(retry: Retry, off: Collection[Rewrite]) -> str:
    with rewrites.watched(off):
        return retry()


def _name(rewrite: Rewrite) -> str:
    return f"{_WORDS.get(rewrite.kind)} {rewrite.name}"


def _first_needed(retry: Retry, used: Sequence[Rewrite], kind: str) -> str:
    return next((_name(r) for r in used if r.kind == kind and _without(retry, [r]) == "pass"), "")


def _pattern(case: Case, retry: Retry, used: Sequence[Rewrite]) -> str:
    """A pattern has a bug for each argument that it overlooks, so the site names those that are unusual."""
    site, unusual = _first_needed(retry, used, PATTERNS), set[str]()
    for call in case.calls if site else ():
        op = str(call.target)
        names = operators.usual_arguments(op, operators.named_arguments(call))
        unusual.update(f"{operators.stem(op)}'s {name}" for name in names)
    return f"{site}, given {' and '.join(sorted(unusual))}" if unusual else site


def _lowerings(retry: Retry, lowered: Sequence[Rewrite]) -> str:
    """The fewest lowerings that fail when all other operators run as ATen's kernels.

    To name the first without which it passes would blame any neighbour that a faulty kernel has to be fused with.
    """
    if not 0 < len(lowered) <= _MOST_LOWERINGS or _without(retry, lowered) != "pass":
        return ""
    off: list[Rewrite] = []
    for rewrite in reversed(lowered):
        if len(off) + 1 < len(lowered) and _without(retry, [*off, rewrite]) == "fail":
            off.append(rewrite)
    names = sorted(rewrite.name for rewrite in lowered if rewrite not in off)
    return f"the lowering of {' with '.join(names)}"
