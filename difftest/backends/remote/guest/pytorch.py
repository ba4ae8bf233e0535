"""Runs one of difftest's own backends on another interpreter's torch."""

import contextlib
import functools
import gc
import importlib
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import torch

from difftest.backends import own_failures
from difftest.backends.base import Backend
from difftest.backends.builds import Build, Job
from difftest.backends.errors import causes
from difftest.backends.remote.parcel import Parcel, Storages, pack_outcome
from difftest.core.case import Function
from difftest.core.errors import text_of
from difftest.core.runtime import accelerators, forms, precision, tensors, watch
from difftest.core.runtime.forms import Form
from difftest.semantics import operators

# Builds, and the tensors of calls whose backward may yet be asked for, by the numbers that difftest gave them.
_kept: dict[int, Any] = {}
# The backend of the request in hand, which says whether an error means "unsupported".
_backend = Backend()


def describe(error: BaseException) -> dict[str, Any]:
    chain = [(type(cause).__name__, text_of(cause)) for cause in causes(error)]
    try:
        return {"chain": chain, "declined": _backend.declines(error), "ours": own_failures.is_ours(error)}
    except ImportError:  # `declines` imports the very package whose lack is the error
        return {"chain": chain, "ours": True}


def versions(backend: Backend, device: str) -> dict[str, str]:
    torch.zeros(1, device=device)
    backend.available(torch.device(device))
    found = {"python": platform.python_version(), "torch": str(torch.__version__)}
    for name in backend.packages:
        if installed := next(iter(metadata.distributions(name=name)), None):
            found[name] = installed.version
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
) -> bool:
    global _backend
    _backend, device = backend, torch.device(where)
    torch.set_num_threads(threads)
    if device.type == "cuda":
        precision.switch_off()
    backend.prepare(device)
    _settle()
    jobs = [_job(job, example, device) for job, example in examples]
    made = backend.build_alone(jobs[0], device) if alone else backend.build(jobs, device)
    _kept[number] = backend, made, jobs, device
    return made.shared


def run(
    number: int, call: int, counts: Mapping[int, int], parcel: Parcel, released: Sequence[int]
) -> tuple[dict[int, list[Form]], Parcel]:
    """Runs a build. Returns the forms of each slot's result, and a parcel of the arguments and then the results."""
    global _backend
    for old in released:
        _kept.pop(old, None)
    made: Build
    _backend, made, jobs, device = _kept[number]
    storages = Storages(device)
    given = storages.unpack(parcel)
    items = iter(given)
    arguments = {slot: [next(items) for _ in range(count)] for slot, count in counts.items()}
    for target in (item.target for slot in counts for item in jobs[slot].case.calls):
        if isinstance(target, Function):
            target.rewind()
    # Such a call may compile, and filling all that a compiler allocates would slow it for nothing.
    building = _backend.traits.dynamic and not made.shared
    with _ending_if_poisoned(device):
        with watch.dirty_memory(device, (), whole_heap=not building):
            results = made.run(arguments)
        read = {slot: forms.read(results[slot], jobs[slot].forms) for slot in counts}
        leaves = [leaf for values, _ in read.values() for leaf in values]
        answer = storages.pack([*given, *leaves])
    if any(getattr(leaf, "requires_grad", False) for leaf in leaves):
        _kept[call] = _backend, given, leaves, device
    return {slot: seen for slot, (_, seen) in read.items()}, answer


def first_call(number: int, slot: int) -> tuple[Any, Parcel] | None:
    outcome = _kept[number][1].first_call(slot)
    return None if outcome is None else pack_outcome(outcome)


def backward(call: int, outputs: Sequence[int], inputs: Sequence[int], parcel: Parcel) -> Parcel:
    global _backend
    _backend, given, leaves, device = _kept[call]
    upstream = Storages(device).unpack(parcel)
    with _ending_if_poisoned(device):
        ends, starts = [leaves[i] for i in outputs], [given[i] for i in inputs]
        return Storages(device).pack(torch.autograd.grad(ends, starts, upstream, allow_unused=True))


@contextlib.contextmanager
def _ending_if_poisoned(device: torch.device) -> Iterator[None]:
    """An error that leaves the device unusable ends this process, and so counts as a crash of the case."""
    try:
        yield
    except Exception:
        if accelerators.fault(device):
            os._exit(1)
        raise


def notes(number: int, slot: int) -> list[str]:
    return list(_kept[number][1].notes(slot))


def attachments(backend: Backend, finding: Any, job: Job, example: Parcel, outputs: Parcel, where: str) -> Any:
    device = torch.device(where)
    return backend.attachments(finding, _job(job, example, device), Storages(tensors.CPU).unpack(outputs), device)
