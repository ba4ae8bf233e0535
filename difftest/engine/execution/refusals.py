"""Asks whether a backend refuses a call that eager refuses. Any error will do, since their types and words are free."""

import contextlib
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends import own_failures
from difftest.backends.base import Backend
from difftest.backends.builds import Build, Job
from difftest.backends.errors import DidNotRun, causes
from difftest.backends.triton.faults import BadAccess
from difftest.core import dtypes
from difftest.core.case import Case, Values
from difftest.core.context import code
from difftest.core.errors import OwnFailure, UsageError, first_line, text_of
from difftest.core.runtime import accelerators, tensors
from difftest.core.runtime.watch import Watch
from difftest.core.text import tensor_source
from difftest.core.verdict import VALIDATION, Evidence, Verdict, fail
from difftest.engine.execution import errors
from difftest.semantics import operators, validity

_log = logging.getLogger(__name__)
HELD_BACK = "the backend was not asked, since an index may be out of range; on a CPU, isolate=True asks it"
# Eager says these where it lacks a kernel or trips over itself. A backend that does better has lost no check.
_NO_CHECK = re.compile(
    r"not implemented for ['\"]?\w+['\"]?\s*$|^Could not run '|INTERNAL ASSERT FAILED|can't allocate memory"
    r"|^could not create a primitive|^MKL ",
    re.M,
)
_OF_AN_INDEX = re.compile(r"\bind(ex|ices)\b(?![_(])|(?<!Dimension )out of (range|bound)|\boffsets?\b", re.I)
_OPERATOR = re.compile(r"^[\w.:]+(\(\))?: |^[\w.:]+\(\) ")  # a check that operators share starts with their name
# What the call had, which an error gives after what was wanted; and C++'s names of dtypes.
_GIVEN = re.compile(r"(?<=\w)\W+(but )?(got|Got|found)\b.*|\bComplex\w+|\b((un)?signed char|short|long)\b")
_INDEX_DTYPES = (torch.int64, torch.int32)
_MOST_SHOWN = 4  # elements of a result


def of_eager(case: Case, values: Values, device: torch.device, autocast: torch.dtype | None) -> Exception | None:
    """Eager's error on a static case, with nothing watching it."""
    given = Watch(case, values, device).tensors
    try:
        with code.autocast(device, autocast):
            operators.execute(case, given, device)
    except Exception as error:
        return error
    return None


def check_of(error: BaseException) -> str:
    """The check that eager's error comes from, as its words without sizes and names. Empty if it is from none."""
    text = text_of(error).strip()
    if _NO_CHECK.search(text) or accelerators.out_of_memory(error) or own_failures.is_ours_in_eager(error):
        return ""
    return errors.essence(_GIVEN.sub("", _OPERATOR.sub("", text.partition("\n")[0]))) or type(error).__name__


def may_index_outside(case: Case, values: Values, error: BaseException) -> bool:
    """Whether the call may hold an index that is out of range. Eager names only the first fault that it meets."""
    if _OF_AN_INDEX.search(text_of(error).partition("\n")[0]):
        return True
    indices = [place for place, item in enumerate(case.inputs) if item.dtype in _INDEX_DTYPES and item.elements]
    if not indices:
        return False
    if not case.own and operators.stem(case.ops[0]) in validity.REPAIRS:
        try:
            repaired = validity.conform(case, values)
            return not all(torch.equal(repaired[place], values[place]) for place in indices)
        except Exception:
            _log.debug("the repair of %s does not take this call", case.ops, exc_info=True)
    elif not case.own and case.ops[0].startswith("aten."):
        return False  # it would have a repair if it read through its integers
    return not all(_within_the_others(case, place, values[place]) for place in indices)


def _within_the_others(case: Case, place: int, index: torch.Tensor) -> bool:
    sizes = [size for other, item in enumerate(case.inputs) if other != place for size in item.sizes]
    return not sizes or (int(index.min()) >= 0 and int(index.max()) < min(sizes))


