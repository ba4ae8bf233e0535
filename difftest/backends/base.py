"""What every backend is."""

import inspect
import runpy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from difftest.core import source
from difftest.core.case import Case
from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.record import Record
from difftest.core.traits import Traits
from difftest.semantics import operators

# What a case's function takes at one step: its input tensors, then its scalars.
Arguments = Sequence[Any]
# Does a piece of eager work as a backend would, without building. Raises `DidNotRun` if it was all plain eager.
Imitation = Callable[[Callable[[], Any]], Any]
# Shortcuts that torch may take on CUDA unless told not to. Left on, they would be blamed on the backend.
CUDA_SHORTCUTS = (
    (torch.backends.cuda.matmul, "allow_tf32"),
    (torch.backends.cudnn, "allow_tf32"),
    (torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    (torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
)


class DidNotRun(Exception):
    """Something else answered in the backend's place, so its result proves nothing."""


class NeedsRebuild(Exception):
    """A shared build cannot serve these sizes. The step is dropped, not judged."""


@dataclass(frozen=True, slots=True)
class Job:
    """A case to build."""

    case: Case
    example: Callable[[], Arguments]  # gives valid arguments for the first step, good for one call
    result_dtypes: Sequence[torch.dtype] = ()  # as eager has them

    def function(self, device: torch.device) -> Callable[..., Any]:
        """The case as a plain Python function of its arguments."""
        function = source.function([self.case], str(device), operators.callee)
        return lambda *arguments: function(*arguments)[0]


@dataclass(frozen=True, slots=True)
class Script:
    """A backend's part of a reproducer: it binds `tested` to its version of the function `fn`.

    `inputs()` gives fresh arguments for the case's first step.
    """

    lines: Sequence[str]
    imports: Sequence[str] = field(default=())


class Build:
    """Built cases, each in the slot of its job."""

    # Whether running one slot runs them all, so that the engine had better ask for many at once.
    shared = False

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        """The results of the slots asked for."""
        raise NotImplementedError

    def notes(self, slot: int) -> Collection[str]:
        """What a reader should know about how this case ran."""
        return ()


class Growing(Build):
    """A dynamic build that may build again in the middle of a run.

    It calls `growing` just before it does, so that the wait is not taken for a hang, nor the sizes for served.
    """

    growing: Callable[[], None] = staticmethod(lambda: None)


class Separate(Build):
    """Cases that run on their own, each built when it is first run."""

    def __init__(self, make: Callable[[int], Callable[..., Any]]) -> None:
        self._make = make
        self._made: dict[int, Callable[..., Any] | Exception] = {}

    def prepare(self, slot: int) -> Callable[..., Any] | Exception:
        if slot not in self._made:
            try:
                self._made[slot] = self._make(slot)
            except Exception as error:
                self._made[slot] = error
        return self._made[slot]

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        results = {}
        for slot, given in arguments.items():
            made = self.prepare(slot)
            if isinstance(made, Exception):
                raise made
            results[slot] = made(*given)
        return results


class Backend:
    """Builds cases into something runnable. A subclass needs `name`, `build_one` and `script`."""

    name = ""
    traits = Traits()
    # The distributions whose versions findings record, beside torch. A mapping gives the versions itself.
    packages: Collection[str] = ()
    # Where its bugs are reported.
    tracker = ""
    # The `layers` and sites that depart from eager on purpose. A failure that is placed at one of them is no bug.
    deliberate: Collection[str] = ()

    @classmethod
    def named(cls, name: str, variant: str = "") -> "Backend":
        """What `--backend NAME:VARIANT` stands for, where `name` leads to this class."""
        if variant:
            raise UsageError(f"the backend {name} has no variants, so {name}:{variant} names none")
        return cls()

    def operators(self) -> Collection[str] | None:
        """The operators that it is tested on; None for all."""
        return None

    def records(self) -> Sequence[Record]:
        """Calls of its own to add to the corpus."""
        return ()

    def wants(self, case: Case) -> bool:
        """Whether a drawn case is worth its turn. It binds the reducer too."""
        return True

    def available(self, device: torch.device) -> None:
        """Raise `UsageError`, saying what to install, if it cannot run on this machine and device."""

    def prepare(self, device: torch.device) -> None:
        """The slow work that all workers can share. It runs once, before they start."""
        self.available(device)

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        """A function of the case's arguments, made through the entry point that a user would call."""
        raise NotImplementedError

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        """Many cases at once. If it raises, the engine splits the batch."""
        build = Separate(lambda slot: self.build_one(jobs[slot], device))
        for slot in range(len(jobs)):
            build.prepare(slot)
        return build

    def build_alone(self, job: Job, device: torch.device) -> Build:
        """One case as a user would build it, where `build` takes a short cut. Findings are confirmed on this."""
        return self.build([job], device)

    def imitation(self) -> Imitation | None:
        """A cheap likeness of it on the CPU. It only picks the cases that are built, so it need not be faithful."""
        return None

    def declines(self, error: BaseException) -> bool:
        """Whether this error says "unsupported", as against being a failure."""
        return isinstance(error, NotImplementedError)

    def claims_gradients(self, outputs: Sequence[torch.Tensor]) -> bool:
        """Whether the backward of these outputs is the backend's to answer for."""
        return True

    def related(self, relation: Callable[..., Any]) -> "Backend | None":
        """A backend that calls `relation(op, *args)` with this one's `op`, if it has operators to hand out."""
        return None

    def layers(self) -> Sequence[tuple[str, "Backend | None"]]:
        """Its layers from the outermost, each with this backend as it is once that one is switched off.

        The first without which a failure goes away takes the blame. The last has None.
        """
        return ()

    def suspects(self, layer: str, finding: Finding) -> bool:
        """Whether this layer could be at fault. Switching one off may also hide a bug that lies elsewhere."""
        return True

    def site(self, finding: Finding, job: Job) -> str:
        """The one kernel or rewrite of the blamed layer that goes wrong on `job`'s example, if it can tell.

        Findings of different operators that go wrong at one site, in one way, become one finding.
        """
        return ""

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        """`single` says whether `fn` returns one value rather than a sequence."""
        raise NotImplementedError

    def run_script(self, path: Path, case: Case) -> None:
        """Run a case's reproducer, or an attached script, where it is meant to run, and raise what it raises."""
        runpy.run_path(str(path), run_name="__main__")

    def attachments(
        self, finding: Finding, job: Job, outputs: Sequence[torch.Tensor | None], device: torch.device
    ) -> dict[str, bytes]:
        """More files for a finding whose blame is placed, by relative path. `outputs` are eager's.

        A script among them is kept only if it shows the failure.
        """
        return {}

    def notes(self) -> Sequence[str]:
        """What a reader of the report should know, once `prepare` has run."""
        return ()

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that differ from the defaults, as literals. Each is the attribute of its name."""
        usual = {name: one.default for name, one in inspect.signature(type(self)).parameters.items()}
        return {name: vars(self)[name] for name in usual if vars(self).get(name, usual[name]) != usual[name]}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.settings().items())})"


def one_thread(device: torch.device) -> list[str]:
    """A script's line for a finding that was met on one thread, as in a campaign's workers."""
    return ["torch.set_num_threads(1)"] * (device.type == "cpu" and torch.get_num_threads() == 1)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that it wraps, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = getattr(error, "inner_exception", None) or error.__cause__
