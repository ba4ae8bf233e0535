"""Runs a program on eager, to learn which contexts fit it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from difftest.core.case import Case, Function
from difftest.core.context import code
from difftest.core.context.data import Context
from difftest.core.outcome import Outcome
from difftest.core.runtime import tensors
from difftest.core.runtime.watch import Watch
from difftest.semantics import baseline, declarations, operators
from difftest.strategies.choices import Rejected, rejecting
from difftest.strategies.tensor import values

_log = logging.getLogger(__name__)


class Probe:
    """A program without a context, on one set of ordinary values. Nothing runs until something is asked."""

    def __init__(self, case: Case) -> None:
        self.case = case

    @cached_property
    def _values(self) -> tuple[torch.Tensor, ...]:
        with rejecting("no valid values", Exception):
            return values.fill(self.case, values.Recipe("ordinary", 0))

    @cached_property
    def plain(self) -> baseline.Baseline:
        found = baseline.take(self.case, self._values, tensors.CPU, None, 0)
        if found.eager.error is not None:
            raise Rejected(f"eager refuses the program: {found.eager.error}")
        return found

    @property
    def multiplies_matrices(self) -> bool:
        """Whether it has the calls that autocast, freezing and autotuning are mostly about."""
        found = (entry.properties for entry in self.plain.tape.entries)
        return any(item.contracted or item.convolves or item.attends for item in found)

    @property
    def joins(self) -> bool:
        """Whether it joins tensors or normalises by running statistics, as most of Inductor's optional passes need."""
        taken = (item for op in filter(operators.exists, self.case.ops) for item in operators.parameters(op))
        return any(item.name in ("tensors", "running_mean") for item in taken)

    @property
    def reads_memory(self) -> bool:
        """Whether some call depends on how its operand is laid out, and not only on its values."""
        return any(declarations.of(op).needs_layout or op in declarations.REINTERPRETING for op in self.case.ops)

    @cached_property
    def results(self) -> list[Any]:
        """What each call returns."""
        found = []

        def noting(target: str | Function) -> Callable[..., Any]:
            def call(*args: Any, **kwargs: Any) -> Any:
                found.append(operators.callee(target)(*args, **kwargs))
                return found[-1]

            return call

        with rejecting("eager refuses the program", Exception):
            operators.execute(self.case, self._watch().tensors, tensors.CPU, noting)
        return found

    def runs(self, case: Case) -> bool:
        """Whether eager takes this other case, and its backward, on the same inputs."""
        eager = baseline.take(case, self._values, tensors.CPU, None, 0).eager
        return eager.error is None and eager.backward_error is None

    def same_in(self, context: Context) -> bool:
        """Whether the program gives the same bits in this context, and any earlier calls run."""
        try:
            program = code.Program(replace(self.case, context=context), "cpu", operators.callee)
            for _ in program.earlier_calls():
                results = tensors.flatten(program.function(*self._watch().tensors))
                outputs = [result for result in results if isinstance(result, torch.Tensor) and result.requires_grad]
                torch.autograd.backward(outputs, [torch.ones_like(output) for output in outputs])
            return _same(self._outcome(program.function), self._expected)
        except Exception:
            _log.debug("%s do not run in %s", self.case.ops, context, exc_info=True)
            return False

    @cached_property
    def _expected(self) -> Outcome:
        return self._outcome(lambda *given: operators.execute(self.case, given, tensors.CPU))

    def _outcome(self, function: Callable[..., Any]) -> Outcome:
        seen = self._watch()
        with torch.random.fork_rng(devices=[]):  # so that random calls draw the same each time
            return seen.outcome(function(*seen.tensors))

    def _watch(self) -> Watch:
        return Watch(self.case, self._values, tensors.CPU)


def _same(a: Outcome, b: Outcome) -> bool:
    ours, theirs = ([t for t in (*run.outputs, *run.changed.values()) if t is not None] for run in (a, b))
    alike = (a.aliases, a.strides, len(ours)) == (b.aliases, b.strides, len(theirs))
    return alike and all(map(tensors.same_bits, ours, theirs))
