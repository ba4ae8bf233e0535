"""torch.compile. The private parts of Dynamo and Inductor that difftest uses are here, and in `compiled_*`."""

import contextlib
import importlib.util
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from difftest.backends import compiled_batch
from difftest.backends.base import (
    Arguments,
    Backend,
    Build,
    DidNotRun,
    Growing,
    Imitation,
    Job,
    NeedsRebuild,
    Script,
    causes,
    one_thread,
)
from difftest.core import dtypes, internals, loading, source, tensors
from difftest.core.case import Case
from difftest.core.errors import UsageError, unknown
from difftest.core.finding import Finding
from difftest.core.traits import Traits
from difftest.semantics import operators

HANDED_TO_ATEN = "handed to ATen"
_WIDER = "Inductor's skipping of casts to 16 bits"
_CACHES = "the compiler's caches"
# Dynamo gives up after 8 compilations of one function; a sequence of steps may rightly need more.
_RECOMPILE_LIMIT = 256


class Compiled(Backend):
    """`backend`, `mode` and `options` go to `torch.compile`; `autocast` is the dtype to run under."""

    packages = ("triton",)
    tracker = "pytorch/pytorch"
    deliberate = (_WIDER,)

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
        self.traits = Traits(
            dynamic=dynamic,
            batch=24 if dynamic else 48,
            value_sets=64 if dynamic else 36,
            autocast=self.autocast,
        )

    def prepare(self, device: torch.device) -> None:
        self.available(device)
        importlib.import_module("torch._inductor.compile_fx")

    def available(self, device: torch.device) -> None:
        if os.environ.get("TORCHDYNAMO_DISABLE") == "1" or os.environ.get("TORCH_COMPILE_DISABLE") == "1":
            raise UsageError(f"{self.name} cannot run: unset TORCHDYNAMO_DISABLE and TORCH_COMPILE_DISABLE")
        if self.backend != "inductor":
            names = torch.compiler.list_backends(exclude_tags=())
            if isinstance(self.backend, str) and self.backend not in names:
                raise unknown("torch.compile backend or mode", self.backend, names)
            return
        compiler = os.environ.get("CXX", "g++")
        if device.type == "cpu" and not (
            shutil.which(compiler) or ("CXX" not in os.environ and shutil.which("clang++"))
        ):
            raise UsageError(
                f"{self.name} cannot run: Inductor needs a C++ compiler and {compiler} was not found. "
                "Install one (apt install g++), or point CXX at it."
            )
        if device.type == "cuda" and importlib.util.find_spec("triton") is None:
            raise UsageError(f"{self.name} cannot run on {device}: Inductor needs Triton (pip install triton)")

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        if self.backend != "inductor" or any(job.case.own for job in jobs):
            return _Graph(self, jobs, device)
        from torch._functorch import config as autograd
        from torch._inductor import config as inductor

        # No batch is ever built twice, so storing one only costs. Cases that are built alone do use the caches.
        with (
            inductor.patch(fx_graph_cache=False),
            autograd.patch(enable_autograd_cache=False),
            compiled_batch.joined(),
            compiled_batch.quick_indices(),
        ):
            return _Graph(self, jobs, device)

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return _Graph(self, [job], device)

    def imitation(self) -> Imitation | None:
        if self.backend != "inductor" or self.dynamic or self.autocast:
            return None
        try:
            from difftest.backends import compiled_imitation
        except ImportError:  # Inductor's insides have moved; cases are then picked for their novelty alone
            return None
        return compiled_imitation.Inductor().run

    def declines(self, error: BaseException) -> bool:
        # Without `fullgraph` these are graph breaks: the call would run in eager and prove nothing.
        return any(isinstance(cause, (NotImplementedError, *internals.untraceable())) for cause in causes(error))

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        def only(backend: str) -> Compiled:
            return Compiled(backend=backend, dynamic=self.dynamic, autocast=self.autocast)

        def with_option(name: str, value: bool) -> Compiled:
            return Compiled(options=(self.options or {}) | {name: value}, dynamic=self.dynamic, autocast=self.autocast)

        if self.backend != "inductor":
            return ()
        return (
            (_WIDER, with_option("emulate_precision_casts", True)),
            (_CACHES, with_option("fx_graph_cache", False)),  # which AOTAutograd's cache needs too
            ("Inductor", only("aot_eager_decomp_partition")),
            ("Inductor's decompositions", only("aot_eager")),
            ("AOTAutograd", only("eager")),
            ("Dynamo", None),
        )

    def suspects(self, layer: str, finding: Finding) -> bool:
        case = finding.case
        assert case is not None
        if layer == _WIDER:
            leaves = [*(item.dtype for item in case.inputs), *(leaf for call in case.calls for leaf in call.leaves())]
            narrow = bool(self.autocast) or any(leaf is torch.float16 or leaf is torch.bfloat16 for leaf in leaves)
            numbers = finding.kind in ("value", "nonfinite", "gradient")
            return narrow and numbers and len(case.calls) > 1 and len(case.steps) == 1
        return layer != _CACHES or len(case.steps) > 1

    def site(self, finding: Finding, job: Job) -> str:
        return "an entry that an earlier call left" if finding.blame == _CACHES else ""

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
        marks = [f"    torch._dynamo.mark_static({names[index]}, {dims})" for index, dims in _static(case).items()]
        threads = one_thread(device) if self.backend == "inductor" else []  # it writes other code for one thread
        if not (self.dynamic and marks):
            return Script([*threads, f"tested = {compiled}"], imports)
        wrapper = [f"def tested({', '.join(names)}):", *marks, f"    return compiled({', '.join(names)})", ""]
        return Script([*threads, f"compiled = {compiled}", "", *wrapper], imports)

    def run_script(self, path: Path, case: Case) -> None:
        with _cached_under(_start_afresh()):
            super().run_script(path, case)

    def keywords(self, cases: Sequence[Case]) -> dict[str, Any]:
        """For `torch.compile`. A user's own function may break the graph, as it does for them."""
        own = any(case.own for case in cases)
        settings = {key: value for key, value in self.settings().items() if key != "autocast"}
        return settings | {"dynamic": self.dynamic} | ({} if own else {"fullgraph": True})


