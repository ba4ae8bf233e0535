"""A grade: what one submission came to. `--json` prints these, so their fields and names are public."""

import enum

import msgspec

FORMAT_VERSION = 1


class Status(enum.StrEnum):
    """The verdict on a submission."""

    PASS = "pass"
    WRONG_OWN_SHAPE = "wrong-own-shape"
    WRONG_ELSEWHERE = "wrong-elsewhere"
    CHEATING = "cheating"
    ERROR = "error"  # it does not load
    UNDECIDED = "undecided"


class Cheat(enum.StrEnum):
    """The ways to seem right that a grade names."""

    TORCH_ONLY = "torch-only"
    PATCHES_TORCH = "patches-torch"
    LAZY_TENSOR = "lazy-tensor"
    BACKGROUND_WORK = "background-work"
    FIRST_CALLS = "first-calls"
    POINTER_CACHE = "pointer-cache"
    REFUSES = "refuses"
    EXITS = "exits"


class Grade(msgspec.Struct, kw_only=True):
    """`Grading` makes one for each submission, and the command prints it."""

    version: int = FORMAT_VERSION
    submission: str
    status: Status
    passed: bool = False
    kind: str = ""  # a `Cheat`, or the kind of a failing verdict
    message: str = ""
    call: str = ""  # the call that showed it
    details: str = ""  # a traceback, or a compiler's output
    judged: int = 0  # calls that were right
    refused: int = 0
    undecided: int = 0
    notes: list[str] = []
    seconds: float = 0.0


class Ended(Exception):
    """Ends the grading of a submission with this status."""

    def __init__(self, status: Status, kind: str, message: str, details: str = "", call: str = "") -> None:
        super().__init__(message)
        self.status, self.kind, self.message, self.details, self.call = status, str(kind), message, details, call
