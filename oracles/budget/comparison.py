"""What comparing integers and comparing floats have in common."""

from dataclasses import dataclass, field, replace

import torch

from difftest.core import dtypes
from difftest.core.text import numbers
from difftest.core.verdict import Accuracy, Evidence
from difftest.oracles.base import Check
from difftest.semantics.baseline import Subject
from difftest.semantics.bounds import Spread, by_part, real
from difftest.semantics.reference.replay import widen
from difftest.semantics.unspecified import ties

_PROFILE = 64  # how many points of error along the tensor a failure keeps, for the report's picture
# A pass leaves less than this share of the elements unjudged.
MOST_EXCUSED = 0.5
UNDEFINED = "PyTorch does not define it, or an honest order could overflow"
VAGUE = "rounding alone could change it by half"


@dataclass(frozen=True, slots=True)
class Assessment:
    """What comparing one tensor came to: "pass", "fail" or "undecided". `accuracy.weigh` makes a verdict of several."""

    status: str
    message: str = ""
    nonfinite: bool = False
    evidence: Evidence = field(default=Evidence())
    accuracy: Accuracy | None = None
    used: float = 0.0
    excused: float = 0.0  # the share of the elements that were not judged
    # Whether it is undecided because an element looks wrong, which nothing that is right can make up for.
    suspect: bool = False


PASS = Assessment("pass")


class Comparison:
    """One tensor beside its reference. `budget.assess` makes it. `left_out` marks elements that are not compared."""

    def __init__(self, check: Check, subject: Subject, actual: torch.Tensor, left_out: torch.Tensor | None) -> None:
        self.check, self.subject = check, subject
        self.reference, self.is_derivative = check.baseline.reference, check.is_derivative(subject)
        self.view = check.baseline.views[subject]
        # An integer result gets the tolerances of the floats that it was computed from.
        floats = filter(dtypes.inexact, (self.view.dtype, *(item.dtype for item in check.case.inputs)))
        self.terms = check.tolerances.terms(next(floats, self.view.dtype), self.is_derivative)
        self.expected = real(self.reference.values[self.view])
        self.left_out = None if left_out is None else by_part(left_out, self.view)
        self.actual = self.prepare(actual)

    def prepare(self, tensor: torch.Tensor) -> torch.Tensor:
        found = self.widened(tensor)
        if self.left_out is not None:
            found = torch.where(self.left_out, self.expected, found)
        tape = self.reference.tape
        if (dim := ties.unordered(tape, self.view)) is None or ties.pointer(tape, self.view):
            return found
        return found.sort(dim).values.gather(dim, self.expected.argsort(dim).argsort(dim))

    def widened(self, tensor: torch.Tensor) -> torch.Tensor:
        return real(widen(tensor))

    def eager(self) -> torch.Tensor:
        found = self.subject.of(self.check.baseline.eager, self.check.values)
        return self.expected if found is None else self.prepare(found)

    def spread(self, stage: int) -> Spread:
        return self.reference.spread(self.view, stage, self.terms.unit)

    def unspecified(self) -> torch.Tensor:
        """The elements for which PyTorch fixes no result."""
        found, eager = self.reference.open[self.view], self.check.baseline.eager
        if self.subject.kind != "gradient":
            return found
        results = (tensor for tensor in (*eager.outputs, *(eager.gradients or ())) if tensor is not None)
        if all(bool(widen(tensor).isfinite().all()) for tensor in results):
            return found
        return found | by_part(self.reference.after_nonfinite[self.view], self.view) | ~self.eager().isfinite()

    def conclude(self, unjudged: torch.Tensor, why: str = UNDEFINED, suspect: bool = False) -> Assessment:
        """The assessment of a tensor with no wrong element: a pass if most were judged, and none is suspect."""
        share = float((unjudged if self.left_out is None else unjudged | self.left_out).double().mean())
        if share < MOST_EXCUSED and not suspect:
            return Assessment("pass", excused=share)
        return Assessment("undecided", f"{self.check.label(self.subject)}: {why}", excused=share, suspect=suspect)

    def failure(self, wrong: torch.Tensor, badness: torch.Tensor, question: str = "close") -> tuple[str, Evidence]:
        """The message about the worst wrong element, and its evidence."""
        return describe_failure(self.check, self.subject, self.actual, self.expected, wrong, badness, question)


def describe_failure(
    check: Check,
    subject: Subject,
    ours: torch.Tensor,
    theirs: torch.Tensor,
    wrong: torch.Tensor,
    badness: torch.Tensor,
    question: str = "close",
) -> tuple[str, Evidence]:
    flat = int(badness.masked_fill(~wrong, -1).argmax())
    element = tuple(int(i) for i in torch.unravel_index(torch.tensor(flat), wrong.shape)) if wrong.dim() else ()
    expected, actual = theirs[element].item(), ours[element].item()
    where = f"[{', '.join(map(str, element))}]" if wrong.numel() > 1 else ""
    count = f" ({int(wrong.sum())} of {wrong.numel()} elements are wrong)" if wrong.numel() > 1 else ""
    shown = numbers.pair(actual, expected)
    message = f"{check.label(subject)}{where} is {shown[0]}, expected {shown[1]}{count}"
    pooled = torch.nn.functional.adaptive_max_pool1d(badness.reshape(1, -1).double(), min(_PROFILE, wrong.numel()))
    size = theirs.double().abs().clamp(min=1)
    relative = (ours.double() - theirs.double()).abs() / size
    scale = float(relative.nan_to_num(0.0, 0.0).masked_fill(~wrong, 0).max())
    errors = tuple(round(min(value, 1e9), 3) for value in pooled[0].tolist())
    found = Evidence(question, subject.kind, subject.position, element, expected, actual)
    return message, replace(found, sizes=tuple(wrong.shape), errors=errors, scale=scale)


def typical(expected: torch.Tensor) -> torch.Tensor:
    """The size against which each element's budget is large or small: its own, or the median one if that is more."""
    size = expected.double().abs().nan_to_num(0.0, 0.0)
    return size.clamp(min=float(size[size > 0].median())) if size.any() else size
