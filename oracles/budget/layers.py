"""One layer of a model, on the backend's own inputs. It is judged as a whole tensor, which no element alone allows.

The budget of an element must hold for the worst order of a sum, whose error grows with its length. Over the many
elements of a layer, roundings of unequal terms average out, and the error grows with the root of the length.
"""

import math

import torch

from difftest.core import dtypes
from difftest.core.tolerances import Terms
from difftest.oracles.budget import distances
from difftest.oracles.budget.floats import GAIN
from difftest.semantics.bounds import Reference
from difftest.semantics.reference.replay import unless
from difftest.semantics.reference.tape import Entry, Tape, View
from difftest.semantics.rounding.perturbation import Style
from difftest.semantics.rounding.replays import Rounding

# A layer is looked into when it adds this many times the error that eager adds, and is never accused for less.
FAR_WORSE = 16.0
_STYLES = (Style("random"), Style("random", -1), Style("scaled"), Style("narrow"), Style("formula"))
# The largest error of a few replays is a rougher estimate than their mean square.
_PEAK_GAIN = 4 * GAIN
_LONG, _CORNER = 16, 64  # which of an operand's dimensions are looked at for equal terms, and how much of them


def suspect(actual: torch.Tensor, eager: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether the layer is far worse than eager, over all or at its worst element."""
    (ours, signal), (theirs, _) = distances.comparable(actual, expected), distances.comparable(eager, expected)
    # Eager may happen to be exact, so it is taken to be off by a typical rounding at least.
    least = signal * (dtypes.unit(dtype) / 2)
    return any(_size(ours, p) > FAR_WORSE * max(_size(theirs, p), _size(least, p)) for p in (2, math.inf))


def assess(tape: Tape, view: View, actual: torch.Tensor, eager: torch.Tensor, terms: Terms) -> tuple[float, bool]:
    """The most relative error that rounding could add in this layer, and whether the backend added more."""
    reference = Reference(tape, [view])
    expected = reference.values[view]
    if reference.may_be_open:
        actual, eager = (torch.where(reference.open[view], expected, side) for side in (actual, eager))
    moves = [distances.comparable(eager, expected)[0]]
    for style in _STYLES:
        with unless("rounding made a computed index or divisor invalid"):
            moved = _Averaging(tape, style, reference.not_widened, terms.unit).run([view])[0]
            moves.append(distances.comparable(moved, expected)[0])
    error, signal = distances.comparable(actual, expected)
    moves.append(signal * max(dtypes.unit(view.dtype), terms.unit))
    most, peak = (terms.slack * max(_size(move, p) for move in moves) for p in (2, math.inf))
    over = _size(error, 2) > GAIN * most or _size(error, math.inf) > _PEAK_GAIN * peak
    return GAIN * most / (_size(signal, 2) or 1.0), over and suspect(actual, eager, expected, view.dtype)


def _size(flat: torch.Tensor, order: float) -> float:
    return float(torch.linalg.vector_norm(flat, order))


class _Averaging(Rounding):
    """A replay in which the roundings of a sum average out, unless its terms may be equal and so all lean one way."""

    def roundings_of_sum(self, entry: Entry) -> float:
        floats = [view for view in entry.reads if view.dtype.is_floating_point and view.shape.numel() >= _LONG]
        products = entry.properties.contracted or entry.properties.convolves
        operands = [view for view in floats if len(view.shape) > 1] if products else floats[:1]
        worst = super().roundings_of_sum(entry)
        return min(worst, math.sqrt(entry.terms)) if any(_varied(self.read(view)) for view in operands) else worst


def _varied(tensor: torch.Tensor) -> bool:
    """Whether neighbours mostly differ along every long dimension. Zeros add no error, so they count as differing."""
    corner = tensor[tuple(slice(_CORNER) for _ in tensor.shape)]
    for dim, length in enumerate(corner.shape):
        if length >= _LONG:
            equal = (corner.diff(dim=dim) == 0) & (corner.narrow(dim, 1, length - 1) != 0)
            if 2 * int(equal.sum()) > equal.numel():
                return False
    return True
