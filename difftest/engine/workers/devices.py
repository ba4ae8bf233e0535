"""Opens the device that cases run on, shares several out among workers, and describes it."""

import os
import platform
from collections.abc import Collection, Iterable, Mapping
from importlib import metadata
from typing import Any

import psutil
import torch

from difftest.core import dtypes
from difftest.core.errors import UsageError, first_line
from difftest.core.fingerprint import device_type
from difftest.core.runtime import accelerators, precision
from difftest.core.runtime.children import logged
from difftest.core.version import VERSION

_JOBS_TO_A_DEVICE = 4


def parse(text: str | torch.device) -> torch.device:
    try:
        device = torch.device(text)
    except RuntimeError as error:
        raise UsageError(f"unknown device {text!r}. A vendor's device needs --import of its plug-in.") from error
    if device.type == "cuda" and not torch.cuda.is_available():
        why = "no GPU or no NVIDIA driver was found" if torch.version.cuda else "install a CUDA build of torch"
        raise UsageError(f"device {text} is not available: {why}")
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:
        raise UsageError(f"device {text} is not available: {first_line(error)}") from error
    return device


def require_dtypes(device: torch.device, wanted: Collection[torch.dtype]) -> None:
    if wanted and set(wanted) <= accelerators.lacking_dtypes(device):
        raise UsageError(f"{device.type} has no {' and no '.join(map(dtypes.name, wanted))}")


def count(name: str) -> int:
    """How many accelerators the workers can take in turn: all that are visible, unless the user named one."""
    usual = torch.accelerator.current_accelerator() if name != "cpu" else None
    return max(torch.accelerator.device_count(), 1) if usual and usual.type == name else 1


def spread(name: str, worker: int) -> None:
    """Gives this process its accelerator. That must come before anything is put on one."""
    if count(name) > 1:
        torch.accelerator.set_device_index(worker % count(name))


def usual_jobs(name: str) -> int:
    """A worker for each core. On an accelerator each holds a context there, and its libraries here, so fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if device_type(name) == "cpu":
        return cores
    fitting = psutil.virtual_memory().total // least_memory(name)
    return max(min(cores, _JOBS_TO_A_DEVICE * count(name), fitting), 1)


def least_memory(name: str) -> int:
    """The resident bytes that a worker is allowed by default, however many share the machine."""
    return 2 << 30 if device_type(name) == "cpu" else 8 << 30


def versions(device: torch.device, packages: Iterable[str]) -> str:
    """The versions of the packages that a backend runs on, in one line."""
    found = environment(device, packages)
    names = packages if isinstance(packages, Mapping) else ("torch", *packages)
    return ", ".join(f"{name} {found[name]}" for name in names if name in found)


def environment(device: torch.device, packages: Iterable[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"difftest": VERSION, "python": platform.python_version()}
    found["torch"] = str(torch.__version__)
    if isinstance(packages, Mapping):  # of another interpreter
        found |= {f"reference {name}": found[name] for name in packages if name in found} | dict(packages)
    for name in packages:
        with logged(metadata.PackageNotFoundError):
            found[name] = found.get(name) or metadata.version(name)
    found |= {"platform": f"{platform.system()} {platform.machine()}", "device": str(device)}
    found["vector_width"] = torch.backends.cpu.get_cpu_capability()
    if device.type != "cpu":
        named = getattr(torch.get_device_module(device), "get_device_name", None)
        found["gpu"] = named(device) if named else device.type
    if device.type == "cuda":
        found |= {"cuda": torch.version.cuda, "switched_off": sorted(precision.SHORTCUTS)}
    return found
