"""Subgraphs: a few of a traced model's calls, to be judged alone on their real arguments."""

from collections.abc import Iterator, Sequence

from difftest.engine.model.tracing import Trace

# Places in the trace, in order.
Subgraph = tuple[int, ...]
# Room for a call with several operands, each of which has come through a few views.
_MOST_AROUND = 16
# Longer than the patterns that compilers match, of which attention written out is about the longest.
WINDOW = 24


def pairs(trace: Trace) -> list[Subgraph]:
    """Each computing call, with the computing calls that feed it and the views and casts between.

    So every two calls that could fuse share a subgraph, and none is long enough for the budget to lose its power.
    """
    found: list[Subgraph] = []
    covered: set[int] = set()
    for last in reversed(range(len(trace))):
        if last in covered and not trace.traced[last].computes:
            continue
        kept, edge = {last}, [*trace.graph.feeders[last]]
        while edge and len(kept) < _MOST_AROUND:
            index = edge.pop(0)
            kept.add(index)
            if not trace.traced[index].computes:
                edge += trace.graph.feeders[index]
        covered |= kept
        found.append(tuple(sorted(kept)))
    return found[::-1]


def windows(trace: Trace) -> list[Subgraph]:
    """Runs of calls in the order in which they were made, each overlapping the next by half."""
    starts = range(0, max(len(trace) - WINDOW // 2, 1), WINDOW // 2)
    return [tuple(range(start, min(start + WINDOW, len(trace)))) for start in starts]


def whole(trace: Trace) -> list[Subgraph]:
    return [tuple(range(len(trace)))] if len(trace) > WINDOW else []


def shorter(subgraph: Subgraph) -> Iterator[Sequence[Subgraph]]:
    """Rounds of candidates, the boldest first. Where building is the cost, a round is one build."""
    count = len(subgraph)
    if count <= WINDOW // 2:
        runs = [subgraph[start : start + size] for size in (1, 2, 3) for start in range(count - size + 1)]
        yield [run for run in runs if len(run) < count]
    else:
        for size in (count // 2, count * 3 // 4):
            yield [subgraph[start : start + size] for start in (0, (count - size) // 2, count - size)]
    step = max(count // 8, 1)
    yield [subgraph[:start] + subgraph[start + step :] for start in range(0, count, step) if count > step]
