"""The global random states of Python and NumPy, which a user's function may draw from unseen by torch."""

import contextlib
import pickle
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch


@dataclass(frozen=True, slots=True)
class States:
    """The states of Python's and NumPy's generators at one moment."""

    python: tuple[Any, ...]
    numpy: bytes  # pickled, since arrays cannot be compared with `==`

    @classmethod
    def now(cls) -> "States":
        return cls(random.getstate(), pickle.dumps(np.random.get_state(legacy=False)))

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(pickle.loads(self.numpy))


@dataclass(frozen=True, slots=True)
class Draws:
    """The states before and after a run of eager that drew from them. The backend is started from the same ones."""

    before: States
    after: States


def torch_states(device: torch.device) -> list[torch.Tensor] | None:
    """The states of torch's generators for the CPU and for `device`. None if the device does not show its own."""
    if device.type == "cpu":
        return [torch.get_rng_state()]
    read = getattr(torch.get_device_module(device), "get_rng_state", None)
    return [torch.get_rng_state(), read(device)] if read else None


@contextlib.contextmanager
def kept(device: torch.device | None = None) -> Iterator[None]:
    """On exit, restores the random states of Python, NumPy, and torch on both the CPU and `device`."""
    with contextlib.ExitStack() as stack:
        stack.callback(States.now().restore)
        stack.enter_context(torch.random.fork_rng(devices=[]))
        if device is not None and device.type != "cpu" and hasattr(torch.get_device_module(device), "get_rng_state"):
            stack.enter_context(torch.random.fork_rng(devices=[device], device_type=device.type))
        yield
