"""Cutting a model's forward calls into small connected cases, from which programs can start."""

import itertools
from collections.abc import Iterable, Sequence

from difftest.core import cuts
from difftest.core.case import Case, Input
from difftest.core.record import Subgraph, TensorSpec
from difftest.corpus.wiring import Wiring

FEWEST_CALLS, MOST_CALLS = 2, 12
# Calls take turns at these lengths, so a layer that repeats is cut in another way each time.
_LENGTHS = (2, 5, 3, 8, 4, MOST_CALLS, 6)
# For one recording. A model has few kinds of layer, so more would only be other cuts of the same ones.
_KEPT = 256
# Autograd detaches what it saves for the backward, which the user's code did not ask for.
_AUTOGRAD = "aten.detach.default"


def cut(model: str, wiring: Wiring) -> list[Subgraph]:
    """One around each call, distinct by operators and wiring."""
    graph = cuts.Graph(wiring.calls)
    unasked = {i for i, call in enumerate(graph.calls) if call.target == _AUTOGRAD and not graph.readers[i]}
    found: dict[object, Subgraph] = {}
    for start, length in zip(range(len(graph.calls)), itertools.cycle(_LENGTHS)):
        if start not in unasked and len(kept := _grown(graph, start, length, unasked)) >= FEWEST_CALLS:
            piece = graph.cut(kept)
            if (form := cuts.form(piece.calls)) not in found:
                found[form] = Subgraph(model, piece.case(inputs(wiring.specs[ref] for ref in piece.sources)))
    return _spread(list(found.values()), _KEPT)


def inputs(specs: Iterable[TensorSpec]) -> list[Input]:
    return [Input(f"x{index}", one.dtype, one.sizes, one.strides, 0, index) for index, one in enumerate(specs)]


def links(case: Case) -> set[tuple[str, str]]:
    """Each pair of operators of which the first feeds the second."""
    feeders = cuts.Graph(case.calls).feeders
    return {(case.ops[feeder], op) for op, found in zip(case.ops, feeders, strict=True) for feeder in found}


def _grown(graph: cuts.Graph, start: int, length: int, barred: set[int]) -> set[int]:
    """The calls that were made nearest in time come first, since a compiler is likeliest to fuse those."""
    kept, edge = {start}, graph.neighbours(start) - barred
    while edge and len(kept) < length:
        nearest = min(edge, key=lambda index: (abs(index - start), index))
        kept.add(nearest)
        edge = (edge | graph.neighbours(nearest)) - kept - barred
    return kept


def _spread(found: Sequence[Subgraph], most: int) -> list[Subgraph]:
    return [found[index * len(found) // most] for index in range(most)] if len(found) > most else list(found)
