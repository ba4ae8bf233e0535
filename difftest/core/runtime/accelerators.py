"""How an accelerator differs from the CPU: it is one of several, lacks dtypes, runs out of memory, can be poisoned."""

import functools
import logging

import torch

from difftest.core import dtypes
from difftest.core.case import Case
from difftest.core.errors import text_of
from difftest.core.runtime import tensors

_log = logging.getLogger(__name__)
# Only torch's own allocator raises `OutOfMemoryError`. These are the words of the others.
_OUT_OF_MEMORY = (
    "CUDA error: out of memory",
    "CUDA failure 2: out of memory",
    "Triton Error [CUDA]: out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    "MPS backend out of memory",
    "Failed to allocate memory for requested buffer",
)


class Poisoned(BaseException):
    """The device can run nothing more in this process. Not an `Exception`, so that nothing swallows it."""

    probe: Case | None = None  # the call, if it was one of those that learn an operator's dtypes


def fault(device: torch.device) -> Exception | None:
    """The error that every call on the device now gives, as after an illegal access or a device-side assertion."""
    if device.type == "cpu":
        return None
    try:
        torch.zeros(1, device=device).cpu()  # the copy waits for all earlier work
    except RuntimeError as error:
        return None if out_of_memory(error) else error
    return None


def raise_if_poisoned(device: torch.device) -> None:
    if error := fault(device):
        raise Poisoned(text_of(error).partition("\n")[0]) from error


def synchronize(device: torch.device) -> None:
    """Waits for the device's work, and raises what went wrong in it."""
    if device.type != "cpu" and _can_synchronize(device):
        torch.accelerator.synchronize(device)
    elif error := fault(device):
        raise error


@functools.cache
def _can_synchronize(device: torch.device) -> bool:
    """A vendor's device need not implement it."""
    try:
        torch.accelerator.synchronize(device)
    except (RuntimeError, ValueError):
        _log.debug("%s is waited for by copying from it", device, exc_info=True)
        return False
    return True


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(words in text_of(error) for words in _OUT_OF_MEMORY)


def index(device: torch.device) -> int:
    """Which of the machine's accelerators a device stands for in this process."""
    if device.index is not None or device.type == "cpu":
        return device.index or 0
    return torch.accelerator.current_device_index()


@functools.cache
def lacking_dtypes(device: torch.device) -> frozenset[torch.dtype]:
    """The dtypes of which the device cannot even hold a tensor, as MPS cannot of float64."""
    return frozenset(dtype for dtype in dtypes.ALL if device.type != "cpu" and not _holds(device, dtype))


def _holds(device: torch.device, dtype: torch.dtype) -> bool:
    try:
        tensor = torch.full((2,), tensors.poison(dtype), dtype=dtype, device=device)
        tensors.snapshot(tensor.copy_(torch.ones(2).to(dtype)))
    except Exception as error:
        raise_if_poisoned(device)
        _log.debug("%s holds no %s: %s", device, dtype, error)
        return out_of_memory(error)
    return True
