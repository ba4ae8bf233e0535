"""Cutting a model's forward calls into small connected cases, from which programs can start."""

import itertools

from difftest.core import cuts
from difftest.core.record import Subgraph
from difftest.corpus import stored_subgraphs
from difftest.corpus.limits import FEWEST_CALLS, MOST_CALLS
from difftest.corpus.recorder.wiring import Wiring

# Cuts cycle through these lengths, so a layer that repeats is cut in another way each time.
_LENGTHS = (2, 5, 3, 8, 4, MOST_CALLS, 6)
# The subgraphs kept for one recording. A model has few kinds of layer, so more would only cut the same ones again.
_KEPT = 256
# Autograd detaches what it saves for the backward, which the user's code did not ask for.
_AUTOGRAD = "aten.detach.default"


def cut(model: str, wiring: Wiring) -> list[Subgraph]:
    """Cuts a subgraph around each call, and keeps those that differ in their operators or wiring."""
    graph = cuts.Graph(wiring.calls)
    unasked = {i for i, call in enumerate(graph.calls) if call.target == _AUTOGRAD and not graph.readers[i]}
    found: dict[object, Subgraph] = {}
    for start, length in zip(range(len(graph.calls)), itertools.cycle(_LENGTHS)):
        if start not in unasked and len(kept := _grown(graph, start, length, unasked)) >= FEWEST_CALLS:
            piece = graph.cut(kept)
            if (form := cuts.form(piece.calls)) not in found:
                inputs = stored_subgraphs.inputs(wiring.specs[ref] for ref in piece.sources)
                found[form] = Subgraph(model, piece.case(inputs))
    distinct, count = list(found.values()), min(len(found), _KEPT)
    return [distinct[index * len(distinct) // count] for index in range(count)]  # evenly spread over the model


def _grown(graph: cuts.Graph, start: int, length: int, barred: set[int]) -> set[int]:
    """Connected calls around `start`. The nearest in time come first, since a compiler is likeliest to fuse them."""
    kept, edge = {start}, graph.neighbours(start) - barred
    while edge and len(kept) < length:
        nearest = min(edge, key=lambda index: (abs(index - start), index))
        kept.add(nearest)
        edge = (edge | graph.neighbours(nearest)) - kept - barred
    return kept
