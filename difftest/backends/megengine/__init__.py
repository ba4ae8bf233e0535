"""MegEngine, in an interpreter of its own. Each operator is translated into a call of its functional API."""

import functools
import importlib.util
import logging
import os
import shutil
import sys
import weakref
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from difftest.backends import first_calls
from difftest.backends.base import Backend, Script
from difftest.backends.builds import Build, Job, Separate
from difftest.backends.errors import attempt
from difftest.backends.gradients import with_backward
from difftest.backends.megengine import neural, scripts
from difftest.backends.megengine.operands import TRANSLATORS, need
from difftest.backends.megengine.program import MODES, Program, translate, with_imports
from difftest.backends.remote import interpreter
from difftest.backends.remote.interpreter import Foreign, InterpreterDied
from difftest.core.case import Case
from difftest.core.errors import UsageError, first_line, unknown
from difftest.core.finding import Finding
from difftest.core.runtime import tensors
from difftest.core.traits import Traits

_log = logging.getLogger(__name__)
_GUEST = "megengine"
_VARIABLE = "MEGENGINE_PYTHON"
_ADVICE = (
    "MegEngine needs Python 3.10 or earlier: python3.10 -m venv DIR && DIR/bin/pip install megengine 'numpy<2'. "
    f"Then set {_VARIABLE}=DIR, or use python:DIR:megengine."
)


class MegEngine(Backend):
    """MegEngine in the interpreter `python`. `mode` is "eager", or "trace" or "symbolic" for `jit.trace`."""

    traits = Traits(strides=False, mutation=False, aliasing=False)
    tracker = "MegEngine/MegEngine"

    def __init__(self, mode: str = "eager", *, python: str | os.PathLike[str] | None = None) -> None:
        if mode not in MODES:
            raise unknown("mode of MegEngine", mode, MODES, f"Choose from {', '.join(MODES)}.")
        self.mode, self.python = mode, None if python is None else os.fspath(python)
        self.name = (f"python:{python}:" if python else "") + "megengine" + ("" if mode == "eager" else f":{mode}")
        self._found: dict[str, str] = {}

    @classmethod
    def named(cls, name: str, variant: str = "") -> "MegEngine":
        return cls(variant or "eager")

    @functools.cached_property
    def executable(self) -> str:
        here = sys.executable if importlib.util.find_spec("megengine") else None
        path = self.python or os.environ.get(_VARIABLE) or here or shutil.which("python3.10")
        if not path:
            raise UsageError(f"{self.name} cannot run: {_ADVICE}")
        return interpreter.find(path)

    def operators(self) -> Collection[str]:
        # MegEngine's CTC loss reads its arguments' values, which a symbolic trace does not have.
        return [op for op, translator in TRANSLATORS.items() if self.mode != "symbolic" or translator is not neural.ctc]

    def wants(self, case: Case) -> bool:
        try:
            translate(case)
        except NotImplementedError:
            return False
        return True

    def available(self, device: torch.device) -> None:
        if device.type != "cpu":
            raise UsageError(f"{self.name} cannot run on {device}: it is tested on the CPU only")
        path = self.executable
        try:
            self.packages = self._found = self._found or interpreter.versions(path, _GUEST)
        except (Foreign, InterpreterDied, UsageError) as error:
            why = f"{path} did not start" if isinstance(error, UsageError) else f"in {path}, {first_line(error)}"
            raise UsageError(f"{self.name} cannot run: {why}. {_ADVICE}") from error

    def notes(self) -> Sequence[str]:
        return interpreter.notes(self._found)

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        return _Built(translate(job.case), self, job.function(device))

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        if self.mode == "eager":
            return super().build(jobs, device)
        # The first call of a trace records it, and later calls replay the record. Both are to be judged.
        build = Separate([attempt(self.build_one, job, device) for job in jobs])
        for slot, (job, built) in enumerate(zip(jobs, build.built, strict=True)):
            try:
                build.first_calls[slot] = first_calls.watched([job], device, Separate([built]).run)[0]
            except Exception:  # the trace then starts afresh, so the engine's own call meets the error again
                _log.debug("the first call of a trace failed", exc_info=True)
        return build

    def declines(self, error: BaseException) -> bool:
        # MegEngine has no error types for what a symbolic trace cannot follow, or for a trace with no operator in it.
        phrases = ("can not infer value of this tensor under trace", "`m_executable != nullptr'")
        return isinstance(error, NotImplementedError) or any(phrase in str(error) for phrase in phrases)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        tracing = [("jit.trace", MegEngine(python=self.executable))] if self.mode != "eager" else []
        return (*tracing, ("MegEngine's operators", None))

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        self.available(device)
        return scripts.beside_torch(translate(case), self.mode, self.executable, self._found["megengine"], single)

    def run_script(self, path: Path, case: Case) -> None:
        if path.name == scripts.ALONE:
            interpreter.run_script(self.executable, path)
        else:
            super().run_script(path, case)

    def attachments(
        self, finding: Finding, job: Job, outputs: Sequence[torch.Tensor | None], device: torch.device
    ) -> dict[str, bytes]:
        arrays = [_array(value) for value in finding.observed.sample.values]
        return scripts.alone(translate(job.case), self.mode, arrays, outputs, finding.observed.verdict.evidence)


