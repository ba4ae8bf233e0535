"""`Backend`, the class that every backend derives from, and the `Script` that it writes for a reproducer."""

import contextlib
import inspect
import runpy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from difftest.backends.builds import Build, Job, Retry, Separate, Stage
from difftest.backends.errors import attempt
from difftest.core.case import Case
from difftest.core.errors import UsageError, text_of
from difftest.core.finding import Finding
from difftest.core.record import Record
from difftest.core.summary import Rewrite
from difftest.core.traits import Traits

# Runs a piece of eager work as a backend would, without building. Raises `DidNotRun` if it was all plain eager.
Imitation = Callable[[Callable[[], Any]], Any]


@dataclass(frozen=True, slots=True)
class Script:
    """A backend's part of a reproducer: it binds `tested` to its version of the function `fn`.

    `inputs()` gives fresh arguments for the case's first step.
    """

    lines: Sequence[str]
    imports: Sequence[str] = ()


class Backend:
    """Builds cases into something runnable. A subclass needs `name`, `build_one` and `script`."""

    name = ""
    traits = Traits()
    # The distributions whose versions findings record, beside torch. A mapping gives the versions itself.
    packages: Collection[str] = ()
    # The GitHub repository to which its bugs are reported.
    tracker = ""
    # The `layers` and sites that depart from eager on purpose. A failure that is placed at one of them is no bug.
    deliberate: Collection[str] = ()
    # Whether an output fails for having no backward, where eager's has one. If not, gradients then go untested.
    needs_backward = False
    # The device that it imitates, if any. `repro.py` is then written for that device, beside a script that runs here.
    stands_in_for = ""

    @classmethod
    def named(cls, name: str, variant: str = "") -> "Backend":
        """What `--backend NAME:VARIANT` stands for, where `name` leads to this class."""
        if variant:
            raise UsageError(f"the backend {name} has no variants, so {name}:{variant} names none")
        return cls()

    @property
    def omits_none(self) -> bool:
        """Whether its script leaves out the results that are None in eager, as a runtime of dense tensors does."""
        return not self.traits.strides

    def operators(self) -> Collection[str] | None:
        """The operators to test this backend on, or None for all."""
        return None

    def records(self) -> Sequence[Record]:
        """Calls that this backend adds to the corpus."""
        return ()

    def wants(self, case: Case) -> bool:
        """Whether a case is worth building. The reducer too keeps only cases that are wanted."""
        return True

    def available(self, device: torch.device) -> None:
        """Raise `UsageError`, saying what to install, if the backend cannot run on this machine and device."""

    def prepare(self, device: torch.device) -> None:
        """Do the slow work that all workers can share. This runs once, before they start."""
        self.available(device)

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        """A function of the case's arguments, made through the entry point that a user would call."""
        raise NotImplementedError

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        """Build many cases at once. If this raises, the engine splits the batch."""
        return Separate([attempt(self.build_one, job, device) for job in jobs])

    def build_alone(self, job: Job, device: torch.device) -> Build:
        """Build one case as a user would, without the short cuts of `build`. Findings are confirmed on this."""
        return self.build([job], device)

    def running(
        self, inputs: Sequence[torch.Tensor], patient: bool
    ) -> contextlib.AbstractContextManager[Sequence[str]]:
        """A context for each call on these inputs and its backward. By its end it holds notes for the verdict.

        Unless `patient`, the call is one of a search's thousands, and may be declined for being slow.
        """
        return contextlib.nullcontext(())

    def imitation(self) -> Imitation | None:
        """A cheap approximation of the backend for screening. It only picks cases to build, so it may be wrong."""
        return None

    def refuses_early(self, job: Job) -> bool:
        """Whether it is cheap to see that an invalid call would be refused. Such a call is then not built."""
        return False

    def stages(self) -> Sequence[Stage]:
        """The points at which a build can stop early, the cheapest first."""
        return ()

    def rewrites(self, device: torch.device) -> Collection[Rewrite]:
        """All that a build could have `reached` on this device. It is asked for after a first build."""
        return ()

    def declines(self, error: BaseException) -> bool:
        """Whether this error says "unsupported", as against being a failure."""
        return isinstance(error, NotImplementedError)

    def declines_backward(self, error: BaseException) -> bool:
        """Whether this error from the backward says "unsupported". Gradients then go untested."""
        # Where the author wrote no backward, `torch.library` adds one that raises a plain `RuntimeError`.
        return self.declines(error) or "no autograd formula" in text_of(error)

    def claims_gradients(self, outputs: Sequence[torch.Tensor]) -> bool:
        """Whether the backward of these outputs is the backend's to answer for."""
        return True

    def related(self, relation: Callable[..., Any]) -> "Backend | None":
        """A backend that calls `relation(op, *args)` with this one's `op`, if it has operators to hand out."""
        return None

    def layers(self) -> Sequence[tuple[str, "Backend | None"]]:
        """The backend's layers, outermost first, each paired with a backend that runs without that layer.

        The first layer without which a failure goes away takes the blame. The last layer is paired with None.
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

    def bisect(self, finding: Finding, retry: Retry) -> str:
        """Like `site`, for a backend that can find it only by switching its parts off and trying the case again."""
        return ""

    def locate(self, finding: Finding, retry: Retry, suspects: Collection[str]) -> str:
        """The site of a program's failure that is not reduced, where that is cheap to tell and names one cause.

        `suspects` are the sites of the findings that it resembles. If it has one of those, it is never reduced.
        """
        return ""

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        """The reproducer's lines for this case. `single` says whether `fn` returns one value, not a sequence."""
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
        usual = {name: item.default for name, item in inspect.signature(type(self)).parameters.items()}
        return {name: vars(self)[name] for name in usual if vars(self).get(name, usual[name]) != usual[name]}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({settings_text(self)})"


def settings_text(backend: Backend | None) -> str:
    """A backend's settings as keyword arguments."""
    return ", ".join(f"{name}={value!r}" for name, value in backend.settings().items()) if backend else ""


def one_thread(device: torch.device) -> list[str]:
    """The reproducer's line for a finding that was met on one thread, as in a campaign's workers."""
    return ["torch.set_num_threads(1)"] if device.type == "cpu" and torch.get_num_threads() == 1 else []
