"""A trial is a case with the checks to make of it; a result is what came of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from difftest.core.case import PROGRAMS, Case
from difftest.core.finding import Sample
from difftest.core.triggers import Features
from difftest.core.verdict import Verdict
from difftest.report import findings
from difftest.semantics import operators
from difftest.strategies.generators import Drawn
from difftest.strategies.values import Recipe

# Conformed ones: what the earlier steps of a finding's case are run on, here and in its reproducer.
ONES = Recipe("ones")
HISTOGRAM_BINS = 12


@dataclass(frozen=True, slots=True)
class Trial:
    drawn: Drawn
    # Each is a step and its values, in the order in which they run.
    checks: Sequence[tuple[int, Recipe | Sample]]
    # Exploring skips costly oracles on most value sets, and goes on after a failure to look for another.
    exploring: bool = False
    explain: bool = False
    alone: bool = False  # in a build of its own
    # Whether the backend is first called on other values, as it would have been in a campaign.
    warmed: bool = False

    @classmethod
    def of(
        cls, drawn: Drawn, samples: Sequence[Recipe | Sample], explain: bool = False, warmed: bool = False
    ) -> "Trial":
        """Judges the last step, after running the earlier ones."""
        last = len(drawn.case.steps) - 1
        checks = [*((step, ONES) for step in range(last)), *((last, sample) for sample in samples)]
        return cls(drawn, checks, explain=explain, warmed=warmed)


@dataclass(frozen=True, slots=True)
class Part:
    """One call of a program, with the values that it was given."""

    case: Case
    sample: Sample
    features: Features


@dataclass(frozen=True, slots=True)
class Failure:
    """`drawn` ends at the step that failed."""

    drawn: Drawn
    sample: Sample
    verdict: Verdict
    features: Features
    value_class: str = "ordinary"
    batch: tuple[str, ...] = ()  # the calls that it ran among
    ticket: tuple[str, int, str] | None = None  # the fields of the ticket that it was drawn for
    parts: tuple[Part, ...] = ()

    @property
    def case(self) -> Case:
        return self.drawn.case

    @property
    def ops(self) -> tuple[str, ...]:
        return self.case.ops if self.drawn.op == PROGRAMS else (self.drawn.op,)

    @property
    def stem(self) -> str:
        return operators.joint_stem(self.ops)


@dataclass(slots=True)
class Result:
    op: str
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    # A sequence may leave none of its checks judged.
    last: Verdict = Verdict("undecided", message="the build cannot serve these sizes")  # noqa: RUF009
    # The features of checks that passed; not kept while exploring.
    passes: list[Features] = field(default_factory=list)
    # A hash of each static signature that was checked, and of those that were judged.
    signatures: set[int] = field(default_factory=set)
    judged: set[int] = field(default_factory=set)
    # Whether one build, without growing, was judged on two different sizes of 2 or more.
    dynamic: bool = False
    # What judged checks really exercised, as ("dtypes", "float32"), ("layouts", ...) and ("values", ...).
    exercised: set[tuple[str, str]] = field(default_factory=set)
    # Why checks were not judged, and how the backend ran them.
    notes: Counter[str] = field(default_factory=Counter)
    # Passes by the share of their budget that they used: all of it, a half, a quarter, and so on.
    histogram: Counter[int] = field(default_factory=Counter)


def calls_of(trials: Sequence[Trial | None]) -> tuple[str, ...]:
    """A line for each, with its arguments and the signatures of its inputs."""
    return tuple(findings.signature_text(trial.drawn.case.at(0)) for trial in trials if trial)
