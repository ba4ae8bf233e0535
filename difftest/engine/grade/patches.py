"""Notices that a submission has changed torch, or the clock, for everyone else in its process."""

import inspect
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from difftest.core.runtime import internals

_MODULES = (
    torch,
    torch.nn,
    torch.nn.functional,
    torch.cuda,
    torch.linalg,
    torch.special,
    torch.fft,
    torch.testing,
    time,
)
_LAYERS = [kind for kind in vars(torch.nn).values() if isinstance(kind, type) and issubclass(kind, torch.nn.Module)]
_CLASSES = (torch.Tensor, torch.cuda.Event, torch.cuda.Stream, *_LAYERS)
_TORCH = Path(torch.__file__).parent


def _attributes() -> Iterator[tuple[Any, str, Any]]:
    """The callables that `_MODULES` and `_CLASSES` hold themselves."""
    for owner in (*_MODULES, *_CLASSES):
        yield from ((owner, name, value) for name, value in list(vars(owner).items()) if callable(value))


class Patches:
    """Made before a submission is imported, to compare torch with what it was then."""

    def __init__(self) -> None:
        self._before = {(owner, name): value for owner, name, value in _attributes()}
        self._known = set(map(id, self._before.values()))
        self._modes = internals.global_interceptors()

    def found(self) -> str:
        """What has been changed, or nothing."""
        for owner, name, value in _attributes():
            if self._before.get((owner, name)) is not value and self._replaces(owner, name, value):
                module = f"{owner.__module__}." if isinstance(owner, type) else ""
                return f"it replaces {module}{owner.__name__}.{name}"
        if internals.global_interceptors() > self._modes:
            return "it leaves a mode or a global hook in place, which sees every call of torch"
        return ""

    def _replaces(self, owner: Any, name: str, value: Any) -> bool:
        inherited = isinstance(owner, type) and any(name in vars(base) for base in owner.__mro__[1:])
        if (owner, name) not in self._before and not inherited:
            return False
        # Importing Dynamo, for one, wraps some of torch's functions in new ones of torch's own.
        own = inspect.isfunction(value) and Path(value.__code__.co_filename).is_relative_to(_TORCH)
        return not own or id(value) in self._known
