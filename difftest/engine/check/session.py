"""What one call of `check` or `compare` has settled, and the worker that runs its cases."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from difftest.backends import Backend
from difftest.core.case import Values
from difftest.core.errors import UsageError
from difftest.core.finding import Sample
from difftest.core.runtime import precision, randomness, tensors, upstreams
from difftest.core.tolerances import Tolerances
from difftest.engine.campaign import planning
from difftest.engine.check import derivatives, variables
from difftest.engine.check.conventions import Conventions, Given
from difftest.engine.check.profile import Profile
from difftest.engine.check.subjects import Subject
from difftest.engine.check.weights import Weights
from difftest.engine.execution.trials import Trial
from difftest.engine.sampling.device_dtypes import scope_on
from difftest.engine.storage import setups, store
from difftest.engine.workers import devices, processes
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import InProcess, Limits, Sandbox
from difftest.engine.workers.tasks import Worker
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Drawn, Generator

NO_GRADIENTS = (
    "gradients are not tested: isolate=True forks this process, and autograd refuses to run in a fork of one that "
    "has already run a backward. Make this call first, or in a process of its own, or without isolate=True."
)


class Session:
    """The state and the set-up that the searches in `Search` share. `out` is the user's folder for findings."""

    def __init__(
        self,
        subject: Subject,
        calling: Conventions,
        scope: Scope,
        tolerances: Tolerances,
        device: torch.device | str | None,
        seed: int | Profile | None = 0,
        isolate: bool = False,
        out: Any = None,
        imports: Sequence[str] = (),
    ) -> None:
        self._subject, self._backend = subject, subject.backend
        self._scope = planning.scope_for(subject.backend, scope)
        self._device = None if device is None else devices.parse(device)
        self._profile = seed if isinstance(seed, Profile) else Profile.current(seed)
        self._seed, self._isolate, self._out = self._profile.seed, isolate, out
        self._conventions, self._imports = calling, imports
        upstream = [upstreams.NAME] if calling.clobbers_upstream else []
        self._tolerances = replace(tolerances, clobbers=(*calling.clobbered, *upstream))
        # Autograd forbids writing to what it differentiates by.
        gradients = scope.gradients and self._scope.gradients and not calling.clobbered
        self._may_differentiate, self._examples_differentiate = scope.gradients, False
        self._gradients_lost = gradients and isolate and processes.forks_lose_gradients()
        if self._gradients_lost:
            warnings.warn(NO_GRADIENTS, RuntimeWarning, stacklevel=3)
        self._weights: Weights | None = Weights(subject, varied=True, gradients=gradients)
        self._title = f"{subject.op} on {subject.backend.name}"
        self._scope = replace(self._scope, written=frozenset((*calling.clobbered, *calling.blank)), gradients=gradients)
        if self._device:
            self._settle_on(self._device)

    def _settle_on(self, device: torch.device) -> None:
        devices.require_dtypes(device, self._scope.dtypes)
        self._device, self._scope = device, scope_on(device, self._scope)

    def _example(self, example: Any, opened: bool = False) -> Given:
        """Unless the user named a device, cases run where their first example's tensors are."""
        given = self._conventions.read(example, opened)
        if self._device is None:
            self._settle_on(given.device)
        if self._weights is not None:
            case, values = self._weights.with_state(given.case, given.values, self._device or given.device)
            given = replace(given, case=case, values=values)
        if not self._may_differentiate:
            return replace(given, case=given.case.with_inputs(lambda item: replace(item, requires_grad=False)))
        if self._scope.variables:
            given = replace(given, case=variables.only(given.case, self._scope))
        self._examples_differentiate |= given.case.requires_grad
        return given

    def _trial(self, drawn: Drawn, values: Values, users: bool = True) -> Trial:
        if not self._scope.backward and self._scope.derivatives is not None:
            drawn = replace(drawn, case=derivatives.without_gradients(drawn.case))
        # A strategy draws no upstream gradient, so each of its calls gets one that follows from the signature.
        seed = 0 if users else upstreams.in_any_layout(drawn.case.digest, drawn.case.digest >> 8)
        return Trial.of(drawn, [Sample(values, seed, users=users)], explain=True)

    @contextlib.contextmanager
    def _client(self, backend: Backend, generator: Generator | None) -> Iterator[ExecutorClient]:
        with self._worker(generator, backend) as worker:
            yield worker.client(backend.name)

    @contextlib.contextmanager
    def _worker(self, generator: Generator | None = None, backend: Backend | None = None) -> Iterator[Worker]:
        """A worker that the caller's torch settings cannot disturb, and that leaves them as they were."""
        backend, device = backend or self._backend, self._device or tensors.CPU
        backend.prepare(device)
        setup = setups.of(backend, self._subject.op) | ({"imports": list(self._imports)} if self._imports else {})

        def generator_of(op: str) -> Generator:
            return generator or Generator(op, self._scope)

        executors = {backend.name: Executor(backend, device, self._tolerances, generator_of, self._seed, setup)}
        with contextlib.ExitStack() as stack:
            stack.enter_context(randomness.kept(device))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            if backend.traits.autocast:  # it is switched on for each run, and the reference must be free of it
                stack.enter_context(torch.autocast(device.type, enabled=False))
            stack.enter_context(precision.pinned(device))
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            if not self._isolate:
                yield Worker(InProcess(lambda: executors))
                return
            if not processes.can_fork(device):
                raise UsageError(
                    "isolate=True forks this process, which cannot be done once an accelerator is in use. Put the "
                    f"kernel in a dict in a file, and use `difftest run --backend FILE.py:NAME --device {device}`."
                )
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            sandbox = Sandbox(lambda: executors, device, scratch, Limits(), fork=True)
            yield Worker(stack.enter_context(contextlib.closing(sandbox)))

    def _root(self, name: str) -> Path:
        return Path(os.fspath(self._out)) if self._out else store.ROOT / name
