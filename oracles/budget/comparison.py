"""What comparing integers and comparing floats have in common."""

from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.leeway import Terms
from difftest.core.verdict import Accuracy, Evidence
from difftest.oracles.base import Check
from difftest.semantics import ties
from difftest.semantics.baseline import Subject
from difftest.semantics.reference import Spread, real
from difftest.semantics.replay import widen

_PROFILE = 64  # how many points of error along the tensor a failure keeps, for the report's picture


@dataclass(frozen=True, slots=True)
class Assessment:
    """`status` is "pass", "fail" or "undecided"."""

    status: str
    message: str = ""
    nonfinite: bool = False
    evidence: Evidence = field(default=Evidence())
    accuracy: Accuracy | None = None
    used: float = 0.0


PASS = Assessment("pass")


class Comparison:
    def __init__(self, check: Check, subject: Subject, actual: torch.Tensor) -> None:
        self.check, self.subject = check, subject
        self.reference = check.baseline.reference
        self.view = check.baseline.views[subject]
        self.terms = _terms(check, subject)
        self.expected = real(self.reference.values[self.view])
        self.actual = self.prepare(actual)

    def prepare(self, tensor: torch.Tensor) -> torch.Tensor:
        found = self.widened(tensor)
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

    def undecided(self, why: str) -> Assessment:
        return Assessment("undecided", f"{self.check.label(self.subject)}: {why}")

    def failure(self, wrong: torch.Tensor, badness: torch.Tensor, **evidence: Any) -> tuple[str, dict[str, Any]]:
        """The message about the worst wrong element, and the fields of its evidence."""
        flat = int(badness.masked_fill(~wrong, -1).argmax())
        element = tuple(int(i) for i in torch.unravel_index(torch.tensor(flat), wrong.shape)) if wrong.dim() else ()
        expected, actual = self.expected[element].item(), self.actual[element].item()
        where = f"[{', '.join(map(str, element))}]" if wrong.numel() > 1 else ""
        count = f" ({int(wrong.sum())} of {wrong.numel()} elements are wrong)" if wrong.numel() > 1 else ""
        message = f"{self.check.label(self.subject)}{where} is {_show(actual)}, expected {_show(expected)}{count}"
        pooled = torch.nn.functional.adaptive_max_pool1d(badness.reshape(1, -1).double(), min(_PROFILE, wrong.numel()))
        return message, {
            "question": "close",
            "subject": self.subject.kind,
            "position": self.subject.position,
            "element": element,
            "expected": expected,
            "actual": actual,
            "sizes": tuple(wrong.shape),
            "errors": tuple(round(min(value, 1e9), 3) for value in pooled[0].tolist()),
            **evidence,
        }


def _terms(check: Check, subject: Subject) -> Terms:
    dtype = check.baseline.views[subject].dtype
    if not dtypes.inexact(dtype):
        dtype = next((item.dtype for item in check.case.inputs if dtypes.inexact(item.dtype)), dtype)
    return check.leeway.terms(dtype, subject.kind == "gradient")


def same(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def _show(number: float) -> str:
    return f"{number:.9g}" if isinstance(number, float) else str(number)
