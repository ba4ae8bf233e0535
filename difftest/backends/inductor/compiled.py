"""The `compiled` backends: their settings, their layers for placing the blame, and their reproducers."""

import contextlib
import functools
import importlib.util
import logging
import os
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from difftest.backends.base import Backend, Imitation, Script, one_thread
from difftest.backends.builds import Build, Job, Retry, Stage
from difftest.backends.errors import causes
from difftest.backends.inductor import contexts, graph, rewrites, sites, stages
from difftest.core import dtypes
from difftest.core.case import Case
from difftest.core.context.data import Kind
from difftest.core.errors import UsageError, unknown
from difftest.core.finding import Finding
from difftest.core.runtime import internals
from difftest.core.summary import Rewrite
from difftest.core.text import source
from difftest.core.traits import Traits
from difftest.core.transform import MODES
from difftest.core.user_code import loading

_log = logging.getLogger(__name__)
_WIDER = "Inductor's skipping of casts to 16 bits"
# Two shortcuts of Inductor's Triton code, each with the option that switches it off.
FLUSHING = "Triton's flushing of subnormal numbers"
DIVISION = "Triton's approximate division"
TRITON_SHORTCUTS = {FLUSHING: "eager_numerics.disable_ftz", DIVISION: "eager_numerics.division_rounding"}
_NUMBERS = ("value", "nonfinite", "gradient")
_AUTOGRAD, _DYNAMO = "AOTAutograd", "Dynamo"
_CACHES = "the compiler's caches"
_INDUCTOR, _DECOMPOSITIONS = "Inductor", "Inductor's decompositions"


