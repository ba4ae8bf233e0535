"""`Transform`: the part of a case that asks for a forward-mode or second derivative of its call."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from difftest.core.context.data import FEATURE_PREFIX
from difftest.core.errors import UsageError, text_of, unknown
from difftest.core.runtime import derivatives
from difftest.core.runtime.derivatives import FIRST, SECOND, Directions, Tensors
from difftest.core.runtime.forms import Path
from difftest.core.text import spellings

# What `derivatives=` takes. The backward needs no transform: a case has it when its inputs require gradients.
BACKWARD = "backward"
DERIVATIVES = (BACKWARD, "forward", "second")

# The last two come from a double backward, when the backward's result has no graph or a `once_differentiable` one.
_LACKING = re.compile(
    r"not implemented|(?<!this is )not (yet )?support|no autograd formula|not differentiable|must override|captured"
    "|ill-defined|is not computed when|does not require grad|not have been used in the graph",
    re.IGNORECASE,
)


class Mode(NamedTuple):
    """One way in which torch computes a derivative."""

    function: Callable[[Any, Tensors, Directions], Tensors]
    derivative: str  # one of `DERIVATIVES`
    words: str  # for messages
    needs: tuple[str, ...]  # as triggers. Stored findings hold these, so they never change
    along: tuple[int, ...] = (FIRST,)  # the numbers of the directions in which it differentiates
    reverse: bool = False  # whether it also differentiates in reverse mode, and so has a result for each input


_FORWARD = "forward mode"
# The simplest first, which is the order in which the reducer tries them.
MODES = {
    mode.function.__name__: mode
    for mode in (
        Mode(derivatives.dual_numbers, "forward", _FORWARD, (_FORWARD,)),
        Mode(derivatives.jvp, "forward", "torch.func.jvp", (_FORWARD, "torch.func")),
        Mode(derivatives.double_backward, "second", "double backward", ("double backward",), reverse=True),
        Mode(derivatives.jvp_of_vjp, "second", "jvp of vjp", (_FORWARD, "forward over reverse"), reverse=True),
        Mode(derivatives.jvp_of_jvp, "second", "jvp of jvp", (_FORWARD, "forward over forward"), (FIRST, SECOND)),
    )
}


class Derivative(NamedTuple):
    """What one tensor is meant to hold: the output's derivative along some directions, and then perhaps by an input."""

    along: tuple[int, ...]
    by: int | None = None  # with this, it is a gradient of the output, weighted by the upstream gradient


@dataclass(frozen=True, slots=True)
class Transform:
    """A case of one call that has a transform returns a pair: the call's result, and its `derivatives`.

    `strategies.transforms` draws it, `source.body` writes it as Python, and `oracles.derivatives` judges it.
    """

    name: str  # a key of `MODES`
    inputs: tuple[int, ...]  # those that it differentiates by
    output: Path = ()  # which of the call's results it differentiates
    hermitian: bool = False  # whether the operator is defined only for Hermitian matrices, so that directions are too

    def __post_init__(self) -> None:
        if self.name not in MODES:
            raise ValueError(f"the transform {self.name} is not known")
        try:
            _ = self.keys  # they become source code
        except SyntaxError as error:
            raise ValueError("a key of the output is no literal") from error

    @property
    def mode(self) -> Mode:
        return MODES[self.name]

    @property
    def keys(self) -> list[Any]:
        return [ast.literal_eval(step) if isinstance(step, str) else step for step in self.output]

    @property
    def directions(self) -> Directions:
        return derivatives.hermitian_directions if self.hermitian else derivatives.directions

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """Those that the case's source calls."""
        return list(dict.fromkeys([derivatives.directions, self.directions, self.mode.function]))

    @property
    def derivatives(self) -> list[Derivative]:
        """What the case's last outputs are."""
        along = self.mode.along
        if not self.mode.reverse:
            return [Derivative(along)]
        by_inputs = [Derivative(along, index) for index in self.inputs]
        # The gradient is linear in the upstream gradient, and its derivative by that is the tangent.
        return [*by_inputs, Derivative(along)] if self.mode.function is derivatives.double_backward else by_inputs

    def features(self) -> dict[str, bool]:
        return {FEATURE_PREFIX + phrase: True for phrase in self.mode.needs}


def asked(given: str | Iterable[str]) -> tuple[str, ...]:
    """Checks what a user gave as `derivatives=`."""
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(name, str) for name in listed):
        raise UsageError(f"derivatives= takes a list of {', '.join(map(repr, DERIVATIVES))}, not {given!r}")
    names = spellings.words(listed)
    for name in names:
        if name not in DERIVATIVES:
            raise unknown("derivative", name, DERIVATIVES, f"Choose from {', '.join(DERIVATIVES)}.")
    return tuple(name for name in DERIVATIVES if name in names)


def is_lacking(error: BaseException) -> bool:
    """Whether torch says with this error that it has no formula, or no way to differentiate in this mode."""
    return isinstance(error, NotImplementedError) or bool(_LACKING.search(text_of(error)))


def modes_for(names: Iterable[str], offered: Iterable[str]) -> tuple[str, ...]:
    """The modes, among those that a backend offers, which compute these derivatives."""
    return tuple(name for name, mode in MODES.items() if mode.derivative in names and name in offered)
