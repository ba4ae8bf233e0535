"""An .onnx file that the user has already shipped, run in place of an export of the case."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from difftest.backends.base import Backend, Script
from difftest.backends.builds import Job
from difftest.backends.onnx import names, quantised, runtime
from difftest.backends.onnx.base import VALUES_ONLY
from difftest.backends.onnx.runtime import CPU, Session
from difftest.core import dtypes
from difftest.core.case import Case, Input, InputRef, Values
from difftest.core.errors import UsageError, first_line
from difftest.core.runtime.forms import Absent, Form


@dataclass(frozen=True, slots=True)
class _Declared:
    """One of the file's inputs. A size is a number, the name of a symbol, or "?"; `sizes` is None for any rank."""

    name: str
    dtype: str
    sizes: tuple[int | str, ...] | None

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{'...' if self.sizes is None else ', '.join(map(str, self.sizes))}]"

    def misfit(self, given: Input) -> str:
        if dtypes.name(given.dtype) != self.dtype:
            return f"is {dtypes.name(given.dtype)}"
        if self.sizes is None:
            return ""
        pairs = zip(self.sizes, given.sizes, strict=False)
        fits = len(self.sizes) == len(given.sizes) and all(isinstance(a, str) or a == b for a, b in pairs)
        return "" if fits else f"has the shape {list(given.sizes)}"


