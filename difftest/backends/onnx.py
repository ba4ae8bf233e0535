"""The default ONNX exporter, and ONNX Runtime."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, Literal

import torch

from difftest.backends import onnx_export, onnx_files, onnx_forms, onnx_reference, onnx_runtime
from difftest.backends.base import Backend, Build, Job, Script, Separate
from difftest.backends.onnx_export import Exported, Exporter
from difftest.backends.onnx_runtime import CPU, Session
from difftest.core.case import Case
from difftest.core.finding import Finding
from difftest.core.traits import Traits

Runtime = Literal["default", "unoptimised", "reference"]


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
            batch=32 if dynamic else 96,
            value_sets=64 if dynamic else 8,
        )
        self._exporter = Exporter(opset, optimize, dynamic)
        self._runtime: Runtime = "default"  # another only on the variants that place the blame
        self._provider = providers[0] if providers else CPU  # the one under test

    @classmethod
    def named(cls, name: str, variant: str = "") -> "Onnx":
        """`onnx` or `onnx-dynamic`. The variant lists providers, with commas between."""
        return cls(dynamic=name.endswith("-dynamic"), providers=variant.split(",") if variant else None)

    def settings(self) -> dict[str, Any]:
        usual = {"providers": None, "opset": None, "optimize": True, "dynamic": False}
        return {key: getattr(self, key) for key, value in usual.items() if getattr(self, key) != value}

    def prepare(self, device: torch.device) -> None:
        self.available(device)
        onnx_export.prepare()

    def available(self, device: torch.device) -> None:
        onnx_runtime.require(self.name, (*onnx_export.PACKAGES, "onnxruntime"), self._providers(device))
        self._provider = self._providers(device)[0]  # `layers` is told no device

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        return _Sessions(self, self._exporter.many(jobs), device)

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return _Sessions(self, [self._exporter.one(job)], device)

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        exported = self._exporter.one(job)
        return exported.guarded(self.load(exported.model, device))

    def load(self, model: Any, device: torch.device) -> Callable[..., Any]:
        """An `onnx.ModelProto` as a function of tensors."""
        # No runtime is to blame for what it makes of an invalid model, so there the failure is left to stand.
        if self._runtime == "reference" and onnx_reference.is_valid(model):
            return onnx_reference.runner(model)
        return Session(model.SerializeToString(), self._providers(device), device, self._runtime == "default")

    def declines(self, error: BaseException) -> bool:
        return onnx_export.declines(error) or onnx_runtime.declines(error)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        def variant(runtime: Runtime, optimize: bool = False) -> Onnx:
            made = copy.copy(self)
            made.providers, made._runtime, made._exporter = [CPU], runtime, replace(self._exporter, optimize=optimize)
            return made

        provider = [(self._provider, variant("default", self.optimize))] * (self._provider != CPU)
        return (
            *provider,
            (onnx_export.OPTIMISER, variant("default")),
            (onnx_runtime.OPTIMISER, variant("unoptimised")),
            (onnx_runtime.LAYER, variant("reference")),
            (onnx_export.TRANSLATION, None),
        )

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        lines = self._exporter.script(case)
        if (providers := self._providers(device)) != [CPU]:
            session = f"onnxruntime.InferenceSession(model, providers={providers!r})"
            lines.append(f"program.initialize_inference_session(lambda model: {session})")
        lines.append("tested = lambda *args: program(*args)[0]" if single else "tested = program")
        return Script(lines, [] if providers == [CPU] else ["import onnxruntime"])

    def attachments(
        self, finding: Finding, job: Job, outputs: Sequence[torch.Tensor | None], device: torch.device
    ) -> dict[str, bytes]:
        if not onnx_files.blames_runtime(finding.blame):
            return {}
        model, evidence = self._exporter.one(job).model, finding.verdict.evidence
        remarks = onnx_forms.remarks(job.case)
        return onnx_files.write(model, finding.sample.values, outputs, evidence, self._providers(device), remarks)

    def _providers(self, device: torch.device) -> list[str]:
        return onnx_runtime.providers_for(self.providers, device)


class _Sessions(Separate):
    """A session for each case, so that one which the runtime refuses spoils no other."""

    def __init__(self, backend: Onnx, models: Sequence[Exported | Exception], device: torch.device) -> None:
        self._notes: dict[int, Collection[str]] = {}

        def make(slot: int) -> Callable[..., Any]:
            if isinstance(exported := models[slot], Exception):
                raise exported
            run = backend.load(exported.model, device)
            self._notes[slot] = run.notes if isinstance(run, Session) else ()
            return exported.guarded(run)

        super().__init__(make)
        for slot in range(len(models)):
            self.prepare(slot)

    def notes(self, slot: int) -> Collection[str]:
        return self._notes.get(slot, ())
