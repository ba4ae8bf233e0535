"""What every oracle is: `plan` says which runs it needs, and `judge` turns their outcomes into a verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from difftest.core.case import Case, Values
from difftest.core.leeway import Leeway
from difftest.core.outcome import Outcome, Run
from difftest.core.traits import Traits
from difftest.core.verdict import Verdict
from difftest.semantics.baseline import Baseline, Subject

# The run that every check has.
MAIN = "main"
# By the names in the plan. A run happens when its outcome is first looked at, so planning one is free.
Outcomes = Mapping[str, Outcome]


@dataclass(frozen=True, slots=True)
class Check:
    """A static case with one set of values, and what PyTorch means by it."""

    case: Case
    values: Values
    baseline: Baseline
    traits: Traits
    leeway: Leeway
    # Whether to ask the questions that need runs of their own, which one value set in a few is enough for.
    thorough: bool = True
    # Whether the values are tame enough for gradients to be compared.
    moderate: bool = True
    # Whether the verdict should state each output's error even on a pass.
    explain: bool = False
    seed: int = 0  # of the upstream gradients

    @property
    def chained(self) -> bool:
        """Whether it is a program, or a user's function on a backend that may fuse its calls."""
        return len(self.case.calls) > 1 or (self.case.own and self.traits.batch > 1)

    def label(self, subject: Subject) -> str:
        if subject.kind == "output":
            return "output" if len(self.baseline.eager.outputs) == 1 else f"output {subject.position}"
        name = self.case.inputs[subject.position].name
        return f"{name} afterwards" if subject.kind == "input" else f"gradient of {name}"

    def clobbered(self, index: int) -> bool:
        """Whether the user said that the kernel may overwrite this input."""
        return self.case.inputs[index].name in self.leeway.clobbers


def no_runs(check: Check) -> Mapping[str, Run]:
    return {}


@dataclass(frozen=True, slots=True)
class Oracle:
    name: str
    # None when it has nothing to say about this check.
    judge: Callable[[Check, Outcomes], Verdict | None]
    plan: Callable[[Check], Mapping[str, Run]] = no_runs
    # Whether a backend with these traits can be asked at all.
    applies: Callable[[Traits], bool] = lambda traits: True
