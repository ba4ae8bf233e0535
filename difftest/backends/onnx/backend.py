"""The `onnx` backends: the default ONNX exporter, then ONNX Runtime."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from difftest.backends.base import Backend, Script
from difftest.backends.builds import Build, Built, Job
from difftest.backends.errors import attempt
from difftest.backends.onnx import attachments, evaluator, exporting, rewrites, runtime, single_nodes, sites
from difftest.backends.onnx.base import VALUES_ONLY, Exporting, Models
from difftest.backends.onnx.exporting import Exported, Exporter
from difftest.backends.onnx.runtime import CPU, Session
from difftest.core.case import Case
from difftest.core.context import code
from difftest.core.context.data import Kind
from difftest.core.finding import Finding
from difftest.core.summary import Rewrite
from difftest.core.text import source

_log = logging.getLogger(__name__)
# A batch's sessions live at once, and on an accelerator each has library handles and an arena of its own.
_MOST_ON_A_DEVICE = 32


class Onnx(Exporting):
    """ONNX Runtime on `providers`, by default the device's own. `opset` and `optimize` go to the exporter."""

    packages = ("onnx", "onnxscript", "onnxruntime", "onnxruntime-gpu")
    tracker = "pytorch/pytorch"
    deliberate = (sites.ATTRIBUTE,)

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
        batch, value_sets = (32, 64) if dynamic else (96, 8)
        self.traits = replace(VALUES_ONLY, dynamic=dynamic, scalars=False, batch=batch, value_sets=value_sets)
        self.traits = replace(self.traits, contexts=frozenset(() if dynamic else [Kind.WEIGHTS]))
        self._exporter = Exporter(opset, optimize, dynamic)
        self._provider = providers[0] if providers else CPU  # the one under test

    @classmethod
    def named(cls, name: str, variant: str = "") -> "Onnx":
        """`onnx` or `onnx-dynamic`. The variant lists providers, with commas between."""
        return cls(dynamic=name.endswith("-dynamic"), providers=variant.split(",") if variant else None)

    def available(self, device: torch.device) -> None:
        runtime.require(self.name, (*exporting.PACKAGES, "onnxruntime"), self._providers(device))
        self._provider = self._providers(device)[0]  # `layers` is told no device
        if self._provider != CPU:
            self.traits = replace(self.traits, batch=min(self.traits.batch, _MOST_ON_A_DEVICE))

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        exports = self._exporter.batch(jobs)
        build = Models(self, exports, device)
        # Telling takes a second session, which is too much for a user's whole model.
        if self._providers(device) == [CPU] and not any(job.case.own for job in jobs):
            found = ((slot, export) for slot, export in enumerate(exports) if isinstance(export, Exported))
            build.reached = {slot: rewrites.reached(export) for slot, export in found}
        return build

    def rewrites(self, device: torch.device) -> Collection[Rewrite]:
        return rewrites.registered()

    def load_all(self, models: Mapping[int, Any], device: torch.device) -> dict[int, Built]:
        return {slot: attempt(self.load, model, device) for slot, model in models.items()}

    def load(self, model: Any, device: torch.device) -> Callable[..., Any]:
        """An `onnx.ModelProto` as a function of tensors."""
        return Session(model.SerializeToString(), self._providers(device), device)

    def declines(self, error: BaseException) -> bool:
        return exporting.declines(error) or runtime.declines(error)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        on_cpu = Onnx(providers=[CPU], opset=self.opset, optimize=self.optimize, dynamic=self.dynamic)
        provider = [] if self._provider == CPU else [(self._provider, on_cpu)]
        below = [(name, _Without(self, name)) for name in (exporting.OPTIMISER, runtime.OPTIMISER, runtime.LAYER)]
        return (*provider, *below, (exporting.TRANSLATION, None))

    def site(self, finding: Finding, job: Job) -> str:
        plain = replace(self._exporter, optimize=False)
        blame, evidence = finding.analysis.blame, finding.observed.verdict.evidence
        if blame == exporting.OPTIMISER:
            return sites.rewrite(plain.model(job), job.example())
        if blame == runtime.OPTIMISER:
            return sites.transformer(self._exporter.model(job), job.example())
        if finding.kind == "dtype":
            return sites.lost_cast(self._exporter.model, job, evidence.position)
        if blame == runtime.LAYER and finding.kind != "error":
            return sites.kernel(self._exporter.model(job), job.example())
        if blame == exporting.TRANSLATION and finding.kind in ("value", "nonfinite"):
            return sites.narrow_number(plain.model(job), job, evidence)
        return ""

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        lines = self._exporter.script(case)
        if (providers := self._providers(device)) != [CPU]:
            session = runtime.session_text("model", providers)
            lines.append(f"program.initialize_inference_session(lambda model: {session})")
        if constants := case.context.constants:
            every, taken = source.parameter_names(case), code.split_names(case, constants)[1]
            lines.append(f"tested = lambda {', '.join(every)}: program({', '.join(taken)}){'[0]' if single else ''}")
        else:
            lines.append("tested = lambda *args: program(*args)[0]" if single else "tested = program")
        return Script(lines, [] if providers == [CPU] else ["import onnxruntime"])

    def run_script(self, path: Path, case: Case) -> None:
        with self._exporter.lent_tables(case):
            super().run_script(path, case)

    def attachments(
        self, finding: Finding, job: Job, outputs: Sequence[torch.Tensor | None], device: torch.device
    ) -> dict[str, bytes]:
        providers, observed = self._providers(device), finding.observed
        # A blame that is undecided lists several layers. The first of them counts here.
        if not finding.analysis.blame.startswith((providers[0], runtime.OPTIMISER, runtime.LAYER)):
            return {}
        model, remarks = self._exporter.alone(job).model, single_nodes.remarks(job.case)
        return attachments.write(model, observed.sample.values, outputs, observed.verdict.evidence, providers, remarks)

    def _providers(self, device: torch.device) -> list[str]:
        return runtime.providers_for(self.providers, device)


class _Without(Onnx):
    """`whole` on the CPU, with `layer` and the layers above it switched off. It serves only to place the blame."""

    def __init__(self, whole: Onnx, layer: str) -> None:
        super().__init__(providers=[CPU], opset=whole.opset, optimize=False, dynamic=whole.dynamic)
        self._optimising, self._layer = whole._exporter, layer

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        return Models(self, list(map(self._loadable, jobs, self._exporter.batch(jobs))), device)

    def _loadable(self, job: Job, plain: Exported | Exception) -> Exported | Exception:
        """The unoptimised model, unless ONNX Runtime can load only the optimised one."""
        if isinstance(plain, Exception) or not isinstance(error := attempt(runtime.on_cpu, plain.model), Exception):
            return plain
        _log.info("placing the blame on the optimised model, since the plain one does not load: %s", error)
        (optimised,) = self._optimising.batch([job])
        return optimised if isinstance(optimised, Exported) else plain

    def load(self, model: Any, device: torch.device) -> Callable[..., Any]:
        if self._layer == runtime.LAYER:
            return evaluator.instead_of(lambda: runtime.on_cpu(model, optimise=False), model)
        return runtime.on_cpu(model, optimise=self._layer == exporting.OPTIMISER)
