"""A finding: one cause of failure."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

from difftest.core import tensors
from difftest.core.case import PROGRAMS, Case, Values
from difftest.core.triggers import Features, Trigger
from difftest.core.verdict import LOUD, Verdict, same_kind

# Starts the cause of a known finding that is no bug.
INTENDED = "Intended: "


@dataclass(frozen=True, slots=True)
class Sample:
    """Exact values for a case's last step, and the seed of its upstream gradients."""

    values: Values
    seed: int = 0
    valid: bool = True  # False for the reducer's guesses, which must be repaired first
    users: bool = False  # the user's own data

    def __reduce__(self) -> tuple[Any, ...]:
        # torch's own pickling is slow, and cannot read float8 back.
        packed = [(tensors.to_bytes(value), value.dtype, tuple(value.shape)) for value in self.values]
        return _unpacked, (packed, self.seed, self.valid, self.users)


def _unpacked(packed: list[tuple[Any, ...]], *rest: Any) -> Sample:
    return Sample(tuple(tensors.from_bytes(*one) for one in packed), *rest)


@dataclass
class Finding:
    id: str
    backend: str
    ops: tuple[str, ...]
    stem: str  # what the forms of its operator have in common
    verdict: Verdict
    features: Features
    # None where the case calls a function that cannot be loaded again.
    case: Case | None
    sample: Sample
    elements: int
    # All that is needed to make the backend again, and to run the case as it was run.
    setup: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    # None until they have been learnt.
    triggers: tuple[Trigger, ...] | None = None
    blame: str = ""
    site: str = ""  # within the blamed layer
    reduced: bool = False
    confirmed: bool = False  # it failed alone, through the entry point that a user would call
    flaky: bool = False  # it was tried alone, and passed
    batch: tuple[str, ...] = ()  # for a flaky one, the calls that it was built with
    # The reproducer's files by name; or why there are none, or why the script did not fail when it was tried.
    files: dict[str, bytes] = field(default_factory=dict)
    caveat: str = ""
    known: bool = False
    link: str = ""
    cause: str = ""  # in words, from whoever accepted it; findings that share one are one bug
    seconds_to_find: float = 0.0
    hits: int = 1
    models: int | None = None  # how many of the corpus' models make a call that meets its triggers
    duplicates: list[str] = field(default_factory=list)
    # Other operators and backends on which it was met.
    also: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.verdict.kind

    @property
    def op(self) -> str:
        """What its case is drawn and counted under."""
        return PROGRAMS if len(self.ops) > 1 else self.ops[0]

    def resembles(self, backend: str, stem: str, verdict: Verdict) -> bool:
        """Whether a failure could be this finding, triggers aside."""
        near = self.backend in (backend, static(backend)) and kin(stem) == kin(self.stem)
        if not near or not same_kind(verdict.kind, self.kind):
            return False
        return verdict.kind != "error" or verdict.evidence.actual == self.verdict.evidence.actual

    def explains(self, backend: str, stem: str, verdict: Verdict, features: Features) -> bool:
        if self.triggers is None or not self.resembles(backend, stem, verdict):
            return False
        return all(trigger.holds(features) for trigger in self.triggers)

    def covers(self, other: "Finding") -> bool:
        """Whether it explains the other's own case."""
        return self.explains(other.backend, other.stem, other.verdict, other.features)

    @property
    def severity(self) -> str:
        silent = "loud" if self.kind == "error" else "fatal" if self.kind in LOUD else "silent"
        return f"{silent}, on {'unusual' if unusual(self.features) else 'ordinary'} inputs"

    def rank(self) -> tuple[Any, ...]:
        """Silent wrong results on ordinary inputs first, loud refusals of exotic ones last."""
        return (
            self.known,
            self.flaky,
            *urgency(self.verdict, self.features),
            not self.reduced,
            -(self.models or 0),
            self.id,
        )


def static(backend: str) -> str:
    """A fault in a backend shows in its dynamic form too, and is no second finding there."""
    return backend.replace("-dynamic", "")


def kin(stem: str) -> str:
    """What is left of an operator's name without its rank, and without which of its layers it names."""
    return re.sub(
        r"(?<![^+])_*(native_)?|_legit\w*|_with_indices|_forward|(?<=conv)olution|(?<=\D)\dd(?![a-z])", "", stem
    )


def unusual(features: Features) -> bool:
    flags = ("a NaN", "an infinity", "an empty input", "overlapping layout")
    extreme = float(features.get("largest magnitude", 1)) > 1e6 or float(features.get("smallest magnitude", 1)) < 1e-12
    return (
        extreme or any(features.get(name) for name in flags) or str(features["dtype"]).startswith(("complex", "float8"))
    )


def urgency(verdict: Verdict, features: Features) -> tuple[bool, bool, bool]:
    return verdict.kind == "error", unusual(features), verdict.kind in ("dtype", "alias")


def new_id(backend: str, stem: str, kind: str, case: Case) -> str:
    """Readable, safe as a folder's name, and the same whenever the same case fails in the same way."""
    words = "-".join((backend.rpartition(":")[2] if ".py:" in backend else backend[-28:], stem.strip("_")[:40], kind))
    safe = "".join(letter if letter.isascii() and (letter.isalnum() or letter in "-_") else "-" for letter in words)
    return f"{safe[:88].lstrip('-')}-{hashlib.sha256(f'{backend}{case.signature}'.encode()).hexdigest()[:6]}"
