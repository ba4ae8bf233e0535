"""ONNX Runtime: its sessions, where they place their nodes, and its ways of saying "unsupported"."""

import functools
import importlib.util
import os
import re
from collections.abc import Sequence
from typing import Any

import torch

from difftest.backends import onnx_private
from difftest.backends.base import DidNotRun, causes
from difftest.core import tensors
from difftest.core.errors import UsageError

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


@functools.cache
def module() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def providers_for(chosen: Sequence[str] | None, device: torch.device) -> list[str]:
    return list(chosen or [f"{device.type.upper()}ExecutionProvider"])


def require(backend: str, packages: Sequence[str], providers: Sequence[str]) -> None:
    """Raise `UsageError` unless the packages and the providers are installed."""
    if missing := [name for name in packages if not importlib.util.find_spec(name)]:
        raise UsageError(f"{backend} cannot run: pip install {' '.join(missing)}")
    present = module().get_available_providers()
    for provider in providers:
        if provider not in present:
            advice = " For CUDA, pip install onnxruntime-gpu." if "CUDA" in provider else ""
            raise UsageError(
                f"{backend} cannot run: ONNX Runtime has no {provider}, only {', '.join(present)}.{advice}"
            )


def declines(error: BaseException) -> bool:
    kinds = (NotImplementedError, module().capi.onnxruntime_pybind11_state.NotImplemented)
    return any(isinstance(cause, kinds) or any(text in str(cause) for text in _REFUSALS) for cause in causes(error))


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
        if CPU not in providers:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        if providers[0] != CPU:
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings = [{"use_tf32": "0", "device_id": str(device.index or 0)} if "CUDA" in p else {} for p in providers]
        # With its fallback, a provider that fails to start is replaced by the CPU's with only a warning.
        self._session = ort.InferenceSession(
            model, options, list(providers), settings, enable_fallback=False, disabled_optimizers=set(without)
        )
        self._session.disable_fallback()
        self.inputs = [item.name for item in self._session.get_inputs()]
        ends = (*self._session.get_inputs(), *self._session.get_outputs())
        self._numpy = all(end.type.startswith("tensor(") and not _NOT_IN_NUMPY.search(end.type) for end in ends)
        self.notes = [] if providers[0] == CPU else self._placement(providers)

    def _placement(self, providers: Sequence[str]) -> list[str]:
        """Raises `DidNotRun` if the provider under test got no node, and otherwise names the others that did."""
        if providers[0] not in self._session.get_providers():
            raise DidNotRun(f"{providers[0]} did not start")
        if not hasattr(self._session, "get_provider_graph_assignment_info"):
            return ["this ONNX Runtime does not say where it placed the nodes"] * (len(providers) > 1)
        used = {part.ep_name for part in self._session.get_provider_graph_assignment_info()}
        if used and providers[0] not in used:
            raise DidNotRun(f"{providers[0]} took none of the nodes")
        return [f"some nodes ran on {name}" for name in sorted(used - {providers[0]})]

    def __call__(self, *arguments: torch.Tensor) -> list[torch.Tensor]:
        pairs = zip(self.inputs, arguments, strict=True)
        if self._numpy:  # the same call, in half the time
            arrays = self._session.run(None, {name: tensors.snapshot(tensor).numpy() for name, tensor in pairs})
            return [torch.from_numpy(array) for array in arrays]
        feed = {name: onnx_private.to_runtime(tensors.snapshot(tensor)) for name, tensor in pairs}
        return [onnx_private.from_runtime(value) for value in self._session.run_with_ort_values(None, feed)]
