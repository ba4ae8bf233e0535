"""What `check` or `compare` was asked to test."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from difftest.backends import Backend, Compiled, Kernels, MegEngine, registry
from difftest.backends.kernels import Refusals
from difftest.core.case import Function
from difftest.core.errors import UsageError, unknown
from difftest.core.runtime import internals
from difftest.semantics import operators
from difftest.semantics.own_operators import OWN_OPERATORS
from difftest.strategies import examples, public


def _target(given: Any) -> str | Function:
    given = internals.custom_operator(given) or given
    if isinstance(given, str | internals.OpOverload | internals.OpOverloadPacket):
        return public.operator_name(given)
    if internals.is_compiled_module(given):
        raise UsageError(
            "this module has been through torch.compile, so there is no eager to compare it with. Pass the module "
            "itself, and your settings as backend=difftest.backends.Compiled(mode=..., options=...)."
        )
    if not callable(given):
        raise UsageError(f"{given!r} is neither an operator nor a function")
    with torch.inference_mode(False):  # or a module's copy would hold tensors that can never be written
        return next((name for name, own in OWN_OPERATORS.items() if own is given), None) or Function.of(given)


@dataclass
class Subject:
    """A reference and the backend that is held to it. A kernel is tested as a backend of one operator."""

    target: str | Function  # what says what is right
    backend: Backend
    kernel: Callable[..., Any] | None = None
    gradients_demanded: bool = False

    @classmethod
    def of(cls, target: Any, like: Any, backend: Any, refuses: Refusals, gradients: bool | None) -> "Subject":
        if like is None:
            if refuses:
                raise UsageError("refuses= is for a kernel, and needs like=")
            tested = registry.coerce(backend or "compiled")
            if isinstance(tested, Kernels):
                tested = copy.copy(tested)  # what one check asks of its gradients must not bind the next
                tested.always_gradients |= bool(gradients)
            return cls(_target(target), tested)
        if backend is not None:
            raise UsageError("give like= to test a kernel, or backend= to test a backend, not both")
        if not callable(target):
            raise UsageError(f"the kernel is a {type(target).__name__}, not a callable")
        reference = _target(like)
        kernels = Kernels(
            {reference: target},
            name=Function.of(target).name if not isinstance(target, torch.nn.Module) else "module",
            refuses=refuses,
        )
        kernels.always_gradients = bool(gradients)
        return cls(reference, kernels, target)

    def demand_backward(self) -> None:
        """From now on, an output fails for having no backward. MegEngine's translations leave some out on purpose."""
        self.gradients_demanded = True
        if not (self.backend.needs_backward or isinstance(self.backend, MegEngine)):
            self.backend = copy.copy(self.backend)
            self.backend.needs_backward = True

    def as_called_here(self) -> "Subject":
        """The subject with the caller's `torch.no_grad()` and autocast, under which a compiler makes other code."""
        module, backend = operators.callee(self.target), self.backend
        if isinstance(module, torch.nn.Module) and not torch.is_grad_enabled():
            module.requires_grad_(False)  # it is our own copy
        kinds = [kind for kind in ("cuda", "xpu", "mps", "cpu") if torch.is_autocast_enabled(kind)]
        if kinds and type(backend) is Compiled and not backend.autocast:
            backend = Compiled(**backend.settings(), autocast=torch.get_autocast_dtype(kinds[0]))
        return replace(self, backend=backend)

    @property
    def op(self) -> str:
        return str(self.target)

    def names(self, of_kernel: bool = False) -> list[str]:
        """The names of the positional arguments, of the reference or of the kernel."""
        own = of_kernel and self.kernel is not None and not isinstance(self.kernel, torch.nn.Module)
        return examples.positional_names(Function.of(self.kernel) if own and self.kernel else self.target, None)

    def position(self, name: str | int, what: str) -> int:
        """Where in the kernel's arguments a name or position points."""
        if isinstance(name, int):
            return name
        for names in (self.names(of_kernel=True), self.names()):
            if name in names:
                return names.index(name)
        raise unknown(
            f"argument in {what}=", name, self.names(True), f"The kernel takes {', '.join(self.names(True))}."
        )

    def takes_buffers(self, positions: Sequence[int], named: Sequence[str | int]) -> bool:
        """Whether the reference has the kernel's output buffers among its own arguments."""
        ours, theirs = self.names(of_kernel=True), self.names()
        if ours and all(position < len(ours) for position in positions):
            return all(ours[position] in theirs for position in positions) or (
                len(ours) == len(theirs) and isinstance(self.target, Function)
            )
        return all(name in theirs for name in named)