def accepted(error: BaseException, instead: str, question: str = "refusal") -> Verdict:
    """The failure of a backend that does something `instead` of raising. Its question is "call" if it died."""
    message = f"{instead} where eager raises {first_line(error, 300)}"
    return fail(VALIDATION, message, question=question, expected=type(error).__name__, actual=check_of(error))


def as_note(verdict: Verdict) -> Verdict:
    """What is said of an accepted call where `validation` was not asked for."""
    if verdict.kind != VALIDATION:
        return verdict
    instead, _, error = verdict.message.partition(" where eager raises ")
    what = "did not refuse" if verdict.fatal else "accepted"
    note = f'the backend {what} the call: {instead}. strict=["validation"] makes that a failure'
    return Verdict("invalid", message=error, notes=(note,), details=verdict.details)


class Refusals:
    """A batch runner's way to put invalid calls to its backend. Each is built alone, or it would spoil a batch."""

    def __init__(self, backend: Backend, device: torch.device) -> None:
        self._backend, self._device = backend, device
        self._last: tuple[Case, bool, Build] | None = None  # simplifying values asks for one case again and again

    def judge(
        self, case: Case, values: Values, error: Exception, alone: bool, protected: bool, build: Callable[[Job], Build]
    ) -> Verdict:
        """The verdict on a call for which eager raised `error`. `protected` says that this process may crash."""
        invalid = errors.of_eager(error)
        if invalid.status != "invalid" or not check_of(error):
            return invalid
        # On an accelerator even a kernel that checks its indices does so by an assertion that poisons the device.
        if not (protected and self._device.type == "cpu") and may_index_outside(case, values, error):
            return replace(invalid, notes=(HELD_BACK,))
        try:
            with _unlogged():
                result = self._run(case, values, alone, build)
            return accepted(error, f"it returns {_described(result)}")
        except Exception as its_own:
            accelerators.raise_if_poisoned(self._device)
            if why := self._proves_nothing(its_own):
                return replace(invalid, notes=(f"it is not known whether the backend refuses the call: {why}",))
        return replace(invalid, evidence=Evidence(question="refusal"))

    def _run(self, case: Case, values: Values, alone: bool, build: Callable[[Job], Build]) -> Any:
        def arguments() -> Sequence[torch.Tensor]:
            # Guards keep a kernel that runs a little past a size from harming this process.
            return Watch(case, values, self._device, guarded=self._backend.traits.strides).tensors

        if self._last is None or self._last[0] != case or (alone and not self._last[1]):
            self._last = None
            self._last = case, alone, build(Job(case, arguments))
        given = arguments()
        with self._backend.running(given, patient=True):
            result = self._last[2].run({0: given})[0]
        accelerators.synchronize(self._device)
        return result

    def _proves_nothing(self, error: Exception) -> str:
        """Why an error is not the backend's refusal, if it is not."""
        root = [*causes(error)][-1]
        try:
            errors.raise_if_ours(self._backend, error)
        except (OwnFailure, UsageError):  # difftest's own part of a backend is written for valid calls
            _log.info("an invalid call did not reach %s", self._backend.name, exc_info=True)
            return first_line(root)
        return first_line(root) if isinstance(root, DidNotRun | BadAccess) or accelerators.out_of_memory(root) else ""


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """torch's tracers log a traceback for each call that they refuse, which here is the hoped-for result."""
    usual = logging.root.manager.disable
    logging.disable(max(usual, logging.ERROR))
    try:
        yield
    finally:
        logging.disable(usual)


def _described(result: Any) -> str:
    first = next(iter(tensors.flatten(result)), None)
    if not isinstance(first, torch.Tensor):
        return repr(first) if first is None or isinstance(first, int | float | complex) else f"a {type(first).__name__}"
    text = f"{dtypes.name(first.dtype)}{list(first.shape)}"
    # A view that should have been refused may lie outside its storage, so only tensors of their own are read.
    readable = first.layout is torch.strided and first.is_contiguous() and not first.storage_offset()
    if readable and 0 < first.numel() <= _MOST_SHOWN and first.nbytes <= first.untyped_storage().nbytes():
        return f"{text} = {tensor_source.nested(tensors.snapshot(first))}"
    return text
