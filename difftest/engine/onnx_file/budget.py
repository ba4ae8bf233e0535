"""How far rounding can move a subgraph's results, found by replaying it with noise, and the verdict on other results.

A file has no tape to replay in float64, so the replays run the runtime's plain kernels. Their noise is larger than
rounding and comes in opposite pairs, so that a value near a step, such as a quantiser's, falls on both sides of it.
"""

import functools
import itertools
import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from difftest.core.verdict import Verdict, fail
from difftest.engine.onnx_file.graph import Arrays, Graph, Nodes

_log = logging.getLogger(__name__)
_PAIRS = 4
# The noise, in roundings of float32 and of a narrower dtype. A 16-bit kernel computes in float32, and a float64 one
# may use it too: ONNX's attributes and a norm's statistics are float32.
_ROUNDINGS, _NARROW_ROUNDINGS = 16, 4
_SHORT_SUM = 256  # terms; a longer sum gets more noise, by the root of its length
_NEAR = 4.0  # an error of less than this many budgets is undecided, since the budget is an estimate
WIDE = 0.01  # a budget of more than this share of a typical element would let a real fault through
# These only move, select or compare values.
_EXACT = frozenset(
    """Abs ArgMax ArgMin Ceil Clip Compress Concat DepthToSpace Dropout Equal Expand Flatten Floor Gather GatherElements
    GatherND GlobalMaxPool Greater GreaterOrEqual Identity IsInf IsNaN Less LessOrEqual Max MaxPool Min Neg NonZero Pad
    ReduceMax ReduceMin Relu Reshape Round Shape Sign Size Slice SpaceToDepth Split Squeeze Tile TopK Transpose Trilu
    Unsqueeze Where""".split()  # noqa: SIM905
)
_CASTS = ("Cast", "CastLike")  # only their results are rounded
# These are exact on tensors of small whole numbers, such as masks and counts, in which noise would be gross.
_ARITHMETIC = frozenset((*_CASTS, "Add", "Sub", "Mul", "Sum", "Mod", "Range", "CumSum", "ReduceSum"))
_WHOLE = 256
# Their formulas add to 1 or subtract from it, so a small result has the error of a number near 1.
_AROUND_ONE = frozenset(
    """BiasGelu Celu Elu Erf FastGelu Gelu HardSigmoid HardSwish LogSoftmax Mish QuickGelu ReduceLogSum ReduceLogSumExp
    Selu Sigmoid SoftmaxCrossEntropyLoss Softplus Swish Tanh""".split()  # noqa: SIM905
)
_SUMS = ("MatMul", "Gemm", "Conv", "Einsum", "Reduce", "Pool", "Norm", "Softmax", "CumSum", "Attention", "DFT", "STFT")


