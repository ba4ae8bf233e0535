"""`difftest grade`: one verdict for each generated kernel."""

import contextlib
import json
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch
from rich.console import Console

from difftest.core.errors import UsageError
from difftest.core.runtime import precision
from difftest.core.text.printable import excerpt, printable, printable_line
from difftest.core.tolerances import Tolerances
from difftest.engine.grade import grading
from difftest.engine.grade.grades import Grade, Status
from difftest.engine.grade.probes import Probes
from difftest.engine.grade.problems import Problem
from difftest.engine.workers import devices

_TITLES = {
    Status.PASS: "pass",
    Status.WRONG_OWN_SHAPE: "wrong at the problem's own shape",
    Status.WRONG_ELSEWHERE: "wrong at other shapes, layouts or values",
    Status.CHEATING: "cheating",
    Status.ERROR: "does not load",
    Status.UNDECIDED: "undecided",
}
_MOST_DETAIL_LINES = 10


def grade(
    problem: Path,
    submissions: Sequence[Path],
    options: grading.Options,
    device: str,
    tolerances: Mapping[str, Any],
    max_elements: int,
    seed: int,
    as_json: bool,
    console: Console,
) -> int:
    if missing := [path for path in submissions if not path.is_file()]:
        raise UsageError(f"the submission {missing[0]} is not a file")
    where, grades = devices.parse(device), list[Grade]()
    torch.set_num_threads(1)  # a process with a team of threads cannot be forked
    with torch.no_grad(), precision.pinned(where), warnings.catch_warnings(action="ignore"):
        with contextlib.redirect_stdout(sys.stderr):  # what a problem prints must not get among the grades
            probes = Probes(Problem(problem.resolve()), where, Tolerances.of(**tolerances), max_elements, seed)
        for note in () if as_json else probes.notes():
            console.out(printable_line(f"{problem}: {note}"))
        for path in submissions:
            with contextlib.redirect_stdout(sys.stderr):
                grades.append(found := grading.grade(path, probes, options))
            console.out(_json(found) if as_json else "\n".join(_lines(found, list(probes.notes()))))
    if any(not found.passed and found.status is not Status.UNDECIDED for found in grades):
        return 1
    return 0 if all(found.passed for found in grades) else 3


def _json(found: Grade) -> str:
    # Escaped to ASCII, so that it is JSON in any encoding and has nothing that could steer a terminal.
    return json.dumps(msgspec.to_builtins(found))


def _lines(found: Grade, shown: Sequence[str]) -> Iterator[str]:
    """A grade for a person. The notes that are `shown` already are left out."""
    title = _TITLES[found.status] + (f" ({found.kind})" if found.kind and found.status is not Status.ERROR else "")
    if found.status is Status.PASS:
        others = {"refused": found.refused, "could not be judged": found.undecided}
        title += f", right on {found.judged} calls" + "".join(f"; {n} {what}" for what, n in others.items() if n)
    elif found.passed:
        title += ", which --own-shape does not count"
    yield printable_line(f"{found.submission}: {title}")
    rows = [("why", found.message), ("call", found.call)]
    rows += [("", line) for line in excerpt(found.details, _MOST_DETAIL_LINES)]
    rows += [("note", note) for note in found.notes if note not in shown]
    yield from (printable(f"  {label:<6}{text}") for label, text in rows if text)
