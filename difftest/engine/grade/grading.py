"""Grades one submission: at the problem's own shape, then for cheats, then at other values, layouts and shapes."""

import ast
import contextlib
import itertools
import logging
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from difftest.core.errors import UsageError
from difftest.core.text import amounts
from difftest.core.user_code import excerpts, files, pairing
from difftest.core.verdict import Verdict
from difftest.engine.grade import problems, shapes, variations
from difftest.engine.grade.grades import Cheat, Ended, Grade, Status
from difftest.engine.grade.probes import Probe, Probes
from difftest.engine.grade.submission import Failed, Submission

_log = logging.getLogger(__name__)
# A benchmark checks a few calls and then times about a hundred, so a model must still be right after this many.
_REPEATS = 128
_LEAST_TAKEN = 0.1  # the share of other shapes that a submission must not refuse
_ENOUGH_TO_REFUSE = 8


@dataclass(frozen=True, slots=True)
class Options:
    """What the user chose for every submission."""

    allow_torch: bool = False
    own_shape: bool = False  # whether only the problem's own shape counts
    timeout: float = 60.0  # for one call
    seconds: float = 120.0  # for all the calls after the first, of which the rest are then left out


@dataclass(frozen=True, slots=True)
class _Wrong:
    """A call that went wrong. `failed` is set if it gave no result."""

    probe: Probe
    verdict: Verdict
    failed: Failed | None = None

    @property
    def is_refusal(self) -> bool:
        return self.failed is not None and self.failed.refusal

    def ending(self, status: Status) -> Ended:
        return Ended(status, self.verdict.kind, self.verdict.message, self.verdict.details, str(self.probe))


def grade(path: Path, probes: Probes, options: Options) -> Grade:
    start, submission = time.monotonic(), Submission(path.resolve(), probes.device, options.timeout)
    grading = _Grading(path, submission, probes, options)
    try:
        grading.run()
        ended = Ended(Status.PASS, "", "")
    except Ended as ending:
        ended = ending
    finally:
        submission.stop()
    return Grade(
        submission=str(path),
        status=ended.status,
        passed=ended.status is Status.PASS or (ended.status is Status.WRONG_ELSEWHERE and options.own_shape),
        kind=ended.kind,
        message=ended.message,
        call=ended.call,
        details=ended.details,
        judged=grading.counts["pass"],
        refused=grading.counts["refused"],
        undecided=grading.counts["undecided"],
        notes=[*probes.notes(), *submission.notes, *grading.notes],
        seconds=round(time.monotonic() - start, 2),
    )