class Budget:
    """The budget of each element that some nodes of a graph give. `slack` multiplies it."""

    def __init__(self, graph: Graph, nodes: Nodes, slack: float) -> None:
        self._graph, self._nodes, self._slack = graph, nodes, slack

    def judge(self, actual: Mapping[str, Any], expected: Mapping[str, Any]) -> Verdict:
        """The verdict on the worst output. A failure's subject is that output's name, and `used` tells how wide."""
        verdicts = [self._of_output(name, value, expected[name]) for name, value in actual.items()]
        if not verdicts:
            return Verdict("undecided", message="it gives nothing")
        worst = min(verdicts, key=lambda verdict: ("fail", "undecided", "pass").index(verdict.status))
        compared = sum(verdict.compared for verdict in verdicts)
        excused = sum(verdict.excused * verdict.compared for verdict in verdicts) / max(compared, 1)
        return replace(worst, used=max(verdict.used for verdict in verdicts), excused=excused, compared=compared)

    def _of_output(self, name: str, given: Any, wanted: Any) -> Verdict:
        actual, expected = _array(given), _array(wanted)
        if actual.dtype != expected.dtype:
            return fail("dtype", f"{name!r} is {actual.dtype}, not {expected.dtype}", subject=name)
        if actual.shape != expected.shape:
            if {_array(replay[name]).shape for replay in self._replays} != {_array(self._graph.held[name]).shape}:
                return Verdict("undecided", message=f"rounding can change the shape of {name!r}")
            return fail(
                "shape", f"{name!r} has the shape {list(actual.shape)}, not {list(expected.shape)}", subject=name
            )
        if np.array_equal(actual, expected, equal_nan=expected.dtype.kind == "f"):
            return Verdict("pass", compared=expected.size)
        if expected.dtype.kind not in "fiub":
            return fail("value", f"{name!r} differs", subject=name)
        with np.errstate(all="ignore"):
            return self._of_numbers(name, actual, expected)

    def _of_numbers(self, name: str, actual: np.ndarray, expected: np.ndarray) -> Verdict:
        budget, error = self._of_elements(name, expected), _distance(actual, expected)
        over = np.where((error == 0) | np.isinf(budget), 0.0, error / budget)
        worst = tuple(map(int, np.unravel_index(over.argmax(), over.shape)))
        sizes = np.abs(expected.astype("float64"))
        typical = _median(sizes[sizes > 0])
        if over[worst] > 1:
            got, right = actual[worst].item(), expected[worst].item()
            message = (
                f"{name!r} is over its budget in {int((over > 1).sum()):,} of {over.size:,} elements; "
                f"at {list(worst)} it is {got:.7g}, not {right:.7g} ± {budget[worst]:.2g}"
            )
            if over[worst] < _NEAR:
                return Verdict("undecided", message=f"too near to tell: {message}", compared=over.size)
            kind = "value" if math.isfinite(got) and math.isfinite(right) else "nonfinite"
            return fail(kind, message, subject=name, element=worst, expected=right, tolerance=float(budget[worst]))
        excused = float(np.mean(budget > np.maximum(sizes, typical) / 2))
        found = Verdict("pass", excused=excused, compared=over.size, used=_median(budget) / (typical or 1))
        if excused >= 0.5:
            return replace(found, status="undecided", message=f"rounding could explain most values of {name!r}")
        return found

    def _of_elements(self, name: str, expected: np.ndarray) -> np.ndarray:
        """Infinite where rounding can make or unmake a NaN or an infinity."""
        plain = _array(self._graph.held[name])
        moved = [_array(replay[name]) for replay in self._replays]
        if not moved or any(value.shape != expected.shape for value in (plain, *moved)):
            return np.full(expected.shape, math.inf)
        spread = np.max([_distance(value, plain) for value in moved], axis=0)
        if expected.dtype.kind != "f":
            return np.asarray(2 * spread * self._slack)
        # A few replays miss some of an element's spread, and library functions err by a share of a typical result.
        limits = np.finfo(expected.dtype)
        own = float(limits.eps) * np.abs(np.nan_to_num(expected.astype("float64"), posinf=0, neginf=0))
        return np.asarray((2 * (spread + _median(spread)) + 4 * own + float(limits.tiny)) * self._slack)

    @functools.cached_property
    def _replays(self) -> list[Arrays]:
        """None at all if one does not run, as when noise changes a size: nothing then bounds the results."""
        wanted, found = self._graph.subgraph_outputs(self._nodes), []
        for seed, sign in itertools.product(range(_PAIRS), (1, -1)):
            noisy = functools.partial(self._noisy, np.random.default_rng(seed), sign)
            try:
                values = self._graph.replay(self._nodes, noisy)
            except Exception:
                _log.debug("a replay with noise did not run", exc_info=True)
                return []
            found.append({name: values[name] for name in wanted})
        return found

    def _noisy(self, rng: np.random.Generator, sign: int, place: int, operands: Arrays) -> Arrays:
        graph, kind = self._graph, self._graph.nodes[place].op_type
        if kind in _EXACT or (kind in _ARITHMETIC and all(map(_is_whole, graph.operands(place, operands).values()))):
            return graph.run_node(place, operands)
        terms = _terms(graph, place) if any(word in kind for word in _SUMS) else 1
        shaken = functools.partial(_shaken, rng, sign * math.sqrt(max(terms / _SHORT_SUM, 1)))
        for name in operands if kind not in _CASTS else ():
            if name in graph.data and not (kind in _ARITHMETIC and _is_whole(operands[name])):
                operands[name] = shaken(operands[name])
        return {name: shaken(value, kind in _AROUND_ONE) for name, value in graph.run_node(place, operands).items()}


def _terms(graph: Graph, place: int) -> int:
    """About how long a node's sums are: its first operand's longest axis, or its elements for each result."""
    first, result = (_array(graph.held.get(names[0], 0)) for names in (graph.reads[place], graph.gives[place]))
    return int(max(*first.shape, first.size // max(result.size, 1), 1))


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _is_whole(value: Any) -> bool:
    return not _is_float(value) or bool(((np.abs(value) <= _WHOLE) & (value == np.round(value))).all())


def _shaken(rng: np.random.Generator, factor: float, value: Any, around_one: bool = False) -> Any:
    if not _is_float(value):
        return value
    limits = np.finfo(value.dtype)
    unit = float(limits.eps) / 2
    fine = _ROUNDINGS * 2.0**-24 * abs(factor)
    with np.errstate(all="ignore"):
        size = max(_NARROW_ROUNDINGS * unit, fine) * np.abs(value.astype("float64")) + (fine if around_one else 0)
        moved = value + math.copysign(1, factor) * size * rng.uniform(-1, 1, value.shape)
        return np.where(np.isfinite(value), np.clip(moved, limits.min, limits.max).astype(value.dtype), value)


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Infinite between a NaN and a number. An infinity counts as the largest number, as a mask may be either."""
    if a.dtype.kind != "f":  # float64 cannot tell large integers apart
        return np.asarray(np.maximum(np.abs(a.astype("float64") - b.astype("float64")), a != b))
    limits = np.finfo(a.dtype)
    first, second = (np.clip(side, limits.min, limits.max).astype("float64") for side in (a, b))
    return np.where(np.isnan(a) & np.isnan(b), 0.0, np.nan_to_num(np.abs(first - second), nan=math.inf))


def _median(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if finite.size else 0.0


def _array(value: Any) -> np.ndarray:
    """A sequence is judged as its tensors end to end."""
    if isinstance(value, list):
        return np.concatenate([np.ravel(item) for item in value]) if value else np.zeros(0)
    return np.asarray(value)
