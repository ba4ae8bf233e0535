"""The default ONNX exporter, and ONNX Runtime."""

import functools
import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from difftest.backends import onnx_batch, onnx_files
from difftest.backends.base import Backend, Build, Job, NeedsRebuild, Script, Separate, causes
from difftest.core import internals, source, tensors
from difftest.core.case import Case, Function
from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.traits import Traits
from difftest.semantics import operators

_CPU = "CPUExecutionProvider"


class Onnx(Backend):
    """`providers` are ONNX Runtime's, by default the device's own. `opset` and `optimize` are the exporter's."""

    packages = ("onnx", "onnxscript", "onnxruntime", "onnxruntime-gpu")
    tracker = "pytorch/pytorch"

    def __init__(
        self,
        *,
        providers: Sequence[str] | None = None,
        opset: int | None = None,
        optimize: bool = True,
        dynamic: bool = False,
    ) -> None:
        self.providers = list(providers) if providers else None
        self.opset, self.optimize, self.dynamic = opset, optimize, dynamic
        self.name = "onnx-dynamic" if dynamic else "onnx"
        self.traits = Traits(
            strides=False,
            mutation=False,
            aliasing=False,
            gradients=False,
            dynamic=dynamic,
            batch=4 if dynamic else 96,
            value_sets=64 if dynamic else 16,
        )
        # Set only on the variants that place the blame: "unoptimised", or "reference" for ONNX's own evaluator.
        self._runtime = "default"

    @classmethod
    def named(cls, name: str, variant: str = "") -> "Onnx":
        """`onnx` or `onnx-dynamic`. The variant lists providers, with commas between."""
        return cls(dynamic=name.endswith("-dynamic"), providers=variant.split(",") if variant else None)

    def settings(self) -> dict[str, Any]:
        usual = {"providers": None, "opset": None, "optimize": True, "dynamic": False}
        return {key: getattr(self, key) for key, value in usual.items() if getattr(self, key) != value}

    def prepare(self, device: torch.device) -> None:
        self.available(device)
        onnx_batch.preload()

    def available(self, device: torch.device) -> None:
        missing = [name for name in ("onnx", "onnxscript", "onnxruntime") if not importlib.util.find_spec(name)]
        if missing:
            raise UsageError(f"{self.name} cannot run: pip install {' '.join(missing)}")
        present = _onnxruntime().get_available_providers()
        for provider in self._providers(device):
            if provider not in present:
                advice = " For CUDA, pip install onnxruntime-gpu." if "CUDA" in provider else ""
                raise UsageError(
                    f"{self.name} cannot run: ONNX Runtime has no {provider}, only {', '.join(present)}.{advice}"
                )

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        users = any(isinstance(call.target, Function) for job in jobs for call in job.case.calls)
        if users or self.dynamic or all(map(_complex, jobs)) or not onnx_batch.works():
            return super().build(jobs, device)
        batch = onnx_batch.Batch(_module(jobs), [_on_cpu(job) for job in jobs], self.opset)

        def make(slot: int) -> Callable[..., Any]:
            _refuse_complex(jobs[slot])
            return self._runner(batch.model(slot, self.optimize), device)

        build = Separate(make)
        for slot in range(len(jobs)):
            build.prepare(slot)
        return build

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return super().build([job], device)

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        _refuse_complex(job)
        if job.case.steps[0].scalars:
            raise NotImplementedError("an ONNX model takes no Python scalars")
        program = self._export(job)
        runner = self._runner(program.model_proto, device)
        if not self.dynamic:
            return runner
        guarded = program.exported_program.module()

        def within_guards(*arguments: torch.Tensor) -> Any:
            # The ONNX model does not check what the export assumed of the sizes, and promises nothing outside it.
            try:
                guarded(*(argument.to("cpu", copy=True) for argument in arguments))
            except Exception:
                raise NeedsRebuild from None
            return runner(*arguments)

        return within_guards

    def declines(self, error: BaseException) -> bool:
        from onnxruntime.capi import onnxruntime_pybind11_state as states

        kinds = (
            NotImplementedError,
            states.NotImplemented,
            *internals.untraceable(),
            onnx_batch.no_translation(),
        )
        # The runtime has no exception types for "this dtype is lacking" and "the provider lacks this node".
        phrases = (
            "Type Error: Type 'tensor(",
            "data type is not supported",
            "Unsupported value attribute datatype",
            "fallback to CPU EP has been explicitly disabled",
        )
        return any(
            isinstance(cause, kinds) or any(phrase in str(cause) for phrase in phrases) for cause in causes(error)
        )

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        def variant(runtime: str, providers: Sequence[str] | None = (_CPU,), optimize: bool = False) -> Onnx:
            made = Onnx(providers=providers, opset=self.opset, optimize=optimize, dynamic=self.dynamic)
            made._runtime = runtime
            return made

        provider = [(self.providers[0], variant("default", optimize=self.optimize))] if self.providers else []
        return (
            *provider,
            ("the exporter's optimiser", variant("default", self.providers)),
            ("ONNX Runtime's optimiser", variant("unoptimised", self.providers)),
            ("ONNX Runtime", variant("reference")),
            ("the exporter's translation", None),
        )

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        names = ", ".join(source.parameter_names(case))
        keywords = "".join(f", {key}={value!r}" for key, value in self._keywords().items())
        if self.dynamic:
            shapes = repr(_dynamic_shapes(case, "AUTO")).replace("'AUTO'", "torch.export.Dim.AUTO")
            keywords += f", dynamic_shapes={shapes}"
        lines = [
            "class Model(torch.nn.Module):",
            f"    def forward(self{', ' * bool(names)}{names}):",
            f"        return fn({names})",
            "",
            f"program = torch.onnx.export(Model().eval(), inputs(), verbose=False{keywords})",
        ]
        if (providers := self._providers(device)) != [_CPU]:
            session = f"onnxruntime.InferenceSession(model, providers={providers!r})"
            lines.append(f"program.initialize_inference_session(lambda model: {session})")
        lines.append("tested = lambda *args: program(*args)[0]" if single else "tested = program")
        return Script(lines, [] if providers == [_CPU] else ["import onnxruntime"])

    def attachments(
        self, finding: Finding, job: Job, outputs: Sequence[torch.Tensor | None], device: torch.device
    ) -> dict[str, bytes]:
        if not onnx_files.blames_runtime(finding.blame):
            return {}
        model, evidence = self._export(job).model_proto, finding.verdict.evidence
        return onnx_files.write(model, finding.sample.values, outputs, evidence, self._providers(device))

    def _export(self, job: Job) -> Any:
        shapes: dict[str, Any] = (
            {"dynamic_shapes": (_dynamic_shapes(job.case, torch.export.Dim.AUTO),)} if self.dynamic else {}
        )
        return torch.onnx.export(_module([job]), _on_cpu(job), verbose=False, **self._keywords(), **shapes)

    def _keywords(self) -> dict[str, Any]:
        return ({"opset_version": self.opset} if self.opset else {}) | ({} if self.optimize else {"optimize": False})

    def _providers(self, device: torch.device) -> list[str]:
        return self.providers or [f"{device.type.upper()}ExecutionProvider"]

    def _runner(self, model: Any, device: torch.device) -> Callable[..., Any]:
        names = [item.name for item in model.graph.input]
        if self._runtime == "reference":
            return _reference_runner(model, names)
        ort, providers = _onnxruntime(), self._providers(device)
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_cpu_mem_arena = False  # a batch holds a hundred sessions at once
        if self._runtime == "unoptimised":
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if _CPU not in providers:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        per_provider = [
            {"use_tf32": "0", "device_id": str(device.index or 0)} if "CUDA" in p else {} for p in providers
        ]
        session = ort.InferenceSession(model.SerializeToString(), options, providers, per_provider)
        session.disable_fallback()

        def run(*arguments: torch.Tensor) -> list[torch.Tensor]:
            feed = {name: onnx_batch.to_runtime(tensors.snapshot(t)) for name, t in zip(names, arguments, strict=True)}
            return [onnx_batch.from_runtime(value) for value in session.run_with_ort_values(None, feed)]

        return run


