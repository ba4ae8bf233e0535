"""The device that cases run on, and the settings under which they do."""

import contextlib
import platform
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from typing import Any

import torch

from difftest.backends.base import CUDA_SHORTCUTS
from difftest.core.errors import UsageError, first_line
from difftest.core.version import VERSION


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


def spread(device: torch.device, worker: int) -> None:
    """Workers take the visible GPUs in turn, unless the user named one."""
    if device.type == "cuda" and device.index is None:
        torch.cuda.set_device(worker % torch.cuda.device_count())


@contextlib.contextmanager
def pinned(device: torch.device) -> Iterator[None]:
    saved = [(owner, name, getattr(owner, name)) for owner, name in CUDA_SHORTCUTS] if device.type == "cuda" else []
    for owner, name, _ in saved:
        setattr(owner, name, False)
    try:
        yield
    finally:
        for owner, name, value in saved:
            setattr(owner, name, value)


def versions(device: torch.device, packages: Iterable[str]) -> str:
    """Of what a backend runs on, in one line."""
    found = environment(device, packages)
    names = packages if isinstance(packages, Mapping) else ("torch", *packages)
    return ", ".join(f"{name} {found[name]}" for name in names if name in found)


def environment(device: torch.device, packages: Iterable[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"difftest": VERSION, "python": platform.python_version()}
    found["torch"] = str(torch.__version__)
    if isinstance(packages, Mapping):  # of another interpreter
        found |= {f"reference {name}": found[name] for name in packages if name in found} | dict(packages)
    for name in packages:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = found.get(name) or metadata.version(name)
    found |= {"platform": f"{platform.system()} {platform.machine()}", "device": str(device)}
    found["vector_width"] = torch.backends.cpu.get_cpu_capability()
    if device.type == "cuda":
        found |= {"gpu": torch.cuda.get_device_name(device), "cuda": torch.version.cuda}
        found["switched_off"] = sorted({name for _, name in CUDA_SHORTCUTS})
    return found