def _static(case: Case) -> dict[int, list[int]]:
    """By input, the dimensions that a dynamic build is to fix. Dynamo fixes sizes of 0 and 1 anyway."""
    found = {
        index: [dim for dim, size in enumerate(item.sizes) if size > 1 and not case.is_dynamic(index, dim)]
        for index, item in enumerate(case.inputs)
    }
    return {index: dims for index, dims in found.items() if dims}


def _start_afresh() -> str:
    """As in a user's new process, so that a case fails only for what it does itself. Gives a new tag for the caches.

    Dynamo remembers, by position, the float arguments that it once had to fix, and would fix those of later cases.
    """
    from torch._dynamo.symbolic_convert import TensorifyState

    TensorifyState.clear()
    return uuid.uuid4().hex


def _cached_under(tag: str) -> Any:
    """Graphs that are compiled in here meet only each other in the caches."""
    return torch.compiler.config.patch(cache_key_tag=tag)  # type: ignore[attr-defined]


class _Graph(Growing):
    """All the cases in one graph. Slots that are not asked for run on their examples."""

    def __init__(self, backend: Compiled, jobs: Sequence[Job], device: torch.device) -> None:
        self.shared = len(jobs) > 1
        self._backend, self._jobs, self._device = backend, jobs, device
        cases = [job.case for job in jobs]
        # The last result is True only in a trace, which proves on every call that compiled code ran.
        function = source.function(cases, str(device), operators.callee, "torch.compiler.is_compiling()")
        self._tag = _start_afresh()
        self._compiled = torch.compile(function, **backend.keywords(cases))
        self._static = [_static(job.case) if backend.dynamic else {} for job in jobs]
        self._built = False
        self._called: set[str] = set()
        # A lone dynamic case compiles as its steps come, as it would for a user.
        if self.shared or not backend.dynamic:
            self._first_run()

    def _first_run(self) -> None:
        from torch.fx.experimental import _config

        # Equal sizes would share a symbol, and tie cases together that have nothing in common.
        with _config.patch(use_duck_shape=False):  # type: ignore[attr-defined]
            results = tensors.flatten(self._call({}))
        # The backward is compiled on first use, and a case that breaks it must split the batch now.
        outputs = [item for item in results if isinstance(item, torch.Tensor) and item.requires_grad]
        if outputs and any(job.case.requires_grad for job in self._jobs):
            torch.autograd.backward(outputs, [torch.ones_like(output) for output in outputs])
        self._built = self.shared
        if any(job.case.own for job in self._jobs):
            return
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces itself on stderr
        with torch.autograd.profiler.profile(use_kineto=False) as profile:
            self._call({})
        self._called = {event.name.removeprefix("aten::").removesuffix("_") for event in profile.function_events}

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        results = self._grow(arguments) if self._backend.dynamic and not self.shared else self._call(arguments)
        return {slot: results[slot] for slot in arguments}

    def _grow(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        if self._built:
            with contextlib.suppress(NeedsRebuild):
                return self._call(arguments)
        self.growing()
        self._built = False
        results = self._call(arguments)
        # A user's function may break the graph, and would have half run by the time that a guard fails.
        self._built = not self._jobs[0].case.own
        return results

    def notes(self, slot: int) -> Collection[str]:
        stems = {operators.stem(op) for op in self._jobs[slot].case.ops}
        return [HANDED_TO_ATEN] if self._backend.backend == "inductor" and stems <= self._called else []

    def _call(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        flat: list[Any] = []
        for slot in range(len(self._jobs)):
            given = arguments[slot] if slot in arguments else self._jobs[slot].example()
            for index, dims in self._static[slot].items():
                torch._dynamo.mark_static(given[index], dims)
            flat += given
        with self._context():
            *results, traced = self._compiled(*flat)
        if not traced:
            raise DidNotRun("torch.compile ran the function in eager")
        return dict(enumerate(results))

    @contextlib.contextmanager
    def _context(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._backend.autocast:
                stack.enter_context(torch.autocast(self._device.type, self._backend.autocast))
            if not self._built:
                stack.enter_context(torch._dynamo.config.patch(recompile_limit=_RECOMPILE_LIMIT))
                if not self._jobs[0].case.own:  # a user's model is worth finding in their caches
                    stack.enter_context(_cached_under(self._tag))
                yield
                return
            # One case's guard would otherwise compile the whole batch again.
            stack.enter_context(torch.compiler.set_stance("fail_on_recompile"))
            try:
                yield
            except RuntimeError as error:
                if "fail_on_recompile" in str(error):
                    raise NeedsRebuild from None
                raise
