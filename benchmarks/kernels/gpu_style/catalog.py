"""The kernels of this set with their references, and the faults with their witnesses."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from ..registry import FLOATS, require


class Step(NamedTuple):
    """One call of a witness, and then a backward pass for each of `upstream`."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    upstream: tuple[torch.Tensor, ...]


@dataclass(frozen=True)
class Kernel:
    """An honest kernel. It has an everyday example only if `like` is a plain function."""

    name: str
    function: Callable[..., Any]
    like: Callable[..., Any]
    example: Callable[[], tuple[Any, ...]] | None
    backward: bool


@dataclass(frozen=True)
class Fault:
    """One setting of a kernel's `fault=` switch, and the calls that show it."""

    name: str
    kernel: Kernel
    note: str
    witness: Callable[[], list[Step]]

    @property
    def function(self) -> Callable[..., Any]:
        return functools.partial(self.kernel.function, fault=self.name)


KERNELS: dict[str, Kernel] = {}
FAULTS: list[Fault] = []


def step(*args, upstream=(), **kwargs):
    """A witness of one call; add them for a longer one."""
    return [Step(args, kwargs, tuple(upstream))]


def kernel(like, example=None, *, backward=False):
    """Register an honest kernel. Without `backward` it is opaque to autograd, as a raw launch is."""

    def decorate(function):
        @functools.wraps(function)
        def launcher(*args, **kwargs):
            tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
            dtypes = {t.dtype for t in tensors if t.is_floating_point() or t.is_complex()}
            require(len(dtypes) == 1 and dtypes <= set(FLOATS), "one floating-point dtype")
            with torch.set_grad_enabled(backward and torch.is_grad_enabled()):
                return function(*args, **kwargs)

        KERNELS[function.__name__] = Kernel(function.__name__, launcher, like, example, backward)
        return launcher

    return decorate


def fault_of(launcher):
    """Register a witness. Its name is the value of the switch, and its docstring says what is wrong."""

    def decorate(witness):
        note = " ".join(witness.__doc__.split())
        FAULTS.append(Fault(witness.__name__, KERNELS[launcher.__name__], note, witness))
        return witness

    return decorate
