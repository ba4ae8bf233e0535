"""The figures of a verdict on a model: how far a tensor is from float64, and the table of them by layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# A printed table shows this many layers at even steps, beside those that are wrong.
_STEPS, _MOST_WRONG = 6, 4


@dataclass(frozen=True, slots=True)
class Distance:
    """How far a tensor is from its float64 reference."""

    absolute: float  # the largest error
    relative: float  # the largest error over its element's size, or over the median size if that is more
    angle: float  # one minus the cosine, which would itself print as 1
    noise: float  # the root mean square of the error, over that of the reference

    @property
    def cosine(self) -> float:
        return 1 - self.angle


@dataclass(frozen=True, slots=True)
class Layer:
    """One row of the table by layer."""

    name: str  # `module`, and for the code between its submodules which of them comes next
    module: str  # such as "layer1.0.conv2 (Conv2d)"
    backend: Distance  # all the error that has built up by here
    eager: Distance
    # The noise that this layer adds, and that eager's adds, both on the backend's values of the layers before.
    added: float
    eager_added: float
    limit: float | None = None  # the most that rounding could add; it is worked out only for a suspect
    suspect: bool = False  # whether it adds far more than eager does
    wrong: bool = False  # whether it adds more than rounding could
    # For a quantised layer, the noise that quantisation is expected to add. `limit` is then the most that it could.
    quantisation: float | None = None

    @property
    def remark(self) -> str:
        if self.wrong:
            return "wrong"
        if self.quantisation is not None:
            return ""
        return "" if not self.suspect else "far worse than eager" if self.limit is None else "rounding explains it"


def figure(number: float) -> str:
    return f"{number:.1e}" if number and math.isfinite(number) else f"{number:g}"


def decibels(noise: float) -> str:
    """A relative error as a signal-to-noise ratio."""
    return f"{-20 * math.log10(noise) + 0:.1f}" if noise > 0 else "inf"


def table(layers: Sequence[Layer]) -> list[str]:
    """The lines of a table short enough to read: the wrong layers, the one before, the worst, and steps between."""
    last = len(layers) - 1
    wrong = [index for index, layer in enumerate(layers) if layer.wrong][:_MOST_WRONG]
    worst = max(range(len(layers)), key=lambda index: layers[index].added)
    among = [index for index, layer in enumerate(layers) if layer.quantisation is not None or index == last]
    among = among if len(among) > 1 else list(range(len(layers)))
    steps = (among[round(step * (len(among) - 1) / (_STEPS - 1))] for step in range(_STEPS))
    chosen = sorted({*wrong, *(max(index - 1, 0) for index in wrong[:1]), worst, *steps})
    title = f"{len(chosen)} of {len(layers)} layers" if len(chosen) < len(layers) else "by layer"
    width = max(len(title), *(len(layers[index].name) for index in chosen))
    if any(layer.quantisation is not None for layer in layers):
        return _in_decibels(title, width, [layers[index] for index in chosen])
    lines = [
        f"{'':{width}}  {'error so far':>16}  {'error added':>16}  relative root mean square",
        f"{title:{width}}" + "  backend    eager" * 2,
    ]
    for layer in (layers[index] for index in chosen):
        figures = (layer.backend.noise, layer.eager.noise, layer.added, layer.eager_added)
        mark = f"  <- {layer.remark}" if layer.remark else ""
        lines.append(f"{layer.name:{width}}" + "".join(f"{figure(number):>9}" for number in figures) + mark)
    return lines


def _in_decibels(title: str, width: int, layers: Sequence[Layer]) -> list[str]:
    lines = [
        f"{'':{width}}  signal to noise, in dB",
        f"{title:{width}}" + "".join(f"{word:>9}" for word in ("so far", "alone", "expected", "least")),
    ]
    for layer in layers:
        allowed = (layer.quantisation, layer.limit) if layer.quantisation is not None else ()
        figures = (layer.backend.noise, layer.added, *filter(None, allowed))
        mark = f"  <- {layer.remark}" if layer.remark else ""
        lines.append(f"{layer.name:{width}}" + "".join(f"{decibels(number):>9}" for number in figures) + mark)
    return lines
