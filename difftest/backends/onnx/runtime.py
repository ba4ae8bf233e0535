"""ONNX Runtime: its sessions, where they place their nodes, and its ways of saying "unsupported"."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import torch

from difftest.backends.errors import DidNotRun, causes
from difftest.backends.onnx import private
from difftest.core.errors import UsageError, text_of
from difftest.core.runtime import accelerators, tensors

CPU = "CPUExecutionProvider"
LAYER, OPTIMISER = "ONNX Runtime", "ONNX Runtime's optimiser"
_NOT_IN_NUMPY = re.compile("bfloat|float[48]|int4")
# The runtime has no exception types for "this dtype is lacking" and "the provider lacks this node".
_REFUSALS = (
    "Type Error: Type 'tensor(",
    "data type is not supported",
    "Unsupported value attribute datatype",
    "fallback to CPU EP has been explicitly disabled",
)
# The two distributions install into one folder, so neither may be put over the other.
_FOR_CUDA = (
    " For CUDA: pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
    " (and again after installing difftest, which brings onnxruntime back)."
)


@functools.cache
def module() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def providers_for(chosen: Sequence[str] | None, device: torch.device) -> list[str]:
    return list(chosen or [f"{device.type.upper()}ExecutionProvider"])


def provider_options(providers: Sequence[str]) -> list[dict[str, str]]:
    """What sessions and reproducers alike give each provider. The CUDA provider uses TF32 unless told not to."""
    return [{"use_tf32": "0"} if "CUDA" in name else {} for name in providers]


def session_text(model: str, providers: Sequence[str]) -> str:
    """The expression with which a reproducer opens the model that the expression `model` gives."""
    options = provider_options(providers)
    more = f", provider_options={options!r}" if any(options) else ""
    return f"onnxruntime.InferenceSession({model}, providers={list(providers)!r}{more})"


def require_packages(backend: str, packages: Mapping[str, str]) -> None:
    """Raises `UsageError` unless these modules are installed. `packages` maps each to its name for pip."""
    # The top package is looked for first, since `find_spec` raises for a submodule of one that is missing.
    found = {name for name in packages if find_spec(name.partition(".")[0]) and find_spec(name)}
    if missing := [package for name, package in packages.items() if name not in found]:
        raise UsageError(f"{backend} cannot run: pip install {' '.join(missing)}")


def require(backend: str, packages: Sequence[str], providers: Sequence[str]) -> None:
    """Raises `UsageError` unless the packages and the providers are installed."""
    require_packages(backend, {name: name for name in packages})
    present = module().get_available_providers()
    for provider in providers:
        if provider not in present:
            advice = _FOR_CUDA if "CUDA" in provider else ""
            raise UsageError(
                f"{backend} cannot run: ONNX Runtime has no {provider}, only {', '.join(present)}.{advice}"
            )


def declines(error: BaseException) -> bool:
    kinds = (NotImplementedError, module().capi.onnxruntime_pybind11_state.NotImplemented)
    return any(isinstance(cause, kinds) or any(text in text_of(cause) for text in _REFUSALS) for cause in causes(error))


class Session:
    """A model, given as its bytes or its path, as a function of tensors. The first provider is the one under test."""

    def __init__(
        self,
        model: bytes | str,
        providers: Sequence[str],
        device: torch.device,
        optimise: bool = True,
        without: Sequence[str] = (),
    ) -> None:
        """`without` names graph transformers to switch off."""
        ort = module()
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_cpu_mem_arena = False  # a batch holds a hundred sessions at once
        if not optimise:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # This refuses shape arithmetic on the CPU too, which is there by design, so `_placement` is better.
        if CPU not in providers and not hasattr(ort.InferenceSession, "get_provider_graph_assignment_info"):
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        if providers[0] != CPU:
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings = provider_options(providers)
        for name, given in zip(providers, settings, strict=True):
            if "CUDA" in name:  # by default each session's arena doubles as it grows
                given.update(device_id=str(accelerators.index(device)), arena_extend_strategy="kSameAsRequested")
        # With its fallback, a provider that fails to start is replaced by the CPU's with only a warning.
        self._session = ort.InferenceSession(
            model, options, list(providers), settings, enable_fallback=False, disabled_optimizers=set(without)
        )
        self._session.disable_fallback()
        self.inputs = [item.name for item in self._session.get_inputs()]
        self.outputs = [item.name for item in self._session.get_outputs()]
        ends = (*self._session.get_inputs(), *self._session.get_outputs())
        self._numpy = all(end.type.startswith("tensor(") and not _NOT_IN_NUMPY.search(end.type) for end in ends)
        self.notes = [] if providers[0] == CPU else self._placement(model, providers)

    def _placement(self, model: bytes | str, providers: Sequence[str]) -> list[str]:
        """Names the other providers that got nodes. Raises `DidNotRun` if the one under test did not do the work."""
        if providers[0] not in self._session.get_providers():
            raise DidNotRun(f"{providers[0]} did not start")
        if not hasattr(self._session, "get_provider_graph_assignment_info"):
            return ["this ONNX Runtime does not say where it placed the nodes"] if len(providers) > 1 else []
        parts = self._session.get_provider_graph_assignment_info()
        used = {part.ep_name for part in parts}
        if used and providers[0] not in used:
            raise DidNotRun(f"{providers[0]} took none of the nodes")
        if CPU in used and CPU not in providers:
            moved = {(node.name, node.op_type) for part in parts if part.ep_name == CPU for node in part.get_nodes()}
            if lacking := sorted({kind for _, kind in moved - _shape_nodes(model)}):
                raise DidNotRun(f"{providers[0]} left {', '.join(lacking)} to the CPU")
            used.remove(CPU)
        return [f"some nodes ran on {name}" for name in sorted(used - {providers[0]})]

    def __call__(self, *arguments: torch.Tensor) -> list[torch.Tensor]:
        pairs = zip(self.inputs, arguments, strict=True)
        if self._numpy:  # the same call, in half the time
            arrays = self._session.run(None, {name: tensors.snapshot(tensor).numpy() for name, tensor in pairs})
            return [torch.from_numpy(array) for array in arrays]
        feed = {name: private.to_runtime(tensors.snapshot(tensor)) for name, tensor in pairs}
        return [private.from_runtime(value) for value in self._session.run_with_ort_values(None, feed)]


def _shape_nodes(model: bytes | str) -> set[tuple[str, str]]:
    """The name and type of each node that reads no input's values, but only shapes and constants."""
    import onnx

    graph = (onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model, None, False)).graph
    data = {item.name for item in graph.input} - {item.name for item in graph.initializer}
    on_data, on_shapes = set(), set()
    for node in graph.node:
        hidden = any(attribute.HasField("g") for attribute in node.attribute)  # a subgraph may read anything
        if hidden or (node.op_type not in ("Shape", "Size") and not data.isdisjoint(node.input)):
            data.update(node.output)
            on_data.add((node.name, node.op_type))
        else:
            on_shapes.add((node.name, node.op_type))
    return on_shapes - on_data  # names may be empty


def on_cpu(model: Any, optimise: bool = True, without: Sequence[str] = ()) -> Session:
    """An `onnx.ModelProto` on the CPU provider."""
    return Session(model.SerializeToString(), [CPU], tensors.CPU, optimise, without)
