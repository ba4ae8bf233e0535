"""The two lists of kernels, and the decorators that fill them."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
NUMBERS = (*FLOATS, *INTEGERS)
REALS = (*NUMBERS, torch.bool)


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Kernel:
    name: str
    op: str
    function: Callable[..., Any]
    kind: str
    note: str
    # Calls on which the fault shows. Run each before asking for the next: values may change in between.
    witness: Callable[[], Iterable[Call]] | None = None

    @property
    def eager(self) -> torch._ops.OpOverload:
        return functools.reduce(getattr, self.op.split("."), torch.ops)


FAULTY: list[Kernel] = []
HONEST: list[Kernel] = []


def require(condition: object, what: str) -> None:
    """Decline a call, as the argument checks in front of a real kernel do."""
    if not condition:
        raise NotImplementedError(f"this kernel needs {what}")


def _checked(function, dtypes, differentiable):
    @functools.wraps(function)
    def kernel(*args, **kwargs):
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        named = [leaf for leaf in leaves if isinstance(leaf, torch.dtype)]
        first = next(leaf for leaf in leaves if not isinstance(leaf, str))  # an einsum starts with its equation
        require(isinstance(first, torch.Tensor), "a tensor as its first operand")
        require(tensors[0].dtype in dtypes, "another dtype")
        require(all(dtype in REALS for dtype in named + [t.dtype for t in tensors]), "common real dtypes")
        require(not any(isinstance(leaf, complex) for leaf in leaves), "real scalars")
        # What autograd would make of a forward-only kernel's insides is not its author's claim.
        if not differentiable and torch.is_grad_enabled():
            require(not any(t.requires_grad for t in tensors), "inputs that do not require gradients")
        return function(*args, **kwargs)

    return kernel


def _register(into, kind, op, witness=None, *, dtypes=FLOATS, differentiable=False):
    """`dtypes` are those of the first tensor that the kernel takes. Its docstring becomes the note."""

    def decorate(function):
        kernel = _checked(function, dtypes, differentiable)
        note = " ".join(inspect.getdoc(function).split())
        into.append(Kernel(function.__name__, f"aten.{op}", kernel, kind, note, witness))
        return kernel

    return decorate


def faulty_of(kind: str, **defaults: Any) -> Callable[..., Any]:
    return functools.partial(_register, FAULTY, kind, **defaults)


def honest_of(family: str, **defaults: Any) -> Callable[..., Any]:
    return functools.partial(_register, HONEST, family, **defaults)