class Compiled(Backend):
    """`torch.compile`, which is given `backend`, `mode` and `options`. `autocast` is the dtype to run under."""

    packages = ("triton",)
    tracker = "pytorch/pytorch"
    deliberate = (_WIDER, *TRITON_SHORTCUTS)
    needs_backward = True

    def __init__(
        self,
        *,
        backend: str | Callable[..., Any] = "inductor",
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
        dynamic: bool = False,
        autocast: torch.dtype | str | None = None,
    ) -> None:
        self.backend, self.mode, self.dynamic = backend, mode, dynamic
        self.options = dict(options) if options else None
        self.autocast = None if autocast is None else dtypes.parse(autocast)
        variant = mode if backend == "inductor" else getattr(backend, "__name__", str(backend))
        self.name = ("compiled-dynamic" if dynamic else "compiled") + (f":{variant}" if variant else "")
        batch, sets = (24, 64) if dynamic else (48, 36)
        kinds = frozenset(() if dynamic else Kind) - ({Kind.AUTOCAST} if self.autocast else set())
        self.traits = Traits(
            dynamic=dynamic,
            batch=batch,
            value_sets=sets,
            autocast=self.autocast,
            containers=True,
            contexts=kinds,
            validates=True,
            # A compiled backward cannot be differentiated again, and Dynamo does not trace `torch.autograd.grad`.
            transforms=frozenset(MODES) - {"double_backward"},
        )

    def prepare(self, device: torch.device) -> None:
        self.available(device)
        graph.import_inductor()

    def available(self, device: torch.device) -> None:
        if os.environ.get("TORCHDYNAMO_DISABLE") == "1" or os.environ.get("TORCH_COMPILE_DISABLE") == "1":
            raise UsageError(f"{self.name} cannot run: unset TORCHDYNAMO_DISABLE and TORCH_COMPILE_DISABLE")
        if self.backend != "inductor":
            names = torch.compiler.list_backends(exclude_tags=())
            if isinstance(self.backend, str) and self.backend not in names:
                raise unknown("torch.compile backend or mode", self.backend, names)
            return
        compiler = os.environ.get("CXX", "g++")
        found = shutil.which(compiler) or ("CXX" not in os.environ and shutil.which("clang++"))
        if device.type == "cpu" and not found:
            raise UsageError(
                f"{self.name} cannot run: Inductor needs a C++ compiler and {compiler} was not found. "
                "Install one (apt install g++), or point CXX at it."
            )
        if device.type == "cuda" and importlib.util.find_spec("triton") is None:
            raise UsageError(f"{self.name} cannot run on {device}: Inductor needs Triton (pip install triton)")
        if device.type not in ("cpu", "cuda") and not graph.generates_code_for(device):
            raise UsageError(f"{self.name} cannot run on {device}: no code generator for it is registered in Inductor")

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        cases = [job.case for job in jobs]
        plain = self.backend != "inductor" or any(case.own for case in cases)
        seen = rewrites.Seen()
        with contextlib.ExitStack() as stack:
            if not plain:
                stack.enter_context(graph.short_cuts())
                seen = stack.enter_context(rewrites.watched())
            build = graph.Graph(jobs, device, self.keywords(cases), self.autocast)
        build.reached = seen.by_case
        return build

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return graph.Graph([job], device, self.keywords([job.case]), self.autocast)

    def imitation(self) -> Imitation | None:
        if self.backend != "inductor" or self.dynamic or self.autocast:
            return None
        try:
            from difftest.backends.inductor import screening
        except ImportError as error:
            _log.info("cases are not screened, since this torch's Inductor has changed: %s", error)
            return None
        return screening.Inductor().run

    def refuses_early(self, job: Job) -> bool:
        # A user's function may break the graph where fake tensors give up, and then carries on.
        return not (job.case.own or self.autocast) and graph.fails_on_fake_tensors(job)

    def stages(self) -> Sequence[Stage]:
        # A subclass is there for the code that it generates, and its earlier stages would only repeat these.
        staged = type(self) is Compiled and self.backend == "inductor" and not self.dynamic
        return (stages.AOT_EAGER, stages.GRAPH_PASSES) if staged else ()

    def rewrites(self, device: torch.device) -> Collection[Rewrite]:
        return rewrites.registered(device)

    def declines(self, error: BaseException) -> bool:
        # Without `fullgraph` these are graph breaks: the call would run in eager and prove nothing.
        return any(isinstance(cause, (NotImplementedError, *internals.untraceable())) for cause in causes(error))

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        if self.backend != "inductor":
            return ()
        alike, options = functools.partial(Compiled, dynamic=self.dynamic, autocast=self.autocast), self.options or {}
        return (
            (_WIDER, alike(options=options | {"emulate_precision_casts": True})),
            (_CACHES, alike(options=options | {"fx_graph_cache": False})),  # which AOTAutograd's cache needs too
            *((name, alike(options=options | {option: True})) for name, option in TRITON_SHORTCUTS.items()),
            (_INDUCTOR, alike(backend="aot_eager_decomp_partition")),
            (_DECOMPOSITIONS, alike(backend="aot_eager")),
            (_AUTOGRAD, alike(backend="eager")),
            (_DYNAMO, None),
        )

    def suspects(self, layer: str, finding: Finding) -> bool:
        case = finding.observed.case
        assert case is not None
        if layer == _WIDER:
            leaves = [*(item.dtype for item in case.inputs), *(leaf for call in case.calls for leaf in call.leaves())]
            casts = bool(self.autocast) or case.context.casts
            narrow = casts or any(leaf is torch.float16 or leaf is torch.bfloat16 for leaf in leaves)
            return narrow and finding.kind in _NUMBERS and len(case.calls) > 1 and len(case.steps) == 1
        if layer in TRITON_SHORTCUTS:
            return self.runs_triton(finding) and finding.kind in _NUMBERS and len(case.steps) == 1
        return layer != _CACHES or len(case.steps) > 1 or case.context.change is not None

    def runs_triton(self, finding: Finding) -> bool:
        """Whether the finding's case was built into Triton kernels."""
        return finding.fingerprint.device in ("cuda", "xpu")

    def site(self, finding: Finding, job: Job) -> str:
        if job.case.context.change and finding.analysis.blame == _DYNAMO and finding.kind != "error":
            return "a guard that is missing"
        cached = "an entry that an earlier call left" if finding.analysis.blame == _CACHES else ""
        return sites.of_a_late_write(finding) or cached

    def bisect(self, finding: Finding, retry: Retry) -> str:
        searches: dict[str, Callable[[Retry], str]] = {_DECOMPOSITIONS: sites.in_decompositions}
        case = finding.observed.case
        assert case is not None
        searches[_INDUCTOR] = functools.partial(sites.in_inductor, case)
        if finding.kind == "gradient" and (self.autocast or case.context.autocast):
            searches[_AUTOGRAD] = sites.in_autograd
        search = searches.get(finding.analysis.blame)
        return search(retry) if search else ""

    def locate(self, finding: Finding, retry: Retry, suspects: Collection[str]) -> str:
        return sites.unreduced(finding, retry, suspects) if self.stages() else ""

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        keywords = self.keywords([case])
        text = [f"{key}={value!r}" for key, value in keywords.items() if key != "backend" or isinstance(value, str)]
        imports: list[str] = []
        if callable(self.backend):
            imports, name = loading.script_for(self.backend)
            text.append(f"backend={name}")
        compiled = f"torch.compile(fn, {', '.join(text)})"
        if self.autocast:
            compiled = f"torch.autocast({device.type!r}, {self.autocast})({compiled})"
        names = source.parameter_names(case)
        static = graph.static_dimensions(case)
        marks = [f"    torch._dynamo.mark_static({names[index]}, {dims})" for index, dims in static.items()]
        threads = one_thread(device) if self.backend == "inductor" else []  # Inductor's code depends on the count
        if case.context:
            own = contexts.script(case, device, ", ".join(text), self.autocast)
            return Script([*threads, *own.lines], [*imports, *own.imports])
        if not (self.dynamic and marks):
            return Script([*threads, f"tested = {compiled}"], imports)
        wrapper = [f"def tested({', '.join(names)}):", *marks, f"    return compiled({', '.join(names)})", ""]
        return Script([*threads, f"compiled = {compiled}", "", *wrapper], imports)

    def run_script(self, path: Path, case: Case) -> None:
        with graph.cached_under(graph.start_afresh()), contexts.switched_on(case.context.settings):
            super().run_script(path, case)

    def keywords(self, cases: Sequence[Case]) -> dict[str, Any]:
        """The arguments for `torch.compile`. A user's own function may break the graph, as it does for the user."""
        breaks = any(case.own or case.context.breaks for case in cases)
        settings = {key: value for key, value in self.settings().items() if key != "autocast"}
        return settings | {"dynamic": self.dynamic} | ({} if breaks else {"fullgraph": True})
