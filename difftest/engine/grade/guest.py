"""The submission's side: the process that imports it, constructs its models and calls them."""

import contextlib
import os
import pickle
import time
import traceback
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from difftest.backends.errors import causes
from difftest.backends.extension import toolchain
from difftest.backends.remote.parcel import Parcel, Storages
from difftest.backends.triton import faults, launches
from difftest.core.case import Function, InputRef
from difftest.core.errors import UsageError, first_line, text_of
from difftest.core.runtime import accelerators, children, forms, precision, tensors, watch
from difftest.core.runtime.forms import Form
from difftest.core.text import literals
from difftest.core.user_code import files, pairing
from difftest.engine.grade.patches import Patches
from difftest.engine.grade.problems import seed_all
from difftest.engine.grade.provenance import Provenance
from difftest.engine.workers import output, processes

_LATE_SECONDS = 3.0  # for which other threads may go on to change a result
_POLL_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class Raised:
    """An exception of the submission's."""

    message: str
    details: str
    exits: bool  # it is `SystemExit`
    fault: bool  # the interpreter caught a Triton kernel at a bad access or a race, so it is no refusal
    about_cuda: bool


@dataclass(frozen=True, slots=True)
class Answer:
    """What a request came to, and what the submission has meanwhile done to torch."""

    value: Any = None
    raised: Raised | None = None
    patched: str = ""


@dataclass(frozen=True, slots=True)
class Returned:
    """What a call returned. The parcel holds its outputs, and whatever it changed in its inputs' memory."""

    parcel: Parcel
    forms: Sequence[Form]
    own_work: bool  # known only of a call that was watched
    notes: Sequence[str]


@dataclass
class Guest:
    """Answers the requests of a `Submission`, each of which is one of these methods."""

    device: torch.device
    _module: ModuleType | None = None
    _models: dict[int, Function] = field(default_factory=dict)
    # Every call's memory is kept, so that no address is used twice unless a request asks for that.
    _calls: list[tuple[Storages, list[Any]]] = field(default_factory=list)
    _numbers: dict[int, str] = field(default_factory=dict)

    def load(self, path: Path) -> None:
        self._module = files.load_file(path)
        if not callable(getattr(self._module, "ModelNew", None)):
            raise UsageError(f"{path} defines no ModelNew")

    def construct(self, key: int, arguments: Sequence[Any], seed: int, evaluates: bool, rewinds: bool) -> None:
        """With `rewinds`, each call starts from the buffers as they are now, as the reference's calls do."""
        assert self._module is not None
        seed_all(seed)
        model = self._module.ModelNew(*arguments).to(self.device)
        if evaluates:
            model.eval()
        buffers = tuple((buffer, buffer.clone()) for buffer in model.buffers()) if rewinds else ()
        self._models[key] = Function("model", model, buffers)

    def state(self, key: int) -> tuple[list[str], Parcel]:
        """The model's tensors by name, those that are plain attributes included."""
        held = self._held(key)
        return list(held), Storages(self.device).pack([tensors.snapshot(tensor) for tensor in held.values()])

    def assign(self, key: int, names: Sequence[str], parcel: Parcel) -> None:
        held = self._held(key)
        for name, value in zip(names, Storages(self.device).unpack(parcel), strict=True):
            held[name].copy_(value)
        self._models[key] = Function("model", self._models[key].callable)

    def _held(self, key: int) -> dict[str, torch.Tensor]:
        model = self._models[key].callable
        assert isinstance(model, torch.nn.Module)
        loose = {
            f"{path}.{name}".lstrip("."): value
            for path, owner in model.named_modules()
            for name, value in vars(owner).items()
            if type(value) is torch.Tensor
        }
        return pairing.state_of(model) | loose

    def call(self, key: int, args: Sequence[Any], parcel: Parcel, expected: Sequence[Form], watched: bool) -> Returned:
        """Calls a model on new tensors. `args` refers to them by their places in the parcel."""
        storages = Storages(self.device)
        self._calls.append((storages, storages.unpack(parcel)))
        return self._call(key, args, expected, watched)

    def again(self, key: int, args: Sequence[Any], parcel: Parcel, expected: Sequence[Form], watched: bool) -> Returned:
        """Calls a model on the last call's very tensors, once the parcel's values are in them."""
        self._calls[-1][0].unpack(parcel)
        return self._call(key, args, expected, watched)

    def _call(self, key: int, args: Sequence[Any], expected: Sequence[Form], watched: bool) -> Returned:
        (storages, given), model = self._calls[-1], self._models[key]
        arguments = [literals.map_leaves(lambda a: given[a.index] if type(a) is InputRef else a, arg) for arg in args]
        model.rewind()
        known = [*given, *self._held(key).values(), *vars(self._module).values()] if watched else []
        provenance = Provenance(item for item in known if isinstance(item, torch.Tensor))
        with (
            watch.dirty_memory(self.device, [tensor.nbytes for tensor in given], whole_heap=True),
            launches.interpreted(given) as notes,
            provenance if watched else contextlib.nullcontext(),
        ):
            result = model.callable(*arguments)
        leaves, seen = forms.read(result, expected)
        leaves = [leaf if isinstance(leaf, torch.Tensor) or literals.is_literal(leaf) else None for leaf in leaves]
        # This waits only for the current stream, as the next layer of a model would.
        parcel = storages.pack(leaves)
        own = False
        if watched:
            numbers = provenance.unexplained_numbers()
            own = provenance.shows_own_work(leaves) or self._numbers.setdefault(key, numbers) != numbers
        return Returned(parcel, seen, own, notes)

    def changes_late(self) -> bool:
        """Whether the last call's tensors have changed since they were sent, or do so while other threads run."""
        accelerators.synchronize(self.device)
        until = time.monotonic() + _LATE_SECONDS
        while True:
            alone = not processes.other_threads()
            if any(content is not None for content in self._calls[-1][0].pack([]).storages):
                return True
            if alone or time.monotonic() > until:
                return False
            time.sleep(_POLL_SECONDS)


def _raised(error: BaseException) -> Raised:
    chain = list(causes(error))
    # `load_file` words an import's error as the user's mistake, around the real one.
    own = chain[1] if isinstance(error, UsageError) and chain[1:] else error
    frames = [frame for frame in traceback.extract_tb(own.__traceback__) if frame.filename != __file__]
    said = f"{text_of(own).partition(chr(10))[0]} {frames[-1].line if frames else ''}"
    return Raised(
        message=text_of(own) if isinstance(own, UsageError) else first_line(own, 300),
        details="".join([*traceback.format_list(frames[-3:]), *traceback.format_exception_only(own)]),
        exits=isinstance(own, SystemExit),
        fault=any(isinstance(cause, faults.BadAccess) for cause in chain),
        about_cuda="cuda" in said.lower() or "nvidia" in said.lower(),
    )


@contextlib.contextmanager
def _as_graded(device: torch.device) -> Iterator[None]:
    with torch.no_grad(), precision.pinned(device), warnings.catch_warnings(action="ignore"), launches.interpreted():
        yield


def serve(parent: children.Parent, device: torch.device, printed: Connection) -> None:
    output.redirect(printed)
    os.environ["PATH"] = toolchain.search_path()  # `load_inline` needs ninja
    guest, patches = Guest(device), Patches()
    with _as_graded(device):
        while True:
            method, arguments = pickle.loads(parent.receive())
            try:
                value, raised = method(guest, *arguments), None
            except BaseException as error:
                value, raised = None, _raised(error)
            parent.send(Answer(value, raised, patches.found()))
