"""A verdict: what one check came to, with its evidence."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

STATUSES = ("pass", "fail", "unsupported", "invalid", "undecided")
# Kinds that one cause moves between as its values change.
_WRONG_NUMBERS = ("value", "nonfinite", "memory")
LOUD = ("error", "crash", "hang")


def same_kind(a: str, b: str) -> bool:
    return a == b or (a in _WRONG_NUMBERS and b in _WRONG_NUMBERS)


@dataclass(frozen=True, slots=True)
class Accuracy:
    """One output's largest error against the reference, in ulps of its dtype."""

    label: str
    backend_ulps: float
    eager_ulps: float
    budget_ulps: float


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a reproducer must compare to show a failure. Fields that a kind has no use for stay empty."""

    question: str = ""  # which of the reproducer's comparisons shows it; see `report.comparisons`
    subject: str = "output"  # or "input" (as it is afterwards), or "gradient" (of an input)
    position: int = 0  # which output or input
    element: tuple[int, ...] = ()  # the worst one
    expected: Any = None  # at that element, or the dtype, shape and so on
    actual: Any = None
    tolerance: float = 0.0  # the budget at that element
    whole: float | None = None  # one tolerance that shows it and that every element may use, if there is one
    errors: tuple[float, ...] = ()  # error over budget, sampled along the flattened tensor
    relation: str = ""
    sizes: tuple[int, ...] = ()  # of the tensor that `errors` describes
    # The same two as the failure was first confirmed. A pattern shows there that reducing takes away.
    unreduced_errors: tuple[float, ...] = ()
    unreduced_sizes: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Cause:
    """Where a user's model first goes wrong. What could not be learnt stays empty."""

    module: str = ""  # such as "layer1.0.conv2 (Conv2d)"
    source: str = ""  # "FILE:LINE"
    ops: tuple[str, ...] = ()  # the calls that are left once it is reduced
    reproducer: Path | None = None  # in the finding's folder
    rows: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # all of it, as labelled lines


@dataclass(frozen=True, slots=True)
class Verdict:
    """`status` is "pass", "fail", "unsupported", "invalid" or "undecided". A failure has a `kind`."""

    status: str
    kind: str = ""
    message: str = ""
    accuracy: tuple[Accuracy, ...] = ()
    # What was not tested or not widened, and how the backend ran the case.
    notes: tuple[str, ...] = ()
    evidence: Evidence = field(default=Evidence(), repr=False)
    # The largest share of its budget that an element used.
    used: float = field(default=0.0, repr=False)
    cause: Cause | None = None

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert difftest.compare(...)` means what it says."""
        return self.status == "pass"

    def __str__(self) -> str:
        lines = [self.status + (f" ({self.kind})" if self.kind else "") + (f": {self.message}" if self.message else "")]
        if self.accuracy:
            width = max(len(row.label) for row in self.accuracy)
            lines.append(f"  {'':{width}}  {'backend':>10}  {'eager':>10}  {'budget':>10}  ulps from float64")
            lines += [
                f"  {row.label:{width}}  {row.backend_ulps:10.3g}  {row.eager_ulps:10.3g}  {row.budget_ulps:10.3g}"
                for row in self.accuracy
            ]
        lines += [f"  {label:<10}{text}" for label, text in (self.cause.rows if self.cause else ())]
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])


def fail(kind: str, message: str, **evidence: Any) -> Verdict:
    return Verdict("fail", kind, message, evidence=Evidence(**evidence))
