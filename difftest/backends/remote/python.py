"""`python:PATH`: one of our own backends, on the torch of another interpreter."""

import functools
import os
import pickle
import sys
import types
import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from difftest.backends.base import Backend, Script
from difftest.backends.builds import Arguments, Build, Job
from difftest.backends.eager import Eager
from difftest.backends.gradients import with_backward
from difftest.backends.remote import interpreter
from difftest.backends.remote.interpreter import Foreign, Interpreter, InterpreterDied
from difftest.backends.remote.parcel import Parcel, Storages, unpack_outcome
from difftest.core.case import Case, Function
from difftest.core.errors import UsageError, first_line
from difftest.core.finding import Finding
from difftest.core.outcome import Outcome
from difftest.core.record import Record
from difftest.core.runtime import tensors
from difftest.core.runtime.forms import Form
from difftest.core.text import literals
from difftest.core.user_code import loading

_GUEST = "pytorch"


class Python(Backend):
    """`backend` (by default eager) runs in the interpreter at `path`, and is judged against this one's reference."""

    def __init__(self, path: str | os.PathLike[str], backend: Backend | None = None) -> None:
        self.path, self.backend = os.fspath(path), backend or Eager()
        self.name = f"python:{self.path}" + ("" if isinstance(self.backend, Eager) else f":{self.backend.name}")
        # Another eager is held to this one's accuracy, or all that both get wrong would be reported as a change.
        self.traits = replace(self.backend.traits, is_eager=False, contexts=frozenset(), transforms=frozenset())
        self.deliberate = self.backend.deliberate
        self.needs_backward = self.backend.needs_backward
        self.tracker = self.backend.tracker
        self._found: dict[str, dict[str, str]] = {}  # versions, by device

    @functools.cached_property
    def executable(self) -> str:
        return interpreter.find(self.path)

    def operators(self) -> Collection[str] | None:
        return self.backend.operators()

    def records(self) -> Sequence[Record]:
        return self.backend.records()

    def wants(self, case: Case) -> bool:
        return self.backend.wants(case)

    def available(self, device: torch.device) -> None:
        if str(device) not in self._found:
            try:
                asked = (self.backend, str(device))
                self._found[str(device)] = interpreter.versions(self.executable, _GUEST, *asked, pickler=_Pickler)
            except (Foreign, InterpreterDied, NotImplementedError) as error:
                raise UsageError(f"{self.name} cannot run: {self._advice(error)}") from error
        self.packages = self._found[str(device)]

    def _advice(self, error: Exception) -> str:
        """Why the other interpreter cannot run the backend, with any `pip install` aimed at that interpreter."""
        pip = f"{self.executable} -m pip install"
        if type(error).__name__ == "UsageError":
            return str(error).partition("cannot run: ")[2].replace("pip install", pip) or str(error)
        if type(error).__name__ in ("ModuleNotFoundError", "ImportError", "SyntaxError"):
            return f"{first_line(error)}. It needs Python 3.11 or later, and {pip} 'torch>=2.11' numpy"
        return first_line(error)

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        return _Build(self, jobs, device, alone=False)

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return _Build(self, [job], device, alone=True)

    def declines(self, error: BaseException) -> bool:
        return error.declined if isinstance(error, Foreign) else isinstance(error, NotImplementedError)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        if not (layers := self.backend.layers()):
            return ()
        # What is left without the last layer is that torch's eager, which need not agree with this one's.
        return (*((name, Python(self.executable, without)) for name, without in layers), ("eager", None))

    def suspects(self, layer: str, finding: Finding) -> bool:
        return self.backend.suspects(layer, finding)

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        script = self.backend.script(case, device, single)
        return replace(script, lines=[f"# It was seen under {self.executable}.", *script.lines])

    def run_script(self, path: Path, case: Case) -> None:
        interpreter.run_script(self.executable, path)

    def attachments(
        self, finding: Finding, job: Job, outputs: Sequence[torch.Tensor | None], device: torch.device
    ) -> dict[str, bytes]:
        if type(self.backend).attachments is Backend.attachments:
            return {}
        arguments = (self.backend, finding, *_packed(job, device), Storages(tensors.CPU).pack(outputs), str(device))
        return dict(interpreter.running(self.executable, _GUEST).ask("attachments", *arguments, pickler=_Pickler))

    def notes(self) -> Sequence[str]:
        return interpreter.notes(next(iter(self._found.values()), {}))

    def settings(self) -> dict[str, Any]:
        return {"path": self.path} | ({} if isinstance(self.backend, Eager) else {"backend": self.backend})