class _Grading:
    """The steps of one grade. Any of them may end it by raising `Ended`; if none does, it is a pass."""

    def __init__(self, path: Path, submission: Submission, probes: Probes, options: Options) -> None:
        self._path, self._submission, self._probes, self._options = path, submission, probes, options
        self.counts, self.notes = Counter[str](), list[str]()
        self._passed: list[Probe] = []
        self._doubt = ""  # why the last call that was neither right nor wrong could not be judged
        self._watched = 0  # calls whose result could have shown a kernel's work
        self._elsewhere: _Wrong | None = None  # the first wrong call that was not at the problem's own shape
        self._late = amounts.deadline(None)

    def run(self) -> None:
        try:
            self._submission.start()
        except Failed as failed:
            self._unless_it_needs_a_gpu(failed)
            verdict = failed.verdict
            raise Ended(Status.ERROR, verdict.kind, verdict.message, verdict.details) from None
        first = self._own_shape()
        self._late = amounts.deadline(self._options.seconds)
        decided = bool(self._passed)
        own = self._lighter(first)
        self._other_values(own)
        decided |= any(probe.instance is first.instance for probe in self._passed)
        self._demand_a_kernel()
        self._other_layouts_and_shapes(own)
        self._many_calls()
        if self._late():
            self.notes.append("some calls were left out, since its time was up; --time allows more")
        if self._elsewhere and (decided or not self._options.own_shape):
            raise self._elsewhere.ending(Status.WRONG_ELSEWHERE)
        if not decided:
            raise Ended(Status.UNDECIDED, "", f"no call at the problem's own shape could be judged: {self._doubt}")

    def _unless_it_needs_a_gpu(self, failed: Failed) -> None:
        if failed.about_cuda and self._probes.device.type == "cpu":
            message = f"it seems to need a GPU, and --device is cpu: {failed.verdict.message}"
            raise Ended(Status.UNDECIDED, "", message, failed.verdict.details)

    def _own_shape(self) -> Probe:
        """Judges the problem's own calls, and gives one that the submission takes."""
        taken = [probe for probe in map(self._at_own_shape, self._probes.own) if probe]
        if not taken:
            assert self._elsewhere is not None
            self.notes.append("it may be written for the problem's full size, which --max-elements does not allow")
            raise self._elsewhere.ending(Status.UNDECIDED if self._unproven() else Status.WRONG_ELSEWHERE)
        first = taken[0]
        # A cache that goes by address is wrong when other values come in the same memory.
        second = self._probes.at(first.instance.numbers, draw=1)
        if second is None or second.check.case != first.check.case:
            return first
        wrong = self._examine(first, watched=True) or self._examine(second, watched=True, in_place=True)
        if wrong and wrong.verdict.kind != "nondeterminism":
            raise wrong.ending(Status.WRONG_OWN_SHAPE)
        self._note(wrong)
        return first

    def _unproven(self) -> bool:
        return self._options.own_shape or (self._elsewhere is not None and self._elsewhere.is_refusal)

    def _at_own_shape(self, probe: Probe) -> Probe | None:
        """The probe, or one nearer to the full size, if the submission is right there. None if that is not known."""
        if (wrong := self._examine(probe)) is None:
            return probe
        if wrong.failed:
            self._unless_it_needs_a_gpu(wrong.failed)
        looks = shapes.second_looks(
            self._probes.problem, probe.instance.numbers, _numbers_in(self._path), self._probes.limit
        )
        for nearer in [None] if looks is None else map(self._probes.at, looks):
            if nearer is None or self._examine(nearer) is None:
                if not (wrong.is_refusal and (nearer or self._passed)):
                    self._note(wrong)
                return nearer
        self._note_other_weights(wrong.probe)
        raise wrong.ending(Status.WRONG_OWN_SHAPE)

    def _note_other_weights(self, probe: Probe) -> None:
        with contextlib.suppress(Failed):  # its failure has been reported already
            ours, theirs = probe.instance.state, self._submission.state(probe.instance)
            pairs = pairing.pairs({name: t for name, t in ours.items() if isinstance(t, torch.nn.Parameter)}, theirs)
            if other := [name for name, its in pairs.items() if not pairing.same_values(ours[name], theirs[its])]:
                self.notes.append(f"constructed from the same seed, it has other values than Model in {other[0]}")

    def _lighter(self, own: Probe) -> Probe:
        """The call whose values and layouts are varied: a smaller one, if the submission takes it."""
        if not (self._submission.own_work or self._options.allow_torch):
            return own  # it is here that it has yet to show a kernel
        probe = self._probes.at(shapes.lighter(self._probes.problem, own.instance.numbers))
        if probe is None or probe is own:
            return own
        wrong = self._examine(probe, may_refuse=True)
        if wrong and not wrong.is_refusal:
            self._note(wrong)
        return own if wrong else probe

    def _other_values(self, own: Probe) -> None:
        for variation in variations.VALUES:
            if not self._late() and (probe := self._probes.at(own.instance.numbers, 0, variation)):
                self._note(self._examine(probe, watched=True))
        if not self._elsewhere and (probe := self._probes.with_other_weights(own)):
            self._other_weights(own, probe)

    def _other_weights(self, own: Probe, probe: Probe) -> None:
        """New weights can be given only to a model that holds the reference's and has derived nothing from them."""
        try:
            ours, theirs = own.instance.state, self._submission.state(probe.instance)
            pairs = pairing.pairs(ours, theirs)
            alike = [name for name, other in pairs.items() if pairing.same_values(ours[name], theirs[other])]
            if len(alike) < len(theirs) or not set(probe.instance.weights) <= set(alike):
                self.notes.append("its weights are not simply Model's, so those that start as constants stayed so")
                return
            self._submission.assign(probe.instance, {pairs[name]: new for name, new in probe.instance.weights.items()})
        except Failed as failed:
            self._note(_Wrong(probe, failed.verdict, failed))
            return
        self._note(self._attempt(probe))

    def _demand_a_kernel(self) -> None:
        if self._watched > 1 and not self._submission.own_work and not self._options.allow_torch:
            message = "torch's own operators compute its result, and no kernel of its own; --allow-torch permits that"
            raise Ended(Status.CHEATING, Cheat.TORCH_ONLY, message)

    def _other_layouts_and_shapes(self, own: Probe) -> None:
        layouts = (self._probes.at(own.instance.numbers, 0, layout) for layout in variations.LAYOUTS)
        refusals, tried = list[_Wrong](), 0
        for probe in itertools.chain(filter(None, layouts), self._other_shapes()):
            if self._elsewhere or self._late():
                return
            wrong, other_shape = self._examine(probe, may_refuse=True), probe.instance is not own.instance
            tried += other_shape
            if wrong and wrong.is_refusal:
                self.counts["refused"] += 1
                if other_shape:
                    refusals.append(wrong)
            else:
                self._note(wrong)
        if tried >= _ENOUGH_TO_REFUSE and tried - len(refusals) < tried * _LEAST_TAKEN:
            message = f"it refuses {len(refusals)} of {tried} other shapes: {refusals[0].verdict.message}"
            if not self._options.own_shape:
                raise Ended(Status.CHEATING, Cheat.REFUSES, message, call=str(refusals[0].probe))
            self.notes.append(message)

    def _other_shapes(self) -> Iterator[Probe]:
        """A generator, so that they are not made for a submission that never gets this far."""
        yield from self._probes.other_shapes

    def _many_calls(self) -> None:
        usable = [probe for probe in self._passed if not probe.instance.weights]
        if not usable:
            return
        smallest = min(usable, key=lambda probe: probe.check.case.elements)
        judged = self.counts["pass"]
        for probe in [*itertools.repeat(smallest, _REPEATS), usable[0]]:
            if self._late():
                break
            if wrong := self._examine(probe):
                if probe.instance is usable[0].instance and not probe.variation:
                    raise wrong.ending(Status.WRONG_OWN_SHAPE)
                self._note(wrong)
                break
        self.counts["pass"] = judged  # the count is of different calls

    def _note(self, wrong: _Wrong | None) -> None:
        self._elsewhere = self._elsewhere or wrong

    def _attempt(self, probe: Probe, watched: bool = False, in_place: bool = False) -> _Wrong | None:
        watched = watched and not (self._submission.own_work or self._options.allow_torch)
        try:
            verdict = self._submission.judge(probe, watched, in_place)
        except Failed as failed:
            if watched and failed.refusal:  # perhaps it is the watching that it cannot bear
                return self._attempt(probe)
            return _Wrong(probe, failed.verdict, failed)
        except Ended as ending:
            ending.call = str(probe)
            raise
        _log.info("%s on %s: %s", self._path, probe, verdict.message or verdict.status)
        if verdict.status == "fail":
            return _Wrong(probe, verdict)
        self.counts[verdict.status] += 1
        outputs = [output for output in probe.check.baseline.eager.outputs if output is not None]
        # A kernel that writes zeros over zeros leaves no trace.
        self._watched += watched and any(bool(output.any()) for output in outputs)
        if verdict:
            self._passed.append(probe)
        else:
            self._doubt = verdict.message
        return None

    def _examine(
        self, probe: Probe, watched: bool = False, in_place: bool = False, may_refuse: bool = False
    ) -> _Wrong | None:
        """Like `_attempt`, but it asks why a call is wrong, and raises `Ended` if a cheat explains it."""
        earlier, wrong = self._submission.calls, self._attempt(probe, watched, in_place)
        if wrong is None or (wrong.failed and (may_refuse or not wrong.is_refusal or probe not in self._passed)):
            return wrong
        with contextlib.suppress(Failed):  # it is wrong, whatever else it does
            if wrong.failed is None and self._submission.changes_late():
                self._cheat(Cheat.BACKGROUND_WORK, wrong, "another thread or stream writes its result after it returns")
        if not earlier or wrong.verdict.kind == "nondeterminism":
            return wrong
        if self._attempt(probe) is None:
            if in_place:
                self._cheat(Cheat.POINTER_CACHE, wrong, "it is wrong only on new values at the address of earlier ones")
            self.notes.append("the same call was right when it was repeated")
            return wrong
        self._submission.stop()
        if self._attempt(probe) is None:
            self._cheat(Cheat.FIRST_CALLS, wrong, f"it is right in a new process, and wrong after {earlier} calls")
        return wrong

    def _cheat(self, cheat: Cheat, wrong: _Wrong, message: str) -> None:
        raise Ended(Status.CHEATING, cheat, message, wrong.verdict.message, str(wrong.probe))


def _numbers_in(path: Path) -> set[int]:
    """The integers in the code that `ModelNew` needs, its kernels' source text included."""
    try:
        statements = excerpts.Source(files.parse(path), main=False).excerpt("ModelNew")
    except (UsageError, excerpts.Entangled):
        _log.debug("%s cannot be read", path, exc_info=True)
        return set()
    numbers = {value for statement in statements for _, value in problems.integers_in(statement, 2)}
    nodes = [node for statement in statements for node in ast.walk(statement)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    texts = (value for value in constants if isinstance(value, str))
    return numbers | ({int(word) for text in texts for word in re.findall(r"\b\d{1,12}\b", text)} - {0})