def _array(tensor: torch.Tensor) -> np.ndarray:
    """Translations take int64 only for labels and lengths, which int32 holds."""
    return tensors.snapshot(tensor.int() if tensor.dtype is torch.int64 else tensor).numpy()


def _has_subnormal(tensor: torch.Tensor) -> bool:
    least = torch.finfo(torch.float32).smallest_normal
    return tensor.dtype is torch.float32 and bool(((tensor != 0) & (tensor.abs() < least)).any())


class _Built:
    """One translated case as a function of torch's tensors. It runs in MegEngine's interpreter."""

    def __init__(self, program: Program, backend: MegEngine, eager: Callable[..., Any]) -> None:
        self._program, self._backend, self._eager = program, backend, eager
        self._define()

    def _define(self) -> None:
        self._guest = interpreter.running(self._backend.executable, _GUEST)
        self._number, text = next(self._guest.numbers), with_imports(self._program.lines(self._backend.mode))
        self._guest.ask("define", self._number, text, self._guest.take_released())
        weakref.finalize(self, self._guest.released.append, self._number)

    def __call__(self, *arguments: Any) -> Any:
        given, program = arguments[: len(self._program.parameters)], self._program
        for limit in program.limits:
            need(not limit.exceeded(given[limit.index].detach()), limit.what)
        # MegEngine flushes subnormals to zero, which would otherwise be a finding of every operator.
        need(not any(map(_has_subnormal, given)), "subnormals")
        outputs = self._run("fn", given)
        if any(output.dtype is torch.float32 and not output.all() for output in outputs):
            with torch.random.fork_rng(devices=[]):
                expected = self._eager(*map(tensors.snapshot, given), *arguments[len(given) :])
            need(not any(map(_has_subnormal, tensors.flatten(expected))), "subnormals")
        inputs = [given[index] for index in program.differentiated]
        outputs[:1] = with_backward(inputs, outputs[:1], functools.partial(self._backward, given))
        return outputs[0] if len(outputs) == 1 else outputs

    def _backward(self, given: Sequence[torch.Tensor], upstream: Sequence[Any]) -> list[torch.Tensor]:
        if self._program.kinked:  # where the frameworks choose different subgradients, and both are right
            values = torch.cat([torch.zeros(1), *(tensor.detach().flatten().float() for tensor in given)])
            need(len(values.unique()) == len(values), "gradient that is defined at a zero or a tie")
        return self._run("backward", [*given, *upstream])

    def _run(self, function: str, given: Sequence[Any]) -> list[torch.Tensor]:
        if self._guest.closed:
            self._define()
        # As bytes, since one NumPy cannot read the other's pickles.
        sent = [(array.dtype.name, array.shape, array.tobytes()) for array in map(_array, given)]
        try:
            returned = self._guest.ask("run", self._number, function, sent)
        except Foreign:
            self._guest.close()  # an error in one of its threads can abort a later call, which would take the blame
            raise
        return [tensors.from_bytes(raw, getattr(torch, kind), shape) for kind, shape, raw in returned]
