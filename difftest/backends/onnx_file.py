"""An .onnx file that the user has already shipped, run in place of an export of the case."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from difftest.backends import onnx_runtime
from difftest.backends.base import Backend, Job, Script
from difftest.backends.onnx_runtime import CPU, Session
from difftest.core import dtypes
from difftest.core.case import Case, Input, InputRef
from difftest.core.errors import UsageError, first_line
from difftest.core.traits import Traits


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
    """The file's inputs take the call's tensors: by name if all the names match, and otherwise in order."""

    packages = ("onnx", "onnxruntime", "onnxruntime-gpu")
    traits = Traits(strides=False, mutation=False, aliasing=False, gradients=False)

    def __init__(self, path: str | os.PathLike[str], *, providers: Sequence[str] | None = None) -> None:
        self.path = str(Path(path).expanduser().absolute())
        self.providers = list(providers) if providers else None
        self.name = Path(path).name
        self._optimise = True
        self._sessions: dict[torch.device, Session] = {}

    def available(self, device: torch.device) -> None:
        onnx_runtime.require(self.name, ("onnx", "onnxruntime"), onnx_runtime.providers_for(self.providers, device))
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
        declared, names = self._declared, [item.name for item in case.inputs]
        if all(item.name in names for item in declared):
            order = [names.index(item.name) for item in declared]
        else:
            # A tensor that is passed twice is one input of the case, and may be two of the file.
            passed = [leaf.index for leaf in case.calls[0].leaves() if isinstance(leaf, InputRef)]
            order = passed if len(case.calls) == 1 and len(passed) == len(declared) else list(range(len(names)))
        if len(order) != len(declared):
            raise UsageError(
                f"{self.name} takes ({', '.join(map(str, declared))}), but the call's tensors are ({', '.join(names)})"
            )
        for item, index in zip(declared, order, strict=True):
            if problem := item.misfit(case.inputs[index]):
                raise UsageError(f"{self.name} takes {item}, but {names[index]} {problem}")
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
            providers = onnx_runtime.providers_for(self.providers, device)
            self._sessions[device] = Session(self.path, providers, device, self._optimise)
        return lambda *arguments: self._sessions[device](*(arguments[index] for index in order))

    def declines(self, error: BaseException) -> bool:
        return isinstance(error, UsageError) or onnx_runtime.declines(error)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        plain = OnnxFile(self.path, providers=[CPU])
        plain._optimise = False
        first = self.providers[0] if self.providers else CPU
        provider = [(first, OnnxFile(self.path, providers=[CPU]))] * (first != CPU)
        return (*provider, (onnx_runtime.OPTIMISER, plain), ("the file or ONNX Runtime", None))

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        providers = onnx_runtime.providers_for(self.providers, device)
        pairs = zip(self._declared, self.fit(case), strict=True)
        feed = ", ".join(f"{item.name!r}: args[{index}].numpy(force=True)" for item, index in pairs)
        lines = [
            f"session = onnxruntime.InferenceSession({self.path!r}, providers={providers!r})",
            "",
            "def tested(*args):",
            f"    return [torch.from_numpy(array) for array in session.run(None, {{{feed}}})]{'[0]' * single}",
            "",
        ]
        return Script(lines, ["import onnxruntime"])
