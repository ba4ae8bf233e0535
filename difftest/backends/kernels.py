"""A user's own kernels, each standing in for an operator or a reference function."""

import contextlib
import copy
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends.base import Backend, Script
from difftest.backends.builds import Job
from difftest.backends.triton import launches
from difftest.backends.triton.faults import CannotInterpret
from difftest.core.case import Call, Case, Function, ResultRef
from difftest.core.errors import UsageError
from difftest.core.text import source
from difftest.core.traits import Traits
from difftest.core.user_code import loading
from difftest.core.user_code.loading import Location
from difftest.semantics import names, operators, relations
from difftest.semantics.derivatives import dependence

Target = str | Function
Refusals = type[BaseException] | tuple[type[BaseException], ...]


class Kernels(Backend):
    """A table of kernels as a backend. `kernels` maps operators to callables with the same signatures.

    A kernel gets every positional argument, defaults included, and the keyword-only ones that are not at
    their default. It declines a call by raising `NotImplementedError`, or one of `refuses`.
    """

    # `torch.func` wraps tensors, so that a kernel could not take their pointers.
    traits = Traits(containers=True, transforms=frozenset({"dual_numbers", "double_backward"}))

    def __init__(
        self, kernels: Mapping[Any, Callable[..., Any]], *, name: str = "kernels", refuses: Refusals = ()
    ) -> None:
        self.name = name
        self.refuses = refuses if isinstance(refuses, tuple) else (refuses,)
        self.kernels: dict[Target, Callable[..., Any]] = {}
        self._keys: dict[Target, Any] = {}  # as the user wrote them
        for key, kernel in kernels.items():
            target = key if isinstance(key, Function) else names.operator(key)
            if target in self.kernels:
                raise UsageError(f"{name} has two kernels for {target}")
            if not callable(kernel):
                raise UsageError(f"{name}: the kernel for {target} is a {type(kernel).__name__}, not a callable")
            self.kernels[target] = kernel
            self._keys[target] = key
        # Where the dict came from, if from a file: its values may then be lambdas and closures.
        self.location: Location | None = None
        # Positions at which the kernel takes output buffers that the reference does not take.
        self.buffers: Sequence[int] = ()
        self.always_gradients = False  # whether what autograd derives from a kernel's insides is judged too
        self.relation: Callable[..., Any] | None = None
        self._interpreted = False  # whether a Triton kernel of its own has run in the interpreter

    def operators(self) -> Collection[str]:
        return [str(target) for target in self.kernels]

    def settings(self) -> dict[str, Any]:
        return {}  # its kernels are not literals

    def kernel_for(self, op: str) -> Callable[..., Any] | None:
        return next((kernel for target, kernel in self.kernels.items() if str(target) == op), None)

    def prepare(self, device: torch.device) -> None:
        super().prepare(device)
        for kernel in self.kernels.values():
            if isinstance(kernel, loading.Built):
                kernel.prepare(device)

    def notes(self) -> Sequence[str]:
        kernels: list[object] = [*self.kernels.values()]
        built = [kernel for kernel in kernels if isinstance(kernel, loading.Built)]
        return list(dict.fromkeys(note for kernel in built for note in kernel.notes()))

    @contextlib.contextmanager
    def running(self, inputs: Sequence[torch.Tensor], patient: bool) -> Iterator[Sequence[str]]:
        with launches.interpreted(inputs, patient) as notes:
            try:
                yield notes
            finally:
                self._interpreted |= bool(notes)

    def declines(self, error: BaseException) -> bool:
        return isinstance(error, (NotImplementedError, *self.refuses))

    def declines_backward(self, error: BaseException) -> bool:
        if isinstance(error, CannotInterpret):
            return True
        # An `autograd.Function` that lacks a backward raises `NotImplementedError`.
        return isinstance(error, self.refuses) if self.needs_backward else super().declines_backward(error)

    def claims_gradients(self, outputs: Sequence[torch.Tensor]) -> bool:
        """Whether the kernel has a backward of its own. It never promised what autograd derives from its insides."""
        nodes, seen = [output.grad_fn for output in outputs], set()
        while nodes and not self.always_gradients:
            node = nodes.pop()
            if node is None or node in seen:
                continue
            if dependence.is_custom(node):
                return True
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
        return self.always_gradients

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        if not (self.relation or any(call.target in self.kernels for call in job.case.calls)):
            raise NotImplementedError(f"{self.name} has no kernel for {', '.join(job.case.ops)}")

        def find(target: Target) -> Callable[..., Any]:
            kernel = self.kernels.get(target) or operators.callee(target)
            return functools.partial(self.relation, kernel) if self.relation else kernel

        function = source.function([self._as_called(job.case)], str(device), find)
        number = next(filter(None, map(_number_for_a_tensor, job.case.calls)), None)

        def run(*arguments: Any) -> Any:
            try:
                return function(*arguments)[0]
            except (AttributeError, TypeError) as error:
                if number is None:
                    raise
                # Eager accepts a number there, but the schema promises the kernel a tensor.
                raise NotImplementedError(f"it takes no Python number as {number}") from error

        return run

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        imports: list[str] = []

        def speller(call: Call, arguments: list[str]) -> str:
            kernel = source.spell(call, []).removesuffix("()")
            if call.target in self.kernels:
                lines, kernel = self.kernel_script(call.target)
                imports.extend(lines)
            if self.relation:
                return f"{self.relation.__name__}({', '.join([kernel, *arguments])})"
            return f"{kernel}({', '.join(arguments)})"

        helpers = relations.functions(self.relation) if self.relation else []
        first = [line for helper in helpers for line in (*source.copy_of(helper), "")]
        if self._interpreted:
            imports.append(launches.IMPORT)
            first += [launches.SWITCH_ON, ""]
        return Script([*first, *source.definition(self._as_called(case), "tested", str(device), speller)], imports)

    def related(self, relation: Callable[..., Any]) -> Backend | None:
        if self.buffers:
            return None
        other = copy.copy(self)
        other.relation = relation
        return other

    def kernel_script(self, target: Target) -> tuple[list[str], str]:
        """The statements that load a kernel without difftest, and the expression for it."""
        if self.location is None or isinstance(self.kernels[target], loading.Built):
            return loading.script_for(self.kernels[target])
        lines, table = self.location.script()
        key = self._keys[target]
        more, spelt = ([], repr(key)) if isinstance(key, str | Function) else loading.script_for(key)
        return [*lines, *more], f"{table}[{spelt}]"

    def _as_called(self, case: Case) -> Case:
        calls = [operators.with_defaults(c) if self.relation or c.target in self.kernels else c for c in case.calls]
        if not self.buffers:
            return replace(case, calls=tuple(calls))
        # The case is the reference and then one copy into each buffer; the kernel does it all in one call.
        args = list(calls[0].args)
        for position, store in zip(self.buffers, calls[1:], strict=True):
            args.insert(position, store.args[0])
        outputs = tuple(output for output in case.outputs if not isinstance(output, ResultRef))
        return replace(case, calls=(replace(calls[0], args=tuple(args)),), outputs=outputs)


def _number_for_a_tensor(call: Call) -> str | None:
    """The name of a tensor parameter for which the call gives a Python number."""
    if isinstance(call.target, Function):
        return None
    named = operators.named_arguments(call)
    slots = (item.name for item in operators.parameters(call.target) if item.type == "Tensor")
    return next((name for name in slots if isinstance(named[name], int | float | complex)), None)
