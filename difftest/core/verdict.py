"""A verdict: what one check came to, with its evidence."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from difftest.core import layers as figures
from difftest.core.layers import Distance, Layer
from difftest.core.text.printable import excerpt, printable

STATUSES = ("pass", "fail", "unsupported", "invalid", "undecided")
# One bug can show as any of these kinds, depending on the values.
_WRONG_NUMBERS = ("value", "nonfinite", "memory")
FATAL = ("crash", "hang")  # kinds that cost the process which ran the case
LOUD = ("error", *FATAL)  # kinds that a user would notice without a comparison
VALIDATION = "validation"  # the kind of a backend that does not refuse a call which eager refuses
_MOST_ROWS = 10  # of errors, in a printed verdict


def same_kind(a: str, b: str) -> bool:
    return a == b or (a in _WRONG_NUMBERS and b in _WRONG_NUMBERS)


def percent(share: float) -> str:
    """A share as a percentage. Only an exact zero reads as 0%."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{100 * share:.3g}%"


@dataclass(frozen=True, slots=True)
class Accuracy:
    """One output's largest error against the reference, in ulps of its dtype."""

    label: str
    backend_ulps: float
    eager_ulps: float
    budget_ulps: float
    of_state: bool = False  # whether it is about a module's weight or buffer
    # The same errors in other terms. A stored finding does not keep them.
    backend: Distance | None = field(default=None, compare=False, repr=False)
    eager: Distance | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a reproducer must compare to show a failure. Fields that a kind has no use for stay empty."""

    question: str = ""  # which of the reproducer's comparisons shows it; see `repro.comparisons`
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
    # `errors` and `sizes` before reducing, which may show a pattern that the reduced case has lost.
    unreduced_errors: tuple[float, ...] = ()
    unreduced_sizes: tuple[int, ...] = ()
    # The largest error of a wrong element, over the larger of 1 and its expected size; NaNs and infinities aside.
    scale: float | None = None
    earlier_calls: int = 0  # how many calls of a new build are right before one goes wrong
    late_write: tuple[str, int] | None = None  # as in `Run`
    # Whether `expected` comes from differences of the forward, because eager's own formula gives something else.
    differences: bool = False


@dataclass(frozen=True, slots=True)
class Cause:
    """Where a user's model first goes wrong. What could not be learnt stays empty."""

    module: str = ""  # such as "layer1.0.conv2 (Conv2d)"
    source: str = ""  # "FILE:LINE"
    ops: tuple[str, ...] = ()  # the calls that are left once it is reduced
    reproducer: Path | None = None  # in the finding's folder
    rows: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # the whole diagnosis, as labelled lines


@dataclass(frozen=True, slots=True)
class Verdict:
    """The result of one check, as an oracle or the engine gives it. Only a failure has a `kind`."""

    status: str  # "pass", "fail", "unsupported", "invalid" or "undecided"
    kind: str = ""
    message: str = ""
    accuracy: tuple[Accuracy, ...] = ()
    # What was not tested or not widened, and how the backend ran the case.
    notes: tuple[str, ...] = ()
    evidence: Evidence = field(default=Evidence(), repr=False)
    # The largest share of its budget that an element used.
    used: float = field(default=0.0, repr=False)
    cause: Cause | None = None
    # The share of the compared elements that were left unjudged, because PyTorch defines no result for them or
    # rounding could explain any.
    excused: float = field(default=0.0, repr=False)
    # What `message` has no room for: an error's whole text and traceback, or a crashed process's last output.
    details: str = field(default="", repr=False)
    compared: int = field(default=0, repr=False)  # how many elements `excused` is a share of
    layers: tuple[Layer, ...] = field(default=(), repr=False)  # of a model, in the order in which they run
    page: Path | None = field(default=None, repr=False)  # the HTML page that plots them
    absent: tuple[int, ...] = field(default=(), repr=False)  # the positions of the outputs that a file does not have

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert difftest.compare(...)` means what it says."""
        return self.status == "pass"

    @property
    def refused_too(self) -> bool:
        """Whether the call is invalid, and the backend was seen to refuse it as well."""
        return self.status == "invalid" and self.evidence.question == "refusal"

    @property
    def fatal(self) -> bool:
        """Whether it cost the process that ran the case."""
        return self.kind in FATAL or (self.kind == VALIDATION and self.evidence.question == "call")

    def __str__(self) -> str:
        title = f"{self.status} ({self.kind})" if self.kind else self.status
        lines = [f"{title}: {self.message}" if self.message else title]
        if self.accuracy:
            # A model has a row for each weight and buffer.
            worst = sorted(self.accuracy[1:], key=_interest, reverse=True)
            rows = [row for row in self.accuracy if row is self.accuracy[0] or row in worst[: _MOST_ROWS - 1]]
            lines += [f"  {line}" for line in _table(rows)]
            if len(rows) < len(self.accuracy):
                lines.append(f"  and {len(self.accuracy) - len(rows)} more, which use less of their budgets")
        if self.excused:
            lines.append(f"  excused: {percent(self.excused)} of the elements were not judged")
        lines += [f"  {line}" for line in (figures.table(self.layers) if self.layers else ())]
        lines += [f"  {label:<10}{text}" for label, text in (self.cause.rows if self.cause else ())]
        if self.page:
            lines.append(f"  {'page':<10}{self.page}")
        lines += [f"  | {line}" for line in excerpt(self.details, 16)]
        return printable("\n".join([*lines, *(f"  note: {note}" for note in self.notes)]))


def _interest(row: Accuracy) -> float:
    """The share of its budget that a row uses. Within it, one that is all rounding even on eager tells nothing."""
    used = row.backend_ulps / (row.budget_ulps or 1)
    return 0.0 if used <= 1 and row.eager and row.eager.noise >= 1 else used


def _table(rows: list[Accuracy]) -> list[str]:
    width = max(len(row.label) for row in rows)
    groups = ("largest error", "largest relative", "1 - cosine") if any(row.backend for row in rows) else ()
    lines = [
        f"{'':{width}}" + "".join(f"{group:>18}" for group in groups) + f"{'ulps from float64':>30}",
        f"{'':{width}}" + "  backend    eager" * len(groups) + "   backend     eager    budget",
    ]
    for row in rows:
        sides = [side for side in (row.backend, row.eager) if side]
        numbers = [getattr(side, name) for name in ("absolute", "relative", "angle") for side in sides]
        cells = "".join(f"{figures.figure(number):>9}" for number in numbers).rjust(18 * len(groups))
        lines.append(f"{row.label:{width}}{cells}{row.backend_ulps:10.3g}{row.eager_ulps:10.3g}{row.budget_ulps:10.3g}")
    return lines


def fail(kind: str, message: str, **evidence: Any) -> Verdict:
    return Verdict("fail", kind, message, evidence=Evidence(**evidence))
