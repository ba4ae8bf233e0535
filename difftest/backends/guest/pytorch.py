"""Runs one of difftest's own backends on another interpreter's torch."""

import contextlib
import functools
import gc
import importlib
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import torch

from difftest.backends.base import CUDA_SHORTCUTS, Backend, Build, Job, causes
from difftest.backends.parcel import Parcel, Storages
from difftest.core import tensors, watch
from difftest.core.case import Function
from difftest.semantics import operators

# Builds, and the tensors of calls whose backward may yet be asked for, by the numbers that difftest gave them.
_kept: dict[int, Any] = {}
# That of the request in hand, which sorts its errors.
_backend = Backend()


def describe(error: BaseException) -> dict[str, Any]:
    chain = [(type(cause).__name__, str(cause)) for cause in causes(error)]
    with contextlib.suppress(ImportError):  # of the packages whose lack is the error
        return {"chain": chain, "declined": _backend.declines(error)}
    return {"chain": chain}


def versions(backend: Backend, device: str) -> dict[str, str]:
    torch.zeros(1, device=device)
    backend.available(torch.device(device))
    found = {"python": platform.python_version(), "torch": str(torch.__version__)}
    for name in backend.packages:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@functools.cache
def _settle() -> None:
    # Eager loads this at its first call, which must not be taken for a hang.
    importlib.import_module("torch.fx.experimental.symbolic_shapes")
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


def _job(job: Job, example: Parcel, device: torch.device) -> Job:
    for call in job.case.calls:
        if isinstance(call.target, str) and not operators.exists(call.target):
            raise NotImplementedError(f"torch {torch.__version__} has no {call.target}")
    return replace(job, example=lambda: Storages(device).unpack(example))


def build(
    number: int,
    backend: Backend,
    examples: Sequence[tuple[Job, Parcel]],
    alone: bool,
    where: str,
    threads: int,
    shortcuts: Sequence[bool],
) -> bool:
    global _backend
    _backend, device = backend, torch.device(where)
    torch.set_num_threads(threads)
    for (owner, name), allowed in zip(CUDA_SHORTCUTS, shortcuts, strict=False):
        setattr(owner, name, allowed)
    backend.prepare(device)
    _settle()
    jobs = [_job(job, example, device) for job, example in examples]
    made = backend.build_alone(jobs[0], device) if alone else backend.build(jobs, device)
    _kept[number] = backend, made, jobs, device
    return made.shared


def run(
    number: int, call: int, counts: Mapping[int, int], parcel: Parcel, released: Sequence[int]
) -> tuple[dict[int, int | None], Parcel]:
    """How many values each slot returned (None for one that is no sequence); then the arguments and those values."""
    global _backend
    for old in released:
        _kept.pop(old, None)
    made: Build
    _backend, made, jobs, device = _kept[number]
    storages = Storages(device)
    given = storages.unpack(parcel)
    items = iter(given)
    arguments = {slot: [next(items) for _ in range(count)] for slot, count in counts.items()}
    for target in (one.target for slot in counts for one in jobs[slot].case.calls):
        if isinstance(target, Function):
            target.rewind()
    # Such a call may compile, and filling all that a compiler allocates would slow it for nothing.
    building = _backend.traits.dynamic and not made.shared
    try:
        with watch.dirty_memory(device, (), whole_heap=not building):
            results = made.run(arguments)
        flat = {slot: tensors.flatten(result) for slot, result in results.items()}
        leaves = [leaf for slot in counts for leaf in flat[slot]]
        answer = storages.pack([*given, *leaves])
    except Exception:
        _end_if_poisoned(device)
        raise
    if any(getattr(leaf, "requires_grad", False) for leaf in leaves):
        _kept[call] = _backend, given, leaves, device
    alone = {slot for slot in counts if len(flat[slot]) == 1 and flat[slot][0] is results[slot]}
    return {slot: None if slot in alone else len(flat[slot]) for slot in counts}, answer


def backward(call: int, outputs: Sequence[int], inputs: Sequence[int], parcel: Parcel) -> Parcel:
    global _backend
    _backend, given, leaves, device = _kept[call]
    upstream = Storages(device).unpack(parcel)
    try:
        found = torch.autograd.grad(
            [leaves[i] for i in outputs], [given[i] for i in inputs], upstream, allow_unused=True
        )
        return Storages(device).pack(found)
    except Exception:
        _end_if_poisoned(device)
        raise


def _end_if_poisoned(device: torch.device) -> None:
    if watch.poisoned(device):
        os._exit(1)  # the case has then crashed


def notes(number: int, slot: int) -> list[str]:
    return list(_kept[number][1].notes(slot))


def attachments(backend: Backend, finding: Any, job: Job, example: Parcel, outputs: Parcel, where: str) -> Any:
    device = torch.device(where)
    return backend.attachments(finding, _job(job, example, device), Storages(tensors.CPU).unpack(outputs), device)
