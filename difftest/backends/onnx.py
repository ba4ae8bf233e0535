"""The default ONNX exporter, and ONNX Runtime."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from difftest.backends import onnx_export, onnx_files, onnx_forms, onnx_reference, onnx_runtime, onnx_sites
from difftest.backends.base import Backend, Build, Job, Script, Separate
from difftest.backends.onnx_export import Exported, Exporter
from difftest.backends.onnx_runtime import CPU, Session
from difftest.core import tensors
from difftest.core.case import Case
from difftest.core.finding import Finding
from difftest.core.traits import Traits


class Onnx(Backend):
    """`providers` are ONNX Runtime's, by default the device's own. `opset` and `optimize` are the exporter's."""

    packages = ("onnx", "onnxscript", "onnxruntime", "onnxruntime-gpu")
    tracker = "pytorch/pytorch"
    deliberate = (onnx_sites.ATTRIBUTE,)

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
            scalars=False,
            batch=32 if dynamic else 96,
            value_sets=64 if dynamic else 8,
        )
        self._exporter = Exporter(opset, optimize, dynamic)
        self._provider = providers[0] if providers else CPU  # the one under test

    @classmethod
    def named(cls, name: str, variant: str = "") -> "Onnx":
        """`onnx` or `onnx-dynamic`. The variant lists providers, with commas between."""
        return cls(dynamic=name.endswith("-dynamic"), providers=variant.split(",") if variant else None)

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
        return Session(model.SerializeToString(), self._providers(device), device)

    def declines(self, error: BaseException) -> bool:
        return onnx_export.declines(error) or onnx_runtime.declines(error)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        on_cpu = Onnx(providers=[CPU], opset=self.opset, optimize=self.optimize, dynamic=self.dynamic)
        return (
            *[(self._provider, on_cpu)] * (self._provider != CPU),
            (onnx_export.OPTIMISER, _Unoptimised(self)),
            (onnx_runtime.OPTIMISER, _Literal(self)),
            (onnx_runtime.LAYER, _Evaluated(self)),
            (onnx_export.TRANSLATION, None),
        )

    def site(self, finding: Finding, job: Job) -> str:
        plain = replace(self._exporter, optimize=False)
        if finding.blame == onnx_export.OPTIMISER:
            return onnx_sites.rewrite(plain.model(job), job.example())
        if finding.blame == onnx_runtime.OPTIMISER:
            return onnx_sites.transformer(self._exporter.model(job), job.example())
        if finding.kind == "dtype":
            return onnx_sites.lost_cast(self._exporter.model, job, finding.verdict.evidence.position)
        if finding.blame == onnx_runtime.LAYER and finding.kind != "error":
            return onnx_sites.kernel(self._exporter.model(job), job.example())
        if finding.blame == onnx_export.TRANSLATION and finding.kind in ("value", "nonfinite"):
            return onnx_sites.narrow_number(plain.model(job), job, finding.verdict.evidence)
        return ""

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        lines = self._exporter.script(case)
        if (providers := self._providers(device)) != [CPU]:
            session = f"onnxruntime.InferenceSession(model, providers={providers!r})"
            lines.append(f"program.initialize_inference_session(lambda model: {session})")
        lines.append("tested = lambda *args: program(*args)[0]" if single else "tested = program")
        return Script(lines, [] if providers == [CPU] else ["import onnxruntime"])

    def run_script(self, path: Path, case: Case) -> None:
        with self._exporter.lent_tables(case):
            super().run_script(path, case)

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


class _Unoptimised(Onnx):
    """On the CPU, without the exporter's optimiser. It and its subclasses serve only to place the blame."""

    def __init__(self, whole: Onnx) -> None:
        super().__init__(providers=[CPU], opset=whole.opset, optimize=False, dynamic=whole.dynamic)
        self._whole = whole._exporter

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        return _Sessions(self, list(map(self._loadable, jobs, self._exporter.many(jobs))), device)

    def _loadable(self, job: Job, plain: Exported | Exception) -> Exported | Exception:
        """Where only the optimised model loads, the layers below are questioned on that one."""
        try:
            if isinstance(plain, Exported):
                Session(plain.model.SerializeToString(), [CPU], tensors.CPU)
        except Exception:
            (optimised,) = self._whole.many([job])
            return optimised if isinstance(optimised, Exported) else plain
        return plain


class _Literal(_Unoptimised):
    """Without ONNX Runtime's optimiser either."""

    def load(self, model: Any, device: torch.device) -> Callable[..., Any]:
        return Session(model.SerializeToString(), [CPU], device, optimise=False)


class _Evaluated(_Unoptimised):
    """Without ONNX Runtime."""

    def load(self, model: Any, device: torch.device) -> Callable[..., Any]:
        return onnx_reference.instead_of(lambda: Session(model.SerializeToString(), [CPU], device, False), model)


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