class OnnxFile(Backend):
    """Runs an .onnx file. Its inputs take the call's tensors by name if all names match, and otherwise in order.

    Where eager's outputs have names, the file may have only some of them.
    """

    packages = ("onnx", "onnxruntime", "onnxruntime-gpu")
    traits = VALUES_ONLY

    def __init__(self, path: str | os.PathLike[str], *, providers: Sequence[str] | None = None) -> None:
        self.path = str(Path(path).expanduser().absolute())
        self.providers = list(providers) if providers else None
        self.name = Path(path).name
        self._optimise = True
        self._sessions: dict[torch.device, Session] = {}
        self._notes: list[str] = []  # on the call under way

    def available(self, device: torch.device) -> None:
        runtime.require(self.name, ("onnx", "onnxruntime"), runtime.providers_for(self.providers, device))
        # The file, or the weights beside it, may have been written again since the last check.
        vars(self).pop("_declared", None)
        self._sessions.clear()
        self._declared  # noqa: B018 (reading it says what is wrong with the file)

    @functools.cached_property
    def _declared(self) -> list[_Declared]:
        import onnx

        if not Path(self.path).is_file():
            raise UsageError(f"there is no file {self.path}")
        try:
            model = onnx.load(self.path, load_external_data=False)
        except Exception as error:
            raise UsageError(f"{self.path} is not an ONNX model: {first_line(error)}") from error
        if not model.graph.output:
            raise UsageError(f"{self.path} is not an ONNX model: it has no graph with outputs")
        weights, found = {item.name for item in model.graph.initializer}, []
        for item in (item for item in model.graph.input if item.name not in weights):
            if not item.type.HasField("tensor_type"):
                raise UsageError(f"{self.name} takes {item.name}, which is not a tensor; only tensors can be inputs")
            kind = item.type.tensor_type
            sizes = tuple(d.dim_value if d.HasField("dim_value") else d.dim_param or "?" for d in kind.shape.dim)
            dtype = str(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
            found.append(_Declared(item.name, dtype, sizes if kind.HasField("shape") else None))
        return found

    def fit(self, case: Case) -> list[int]:
        """Which of the case's inputs goes to each of the file's. Raises `UsageError` if they do not fit."""
        declared, given = self._declared, [item.name for item in case.inputs]
        order = [place for place in names.places([item.name for item in declared], given) if place is not None]
        if len(order) < len(declared):
            # A tensor that is passed twice is one input of the case, and may be two of the file.
            passed = [leaf.index for leaf in case.calls[0].leaves() if isinstance(leaf, InputRef)]
            order = passed if len(case.calls) == 1 and len(passed) == len(declared) else list(range(len(given)))
        if len(order) != len(declared):
            raise UsageError(
                f"{self.name} takes ({', '.join(map(str, declared))}), but the call's tensors are ({', '.join(given)})"
            )
        for item, index in zip(declared, order, strict=True):
            if problem := item.misfit(case.inputs[index]):
                raise UsageError(f"{self.name} takes {item}, but {given[index]} {problem}")
        return order

    def wants(self, case: Case) -> bool:
        try:
            self.fit(case)
        except UsageError:
            return False
        return True

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        order = self.fit(job.case)
        if device not in self._sessions:
            providers = runtime.providers_for(self.providers, device)
            self._sessions[device] = Session(self.path, providers, device, self._optimise)

        def run(*arguments: Any) -> Any:
            session = self._sessions[device]
            return self._lined_up(session.outputs, session(*(arguments[index] for index in order)), job.forms)

        return run

    def _lined_up(self, own: Sequence[str], results: list[torch.Tensor], forms: Sequence[Form]) -> list[Any]:
        """The file's results in the order of eager's: by name, or if no name fits, in order or else by shape."""
        if not any(form.name for form in forms):
            return results
        places = names.places(own, [form.name for form in forms])
        if all(place is None for place in places):
            held = [place for place, form in enumerate(forms) if form.tensor]
            alike = [[place for place in held if forms[place].shape == result.shape] for result in results]
            places, how = [fits[0] if len(fits) == alike.count(fits) == 1 else None for fits in alike], "shape"
            if len(own) == len(held):
                places, how = [*held], "order"
            if any(place is not None for place in places):
                self._notes.append(f"the file's outputs have other names than the model's, so they go by {how}")
        if spare := [name for name, place in zip(own, places, strict=True) if place is None]:
            if len(spare) == len(own):
                theirs = ", ".join(form.name for form in forms)
                raise NotImplementedError(
                    f"{self.name} gives ({', '.join(own)}); name them as the model does: {theirs}"
                )
            self._notes.append(f"not judged, since the model has no such output: the file's {', '.join(spare)}")
        found = dict(zip(places, results, strict=True))
        return [found.get(place, Absent() if form.tensor else None) for place, form in enumerate(forms)]

    @contextlib.contextmanager
    def running(self, inputs: Sequence[torch.Tensor], patient: bool) -> Iterator[Sequence[str]]:
        self._notes = []
        yield self._notes

    def intermediates(self, case: Case, values: Values, device: torch.device) -> dict[str, torch.Tensor]:
        """What each node of the main graph gives, with the runtime's optimiser off, by a description of the node."""
        import onnx

        model = onnx.load(self.path)
        sequences = ("Sequence", "Optional", "ZipMap")  # no tensors
        nodes = [node for node in model.graph.node if not any(word in node.op_type for word in sequences)]
        kinds = {name: node.op_type for node in nodes for name in node.output if name}
        dequantised = quantised.dequantiser(model.graph)
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in kinds)
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "opened.onnx"))
            onnx.save(model, path, save_as_external_data=True, size_threshold=1 << 16)  # a message ends at 2 GB
            session = Session(path, runtime.providers_for(self.providers, device), device, False)
            found = session(*(values[index] for index in self.fit(case)))
        named = dict(zip(kinds, found, strict=True))
        return {f"{kinds[name]} output {name!r}": tensor for name, tensor in (named | dequantised(named)).items()}

    def declines(self, error: BaseException) -> bool:
        return isinstance(error, UsageError) or runtime.declines(error)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        plain = OnnxFile(self.path, providers=[CPU])
        plain._optimise = False
        first = self.providers[0] if self.providers else CPU
        provider = [] if first == CPU else [(first, OnnxFile(self.path, providers=[CPU]))]
        return (*provider, (runtime.OPTIMISER, plain), ("the file or ONNX Runtime", None))

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        providers = runtime.providers_for(self.providers, device)
        pairs = zip(self._declared, self.fit(case), strict=True)
        feed = ", ".join(f"{item.name!r}: args[{index}].numpy(force=True)" for item, index in pairs)
        lines = [
            f"session = {runtime.session_text(repr(self.path), providers)}",
            "",
            "def tested(*args):",
            f"    return [torch.from_numpy(array) for array in session.run(None, {{{feed}}})]{'[0]' if single else ''}",
            "",
        ]
        return Script(lines, ["import onnxruntime"])
