"""A user's model as the calls that it makes on their batch, each with its real arguments and where it was made."""

import contextlib
import functools
import inspect
import linecache
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

import torch

from difftest.core import cuts, dtypes
from difftest.core.case import Case, Input, Values
from difftest.core.cuts import Ref
from difftest.core.runtime import internals, tensors
from difftest.core.runtime.internals import OpOverload
from difftest.core.runtime.watch import Watch
from difftest.corpus.recorder.modes import watching_operators
from difftest.corpus.recorder.wiring import Begun, Unstorable, Wiring
from difftest.semantics import declarations, operators

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Place:
    """Where in the user's model a call was made."""

    module: str  # such as "layer1.0.conv2 (Conv2d)"; empty outside any module
    file: str
    line: int
    path: str = ""  # of the module, such as "layer1.0.conv2"

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()


@dataclass(frozen=True, slots=True)
class _Read:
    """An argument as one call found it. A later call may write into it."""

    item: Input
    value: torch.Tensor


@dataclass(frozen=True, slots=True)
class Traced:
    """What is known of one call, beside the call itself."""

    reads: Mapping[Ref, _Read]
    place: Place
    computes: bool
    written: frozenset[int]  # the storages of the arguments that it changes


class Trace:
    """One eager run of a model, from which any of its calls can be cut out with the values that they met."""

    def __init__(self, graph: cuts.Graph, traced: Sequence[Traced], left_out: Mapping[str, str]) -> None:
        self.graph, self.traced = graph, traced
        self.left_out = left_out  # from an operator to what kept it out

    @classmethod
    def of(cls, case: Case, values: Values, device: torch.device, autocast: torch.dtype | None) -> "Trace":
        """Runs the case on eager."""
        given, tracer = Watch(case, values, device).tensors, _Tracer()
        casting = torch.autocast(device.type, autocast) if autocast else contextlib.nullcontext()
        with casting, watching_operators(tracer):
            result = operators.execute(case, given, device)
        outputs = []
        for leaf in tensors.flatten(result):
            try:
                if isinstance(leaf, torch.Tensor):
                    outputs.append(tracer.ref(leaf))
            except Unstorable as error:
                _log.debug("an output is left out of the trace: %s", error)
        return cls(cuts.Graph(tracer.calls, outputs), tracer.traced, tracer.unstorable)

    def __len__(self) -> int:
        return len(self.traced)

    @property
    def requires_grad(self) -> bool:
        return any(read.item.requires_grad for call in self.traced for read in call.reads.values())

    @property
    def epsilon(self) -> float:
        """The epsilon of the coarsest floats that it computes on."""
        found = {read.item.dtype for call in self.traced for read in call.reads.values()}
        return max((dtypes.limits(dtype).eps for dtype in found if dtype.is_floating_point), default=0.0)

    def value(self, ref: Ref) -> torch.Tensor | None:
        """A result as its first reader found it."""
        return next((call.reads[ref].value for call in self.traced if ref in call.reads), None)

    def rows(self, index: int) -> list[tuple[str, str]]:
        """Where a call was made, as labelled lines."""
        place, op = self.traced[index].place, self.graph.calls[index].target
        inside = f" in {place.module}" if place.module else ""
        rows = [("at", f"{op}{inside}, call {index + 1} of {len(self)}")]
        if place.source:
            rows.append(("", f"{place.source}: {place.code}".removesuffix(": ")))
        return rows

    def cut(self, kept: Iterable[int], gradients: bool = False) -> tuple[Case, Values]:
        """These calls alone, on the values that they met in the model."""
        traced = [self.traced[index] for index in sorted(kept)]
        cut = self.graph.cut(kept)
        reads = [next(call.reads[ref] for call in traced if ref in call.reads) for ref in cut.sources]
        storages = [read.item.storage for read in reads]
        written = frozenset[int]().union(*(call.written for call in traced))
        inputs = [
            replace(
                read.item,
                name=f"x{index}",
                storage=storages.index(read.item.storage),
                # Autograd forbids writing to what it differentiates by.
                requires_grad=gradients and read.item.requires_grad and read.item.storage not in written,
            )
            for index, read in enumerate(reads)
        ]
        return cut.case(inputs), tensors.settle(inputs, tuple(read.value for read in reads))


class _Tracer(Wiring):
    """The recorder's wiring, which here also keeps each call's values and place."""

    def __init__(self) -> None:
        super().__init__()
        self.traced: list[Traced] = []
        self.unstorable: dict[str, str] = {}
        self._reads: dict[Ref, _Read] = {}  # of the call under way
        self._latest: dict[Ref, torch.Tensor] = {}
        # Each with the storage itself, so that no id is used twice.
        self._storages: dict[tuple[int, torch.dtype], tuple[int, Any]] = {}
        self._paths = functools.cache(lambda root: {id(module): path for path, module in root.named_modules()})

    def begin(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Begun | None:
        begun = super().begin(op, args, kwargs)
        self._reads = {self.ref(tensor): self._read(tensor) for tensor in begun.given} if begun else {}
        return begun

    def end(self, begun: Begun | None, result: Any) -> None:
        if begun is not None and begun.op is torch.ops.aten.detach.default:
            # Autograd detaches what it saves, which is no call of the model's.
            self._name(result, self.ref(begun.given[0]))
        else:
            super().end(begun, result)

    def made(self, begun: Begun, results: Sequence[torch.Tensor]) -> None:
        name, given = str(begun.op), {read.item.storage for read in self._reads.values()}
        writes = any(parameter.written for parameter in internals.parameters(begun.op))
        shared = given & {self._storage(result) for result in results}
        computes = writes or not (shared or declarations.of(name).carries)
        written = frozenset((shared or given) if writes else ())
        self.traced.append(Traced(self._reads, self._place(inspect.currentframe()), computes, written))

    def left_out(self, op: OpOverload, what: str) -> None:
        self.unstorable.setdefault(str(op), what)

    def _storage(self, tensor: torch.Tensor) -> int:
        key = (internals.storage_id(tensor), tensor.dtype)
        return self._storages.setdefault(key, (len(self._storages), tensor.untyped_storage()))[0]

    def _read(self, tensor: torch.Tensor) -> _Read:
        ref, ((item,), (value,)) = self.ref(tensor), tensors.describe([("", tensor)])
        if ref not in self._latest or not tensors.same_bits(self._latest[ref], value):
            self._latest[ref] = value
        return _Read(replace(item, storage=self._storage(tensor)), self._latest[ref])

    def _place(self, frame: FrameType | None) -> Place:
        """The innermost module, and the innermost line outside torch; for torch's own modules, inside it."""
        modules: list[torch.nn.Module] = []
        lines: list[tuple[bool, str, int]] = []
        while frame is not None and frame.f_code is not operators.execute.__code__:
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            owner = frame.f_locals.get("self") if package != "difftest" else None
            if isinstance(owner, torch.nn.Module):
                modules.append(owner)
            if package not in ("torch", "difftest") or frame.f_code.co_name == "forward":
                lines.append((package == "torch", frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        _, file, line = min(lines, key=lambda entry: entry[0], default=(True, "", 0))
        if not modules:
            return Place("", file, line)
        path = self._paths(modules[-1]).get(id(modules[0]), "")
        return Place(module_name(path, modules[0]), file, line, path)


def module_name(path: str, module: torch.nn.Module) -> str:
    return f"{path} ({type(module).__name__})" if path else type(module).__name__
