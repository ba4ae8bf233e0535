"""What the engine gives a backend to build (`Job`), and what it gets back (`Build`)."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.backends.errors import unless_failed
from difftest.core.case import Case
from difftest.core.outcome import Outcome
from difftest.core.runtime.forms import Form
from difftest.core.summary import Rewrite
from difftest.core.text import source
from difftest.semantics import operators

# What a case's function takes at one step: its input tensors, then its scalars.
Arguments = Sequence[Any]
# A case as a function of its arguments, or the error that building it gave.
Built = Callable[..., Any] | Exception
# Builds and judges a finding's case again. It gives "pass", "fail" if it fails in the same way, and otherwise "".
Retry = Callable[[], str]


@dataclass(frozen=True, slots=True)
class Stage:
    """A point at which a backend's builds can stop early, and still run. Whatever fails there is built again whole."""

    name: str
    # Builds stop there inside this context. It gives the slots that met something which only a whole build can do.
    entered: Callable[[], AbstractContextManager[set[int]]]
    value_sets: int
    promoted: float  # the share of the programs that suit it which go on to a later stage instead
    suits: Callable[[Case], bool] = lambda case: True


@dataclass(frozen=True, slots=True)
class Job:
    """A case to build, with what eager made of it."""

    case: Case
    example: Callable[[], Arguments]  # gives valid arguments for the first step, good for one call
    result_dtypes: Sequence[torch.dtype] = ()  # as eager has them
    # For a build that calls the case on its example: eager's forms, and the gradient that each output was given.
    forms: Sequence[Form] = ()
    upstream: Mapping[int, torch.Tensor] = field(default_factory=dict)

    def function(self, device: torch.device) -> Callable[..., Any]:
        """The case as a plain Python function of its arguments."""
        function = source.function([self.case], str(device), operators.callee)
        return lambda *arguments: function(*arguments)[0]


class Build:
    """Built cases, which the engine runs many times. A case's slot is the position of its job in the batch."""

    # Whether running one slot runs them all, so that the engine had better ask for many at once.
    shared = False
    # Whether a run is documented to overwrite the results of the one before, as replaying a CUDA graph does.
    reuses_outputs = False
    # By slot, the outcomes of the calls that building made.
    first_calls: Mapping[int, Outcome] = {}
    # By slot, which of `Backend.rewrites` building used.
    reached: Mapping[int, Collection[Rewrite]] = {}

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        """The results of the slots asked for."""
        raise NotImplementedError

    def notes(self, slot: int) -> Collection[str]:
        """What a reader should know about how this case ran."""
        return ()

    def first_call(self, slot: int) -> Outcome | None:
        """The outcome of calling the case on its example, if building made that call."""
        return self.first_calls.get(slot)

    def forms(self, slot: int) -> Sequence[Form] | None:
        """The forms of the latest result, if `run` gave only flat, dense copies of it."""
        return None


class Growing(Build):
    """A dynamic build that may build again in the middle of a run.

    It calls `growing` first, so that the engine neither takes the wait for a hang nor counts the build as reused.
    """

    growing: Callable[[], None] = staticmethod(lambda: None)


class Separate(Build):
    """Cases that were built apart. A case that did not build raises its error when it is run."""

    def __init__(self, built: Sequence[Built]) -> None:
        self.built = built
        self.first_calls: dict[int, Outcome] = {}

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        return {slot: unless_failed(self.built[slot])(*given) for slot, given in arguments.items()}
