"""A verdict on a model as one self-contained page, with a plot of the error by layer."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from difftest.core import layers
from difftest.core.layers import Layer
from difftest.core.verdict import Verdict
from difftest.report import page

WIDTH, HEIGHT = 1040, 190  # of a plot, without its labels
_MOST_TICKS = 7


class Point(NamedTuple):
    """One layer in a plot."""

    x: float
    backend: float
    eager: float
    layer: Layer


class Plot(NamedTuple):
    """Two errors of each layer on a logarithmic scale."""

    title: str
    points: list[Point]
    ticks: list[tuple[float, str]]


def render(title: str, verdict: Verdict) -> str:
    plots = [
        _plot("Error so far", verdict.layers, lambda layer: (layer.backend.noise, layer.eager.noise)),
        _plot("Error that each layer adds", verdict.layers, lambda layer: (layer.added, layer.eager_added)),
    ]
    templates = page.templates()
    templates.filters["figure"] = layers.figure
    return templates.get_template("model.html").render(
        title=title, verdict=verdict, plots=plots, width=WIDTH, height=HEIGHT
    )


def _plot(title: str, rows: Sequence[Layer], errors: Callable[[Layer], tuple[float, float]]) -> Plot:
    """An error of zero lies on the bottom line, and an infinite one on the top line."""
    powers = [math.log10(error) for layer in rows for error in errors(layer) if 0 < error < math.inf] or [-8.0]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def y(error: float) -> float:
        power = min(math.log10(error), high) if error > 0 else low
        return round(HEIGHT * (high - power) / (high - low), 1)

    points = []
    for index, layer in enumerate(rows):
        backend, eager = errors(layer)
        points.append(Point(round(WIDTH * (index + 0.5) / len(rows), 1), y(backend), y(eager), layer))
    ticks = range(high, low - 1, -math.ceil((high - low) / _MOST_TICKS))
    return Plot(title, points, [(y(10.0**power), f"1e{power}" if power else "1") for power in ticks])
