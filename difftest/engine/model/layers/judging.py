"""Each layer's error on a backend: all that has built up by then, and what the layer adds to its own inputs."""

from difftest.core.layers import Layer
from difftest.core.tolerances import Tolerances
from difftest.engine.model.layers.recording import Recording, Seen
from difftest.oracles.budget import distances, layers

# Accusing a layer takes replays. Past this many wrong ones, the reader knows enough.
_MOST_ACCUSED = 4


def may_accuse_more(rows: dict[int, Layer]) -> bool:
    return sum(row.wrong for row in rows.values()) < _MOST_ACCUSED


def table(recording: Recording, seen: Seen, tolerances: Tolerances, accuse: bool = True) -> dict[int, Layer]:
    """A row for each tap that the backend showed, by the tap's index.

    A layer is judged on the backend's own values of the taps before it, so no earlier error is held against it.
    """
    rows: dict[int, Layer] = {}
    for index, actual in sorted(seen.items()):
        tap = recording.taps[index]
        if tap.view.storage in recording.random:
            continue
        expected, eager = recording.in_float64(index, seen), recording.on_eager(index, seen)
        terms, limit, wrong = tolerances.terms(tap.view.dtype), None, False
        suspect = layers.suspect(actual, eager, expected, tap.view.dtype)
        if suspect and accuse and may_accuse_more(rows):
            limit, wrong = layers.assess(recording.cut(index, seen), tap.view, actual, eager, terms)
        whole = distances.between(actual, recording.reference[index])
        eagers = distances.between(tap.eager, recording.reference[index])
        added = distances.noise(actual, expected), distances.noise(eager, expected)
        first, name = recording.merged(index, seen)[0], recording.name(index)
        name = name if first == index else f"{recording.taps[first].path} to {name}"
        rows[index] = Layer(name, recording.taps[first].module, whole, eagers, *added, limit, suspect, wrong)
    return rows
