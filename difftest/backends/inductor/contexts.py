"""Puts the cases of one `torch.compile` build into their contexts, in the build and in a reproducer."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends.base import Script
from difftest.backends.builds import Arguments, Job
from difftest.core.case import Call, Case, Function, InputRef, ResultRef, ScalarRef
from difftest.core.context import code, draws, settings
from difftest.core.context.data import PLAIN
from difftest.core.errors import first_line
from difftest.core.text import source
from difftest.semantics import operators


@functools.cache
def _exists(module: str, key: str) -> bool:
    found: object = importlib.import_module(module)
    for part in key.split("."):
        found = getattr(found, part, None)
    return found is not None


def _assignments(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Without the keys that this version of torch lacks."""
    found = settings.assignments(names).items()
    return {module: {key: v for key, v in values.items() if _exists(module, key)} for module, values in found}


@contextlib.contextmanager
def switched_on(names: Iterable[str]) -> Iterator[None]:
    """Applies these settings, and on exit restores their keys, whoever has assigned to them since."""
    with contextlib.ExitStack() as stack:
        for module, values in _assignments(names).items():
            stack.enter_context(importlib.import_module(module).patch(values))
        yield


class Contexts:
    """A `Graph` compiles `cases` in place of its jobs' own, and makes each call inside `entered`."""

    def __init__(self, jobs: Sequence[Job], device: torch.device) -> None:
        self._jobs, self._device = jobs, device
        self.shared = jobs[0].case.context  # the batch runner keeps apart cases whose `of_build` differs
        self._programs: dict[int, code.Program] = {}
        self._modules: dict[int, torch.nn.Module] = {}
        self.cases = [self._case(slot, job) for slot, job in enumerate(jobs)]

    def _case(self, slot: int, job: Job) -> Case:
        """A case whose one call is the program's own function or module."""
        case, context = job.case, job.case.context
        if not (context.in_source or context.weights):
            return case
        program = self._programs[slot] = code.Program(case, str(self._device), operators.callee)
        callee = program.function
        if context.weights:
            callee = self._modules[slot] = program.module(list(_weights(case, job.example()).values()))
        inputs = [InputRef(index) for index in range(len(case.inputs)) if index not in context.weights]
        call = Call(Function("program", callee), (*inputs, *map(ScalarRef, range(len(case.steps[0].scalars)))))
        return replace(case, calls=(call,), outputs=(ResultRef(0),), context=PLAIN)

    def earlier_calls(self, call: Callable[[], object]) -> None:
        """Makes the calls that come before the Python state is as the case has it. They are not judged."""
        for slot, program in self._programs.items():
            for _ in program.earlier_calls():
                fresh = [given.clone() if torch.is_tensor(given) else given for given in self._jobs[slot].example()]
                try:
                    with code.autocast(self._device, self.shared.autocast):
                        program.function(*fresh)
                except Exception as error:
                    raise NotImplementedError(f"eager refuses an earlier call: {first_line(error)}") from None
                call()

    @contextlib.contextmanager
    def entered(self, arguments: Sequence[Arguments]) -> Iterator[None]:
        """Around one call, with each slot's arguments."""
        # A frozen module keeps the tensors that it was built with, so values go in and out of those that it writes.
        kept: list[tuple[torch.Tensor, torch.Tensor]] = []
        for slot, module in self._modules.items():
            case = self._jobs[slot].case
            for (name, given), index in zip(_weights(case, arguments[slot]).items(), case.context.weights, strict=True):
                if not self.shared.frozen:
                    setattr(module, name, given)
                elif index in case.context.written:
                    kept.append((getattr(module, name).copy_(given), given))
        if self.shared.draws:
            torch.manual_seed(draws.SEED)
        gradients = torch.no_grad() if self.shared.frozen else contextlib.nullcontext()
        with switched_on(self.shared.settings), gradients, code.autocast(self._device, self.shared.autocast):
            yield
        for own, given in kept:
            given.copy_(own)


def _weights(case: Case, arguments: Arguments) -> dict[str, torch.Tensor]:
    """By name, the tensors that the module holds."""
    names, found = source.parameter_names(case), {}
    for index in case.context.weights:
        given = arguments[index]
        if index in case.context.parameters and not isinstance(given, torch.nn.Parameter):
            given = torch.nn.Parameter(given, given.requires_grad)
        found[names[index]] = given
    return found


def script(case: Case, device: torch.device, keywords: str, autocast: torch.dtype | None) -> Script:
    """A reproducer's lines that compile `fn` in its context. `keywords` and `autocast` are the backend's own."""
    context, assigned = case.context, _assignments(case.context.settings)
    lines = [f"{module}.{key} = {value!r}" for module, values in assigned.items() for key, value in values.items()]
    imports = [f"import {module}" for module in assigned]
    managers = ["torch.no_grad()"] if context.frozen else []
    if dtype := autocast or context.autocast:
        managers.append(f"torch.autocast({device.type!r}, {dtype})")
    body = [f"torch.manual_seed({draws.SEED})"] if context.draws else []
    if not (managers or body or context.weights):
        return Script([*lines, f"tested = torch.compile(fn, {keywords})"], imports)
    held, taken = code.split_names(case, context.weights)
    if context.weights:
        # The script may later bind `fn` to another reference.
        lines += ["calls = fn", "", *code.module(case, context.weights, "calls")]
        mode = "train" if case.requires_grad else "eval"
        body.append(f"compiled = torch.compile(Model({', '.join(held)}).{mode}(), {keywords})")
    else:
        lines += [f"compiled = torch.compile(fn, {keywords})", ""]
    call = f"return compiled({', '.join(taken)})"
    body += [f"with {', '.join(managers)}:", f"    {call}"] if managers else [call]
    header = f"def tested({', '.join(source.parameter_names(case))}):"
    return Script([*lines, header, *(f"    {line}" for line in body), ""], imports)
