"""Names the pattern, pass, decomposition or lowerings without which a failure goes away. An empty name is unknown.

It switches off what `CompilerBisector` does, but by name, and without generating code where the failure needs none.
"""

from collections.abc import Collection, Sequence

from difftest.backends.builds import Retry
from difftest.backends.inductor import rewrites, stages
from difftest.backends.inductor.rewrites import DECOMPOSITIONS, LOWERINGS, PASSES, PATTERNS
from difftest.core.summary import Rewrite

# Each costs a whole build.
_MOST_LOWERINGS = 10
_WORDS = {PATTERNS: "the pattern", PASSES: "the pass", DECOMPOSITIONS: "the decomposition of"}


def in_decompositions(retry: Retry) -> str:
    """The innermost decomposition that the failure needs."""
    with stages.GRAPH_PASSES.entered():
        return _first_needed(retry, _used(retry), (DECOMPOSITIONS,))


def in_inductor(retry: Retry) -> str:
    """A pattern is more telling than the pass that applies it, and the last pass than those that set the scene."""
    with stages.GRAPH_PASSES.entered():
        if site := _first_needed(retry, _used(retry), (PATTERNS, PASSES)):
            return site
    used = _used(retry)
    return _first_needed(retry, used, (PATTERNS,)) or _lowerings(retry, [r for r in used if r.kind == LOWERINGS])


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


def _first_needed(retry: Retry, used: Sequence[Rewrite], kinds: Sequence[str]) -> str:
    for rewrite in (rewrite for kind in kinds for rewrite in used if rewrite.kind == kind):
        if _without(retry, [rewrite]) == "pass":
            return f"{_WORDS[rewrite.kind]} {rewrite.name}"
    return ""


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
