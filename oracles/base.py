"""What every oracle is: `plan` says which runs it needs, and `judge` turns their outcomes into a verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from difftest.core.case import Case, Values
from difftest.core.outcome import Outcome, Run
from difftest.core.runtime import forms
from difftest.core.tolerances import Tolerances
from difftest.core.traits import Traits
from difftest.core.transform import Derivative
from difftest.core.verdict import Verdict
from difftest.semantics.baseline import Baseline, Subject

# The run that every check has.
MAIN = "main"
# Outcomes by the names in the plan. A run happens when its outcome is first looked at, so planning one is free.
Outcomes = Mapping[str, Outcome]


@dataclass(frozen=True, slots=True)
class Check:
    """A static case with one set of values, and its baseline. The batch runner makes it for the oracles."""

    case: Case
    values: Values
    baseline: Baseline
    traits: Traits
    tolerances: Tolerances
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

    @property
    def derivatives(self) -> dict[int, Derivative]:
        """The outputs that the case's transform adds to those of its call, by position."""
        meant = self.case.transform.derivatives if self.case.transform else []
        return dict(enumerate(meant, len(self.baseline.eager.outputs) - len(meant)))

    def is_derivative(self, subject: Subject) -> bool:
        return subject.kind == "gradient" or (subject.kind == "output" and subject.position in self.derivatives)

    def label(self, subject: Subject) -> str:
        if subject.kind == "output" and (transform := self.case.transform) and self.is_derivative(subject):
            by = self.derivatives[subject.position].by
            text = f"{transform.mode.words} of output{forms.subscripts(transform.output)}"
            if transform.mode.reverse:
                text += f" by {'the upstream gradient' if by is None else self.case.inputs[by].name}"
            return text
        if subject.kind == "output":
            returned = self.baseline.eager.forms
            if self.case.transform is None and subject.position < len(returned) and returned[subject.position].name:
                return returned[subject.position].name
            alone = len(self.baseline.eager.outputs) - len(self.derivatives) == 1
            return "output" if alone else f"output {subject.position}"
        name = self.case.inputs[subject.position].name
        return f"{name} afterwards" if subject.kind == "input" else f"gradient of {name}"

    def output_label(self, index: int) -> str:
        return self.label(Subject("output", index))

    def clobbered(self, index: int) -> bool:
        """Whether the user said that the kernel may overwrite this input."""
        return self.case.inputs[index].name in self.tolerances.clobbers


@dataclass(frozen=True, slots=True)
class Oracle:
    """One question about a check. `oracles.ORACLES` lists them in the order in which they are asked."""

    name: str
    judge: Callable[[Check, Outcomes], Verdict | None]  # gives None when it has nothing to say about the check
    plan: Callable[[Check], Mapping[str, Run]] = lambda check: {}
    applies: Callable[[Traits], bool] = lambda traits: True  # whether a backend with these traits can be asked