def _reference_runner(model: Any, names: Sequence[str]) -> Callable[..., Any]:
    from onnx import checker
    from onnx.reference import ReferenceEvaluator

    checker.check_model(model, full_check=True)  # the evaluator runs invalid models, for which no runtime is to blame
    evaluator = ReferenceEvaluator(model)

    def run(*arguments: torch.Tensor) -> list[torch.Tensor]:
        feed = {name: tensors.snapshot(tensor).numpy() for name, tensor in zip(names, arguments, strict=True)}
        with np.errstate(all="ignore"):
            return [torch.from_numpy(np.array(array)) for array in evaluator.run(None, feed)]

    return run


@functools.cache
def _onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _module(jobs: Sequence[Job]) -> torch.nn.Module:
    cases = [job.case for job in jobs]
    function = source.function(cases, "cpu", operators.callee)

    class Model(torch.nn.Module):
        def forward(self, *arguments: torch.Tensor) -> Any:
            return [[leaf for leaf in tensors.flatten(one) if leaf is not None] for one in function(*arguments)[:-1]]

    model = Model().eval()
    # A user's module must be a child, or its weights are traced as constants of unknown origin.
    for index, call in enumerate(call for case in cases for call in case.calls):
        if isinstance(callee := operators.callee(call.target), torch.nn.Module):
            model.add_module(f"module{index}", callee)
    return model


def _on_cpu(job: Job) -> tuple[torch.Tensor, ...]:
    return tuple(tensors.snapshot(tensor) for tensor in job.example())


def _dynamic_shapes(case: Case, mark: object) -> tuple[dict[int, object], ...]:
    """Every size of 2 or more is a symbol, as the exporter is free to decide."""
    first = case.steps[0].inputs
    return tuple({dim: mark for dim, size in enumerate(item.sizes) if size > 1} for item in first)


def _complex(job: Job) -> bool:
    return any(dtype.is_complex for dtype in (*job.result_dtypes, *(item.dtype for item in job.case.inputs)))


def _refuse_complex(job: Job) -> None:
    if _complex(job):
        raise NotImplementedError("ONNX Runtime has no complex tensors")
