"""A user's own kernels, each standing in for an operator or a reference function."""

import copy
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends.base import Backend, Job, Script
from difftest.core import loading, source
from difftest.core.case import Call, Case, Function, ResultRef
from difftest.core.errors import UsageError
from difftest.core.internals import OpOverload
from difftest.core.loading import Location
from difftest.semantics import operators

Target = str | Function
Refusals = type[BaseException] | tuple[type[BaseException], ...]


class Kernels(Backend):
    """`kernels` maps operators to callables with their signatures.

    A kernel gets every positional argument, defaults included, and the keyword-only ones that are not at
    their default. It declines a call by raising `NotImplementedError`, or one of `refuses`.
    """

    def __init__(
        self, kernels: Mapping[Any, Callable[..., Any]], *, name: str = "kernels", refuses: Refusals = ()
    ) -> None:
        self.name = name
        self.refuses = refuses if isinstance(refuses, tuple) else (refuses,)
        self.kernels: dict[Target, Callable[..., Any]] = {}
        self._keys: dict[Target, str] = {}
        for key, kernel in kernels.items():
            target = str(key) if isinstance(key, OpOverload) else key
            if not isinstance(target, str | Function):
                raise UsageError(f"{name}: {key!r} is not an operator. Name one overload, as 'aten.add.Tensor'.")
            operators.callee(target)
            if not callable(kernel):
                raise UsageError(f"{name}: the kernel for {target} is a {type(kernel).__name__}, not a callable")
            self.kernels[target] = kernel
            self._keys[target] = f"torch.ops.{key}" if isinstance(key, OpOverload) else repr(key)
        # Where the dict came from, if from a file: its values may then be lambdas and closures.
        self.location: Location | None = None
        # Positions at which the kernel takes output buffers that the reference does not take.
        self.buffers: Sequence[int] = ()
        self.always_gradients = False
        self.relation: Callable[..., Any] | None = None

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

    def declines(self, error: BaseException) -> bool:
        return isinstance(error, (NotImplementedError, *self.refuses))

    def claims_gradients(self, outputs: Sequence[torch.Tensor]) -> bool:
        """Only with a backward of its own. What autograd derives from a kernel's insides was never promised."""
        nodes, seen = [output.grad_fn for output in outputs], set()
        while nodes and not self.always_gradients:
            node = nodes.pop()
            if node is None or node in seen:
                continue
            if isinstance(node, torch.autograd.function.BackwardCFunction) or "CppNode" in node.name():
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
                # Eager takes one there, but the schema promises the kernel a tensor.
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

        first = [*source.copy_of(self.relation), ""] if self.relation else []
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
        return lines, f"{table}[{self._keys[target]}]"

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
    if isinstance(call.target, Function):
        return None
    named = operators.named_arguments(call)
    slots = (item.name for item in operators.parameters(call.target) if item.type == "Tensor")
    return next((name for name in slots if isinstance(named[name], int | float | complex)), None)