class _Pickler(pickle.Pickler):
    """Sends a user's functions and classes as the places where their files define them."""

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Function):
            return Function, (thing.name, thing.callable, thing.buffers)
        if isinstance(thing, torch.memory_format):  # pickle would find it through any module that imports torch
            return literals.from_json, (literals.to_json(thing),)
        if isinstance(thing, type | types.FunctionType) and not _installed(thing):
            try:
                return loading.Location.load, (loading.Location.of(thing),)
            except loading.NotImportable as error:
                raise NotImplementedError(f"it cannot be sent to another interpreter: {error}") from None
        return NotImplemented


def _installed(thing: Any) -> bool:
    """Whether the other interpreter imports it by name: our sources, the standard library and packages."""
    name = thing.__module__ or "builtins"
    module, top = sys.modules.get(name), name.partition(".")[0]
    lent = top in ("difftest", "torch") or (top in sys.stdlib_module_names and top != "__main__")
    return lent or "site-packages" in (getattr(module, "__file__", None) or "")


def _packed(job: Job, device: torch.device) -> tuple[Job, Parcel]:
    return replace(job, example=list), Storages(device).pack(job.example())


class _Build(Build):
    """A build that lives in the other interpreter. It is made again if that interpreter has been replaced."""

    def __init__(self, backend: Python, jobs: Sequence[Job], device: torch.device, alone: bool) -> None:
        self._backend, self._device, self._alone = backend, device, alone
        self._examples = [_packed(job, device) for job in jobs]
        self._forms: dict[int, list[Form]] = {}
        self._build()

    def _build(self) -> None:
        self._guest = guest = interpreter.running(self._backend.executable, _GUEST)
        self._number, device = next(guest.numbers), self._device
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        how = (self._alone, str(device), torch.get_num_threads())
        self.shared = guest.ask("build", self._number, self._backend.backend, self._examples, *how, pickler=_Pickler)
        weakref.finalize(self, guest.released.append, self._number)

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        if self._guest.closed:
            self._build()
        given = [item for items in arguments.values() for item in items]
        call, storages = _Call(self._guest, self._device), Storages(self._device)
        counts = {slot: len(items) for slot, items in arguments.items()}
        request = (self._number, call.number, counts, storages.pack(given), self._guest.take_released())
        self._forms, parcel = self._guest.ask("run", *request)
        items = storages.unpack(parcel)
        for ours, theirs in zip(given, items, strict=False):
            if isinstance(ours, torch.Tensor) and _geometry(ours) != _geometry(theirs):
                ours.data = theirs.detach()  # the call changed the view itself, as `t_` does
            if isinstance(ours, torch.Tensor) and theirs.requires_grad:
                ours.requires_grad_()  # the call wrote something that requires gradients into it
        leaves = iter(call.attach(given, items[len(given) :]))
        results = {slot: [next(leaves) for _ in forms] for slot, forms in self._forms.items()}
        single = {slot for slot, forms in self._forms.items() if forms and not forms[0].path}
        return {slot: values[0] if slot in single else values for slot, values in results.items()}

    def forms(self, slot: int) -> Sequence[Form] | None:
        return self._forms[slot]

    def first_call(self, slot: int) -> Outcome | None:
        packed = None if self._guest.closed else self._guest.ask("first_call", self._number, slot)
        return None if packed is None else unpack_outcome(*packed)

    def notes(self, slot: int) -> Collection[str]:
        return () if self._guest.closed else list(self._guest.ask("notes", self._number, slot))


def _geometry(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset()


class _Call:
    """One call's autograd graph, which the other interpreter keeps for as long as this object lives."""

    def __init__(self, guest: Interpreter, device: torch.device) -> None:
        self._guest, self._device, self.number = guest, device, next(guest.numbers)
        weakref.finalize(self, guest.released.append, self.number)

    def attach(self, given: Sequence[Any], leaves: list[Any]) -> list[Any]:
        """The results, joined to autograd by a backward that runs in the other interpreter."""
        self._inputs = [i for i, item in enumerate(given) if getattr(item, "requires_grad", False)]
        self._outputs = [i for i, leaf in enumerate(leaves) if getattr(leaf, "requires_grad", False)]
        outputs = [leaves[index].detach() for index in self._outputs]
        joined = with_backward([given[index] for index in self._inputs], outputs, self._backward)
        for index, output in zip(self._outputs, joined, strict=True):
            leaves[index] = output
        return leaves

    def _backward(self, upstream: Sequence[torch.Tensor | None]) -> Sequence[torch.Tensor | None]:
        asked = {index: grad for index, grad in zip(self._outputs, upstream, strict=True) if grad is not None}
        parcel = Storages(self._device).pack(list(asked.values()))
        return Storages(self._device).unpack(self._guest.ask("backward", self.number, [*asked], self._inputs, parcel))
