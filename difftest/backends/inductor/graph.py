"""Builds and runs cases with `torch.compile`. The private settings of Dynamo and Inductor that this needs are here."""

import contextlib
import importlib
import itertools
import logging
import os
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch

from difftest.backends import first_calls
from difftest.backends.builds import Arguments, Growing, Job
from difftest.backends.errors import DidNotRun, NeedsRebuild
from difftest.backends.inductor import batching, contexts
from difftest.core.case import Case
from difftest.core.errors import text_of
from difftest.core.runtime.children import logged
from difftest.core.summary import HANDED_TO_ATEN
from difftest.core.text import source
from difftest.semantics import operators

_log = logging.getLogger(__name__)
# Dynamo gives up after 8 compilations of one function; a sequence of steps may rightly need more.
_RECOMPILE_LIMIT = 256


def compile_modes() -> list[str]:
    return list(importlib.import_module("torch._inductor").list_mode_options())


def import_inductor() -> None:
    importlib.import_module("torch._inductor.compile_fx")


def generates_code_for(device: torch.device) -> bool:
    from torch._inductor.codegen import common

    common.init_backend_registration()
    return common.get_scheduling_for_device(device.type) is not None


def _replays_cuda_graphs(keywords: Mapping[str, Any]) -> bool:
    from torch._inductor import config, list_mode_options

    options = list_mode_options().get(keywords.get("mode", "default"), {}) | keywords.get("options", {})
    options = {name.replace("-", "_"): value for name, value in options.items()}
    return keywords.get("backend") == "cudagraphs" or bool(options.get("triton.cudagraphs", config.triton.cudagraphs))


@contextlib.contextmanager
def short_cuts() -> Iterator[None]:
    """Makes Inductor build a batch faster. No batch is ever built twice, so caching one only costs time."""
    from torch._functorch import config as autograd
    from torch._inductor import config as inductor

    uncached = inductor.patch(fx_graph_cache=False)
    with (
        uncached,
        autograd.patch(enable_autograd_cache=False),
        batching.joined(),
        batching.quick_indices(),
        batching.no_housekeeping(),
    ):
        yield


def fails_on_fake_tensors(job: Job) -> bool:
    """Dynamo first runs each call on fake tensors, and gives up on one that fails there."""
    from torch._dispatch.python import enable_python_dispatcher
    from torch._subclasses import fake_tensor
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    mode = fake_tensor.FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)
    given = [mode.from_tensor(tensor) for tensor in job.example()]
    try:
        with mock.patch.object(fake_tensor.log, "disabled", True), mode, enable_python_dispatcher():
            operators.execute(job.case, given, torch.device("cpu"))
    except Exception as error:
        _log.debug("fake tensors refuse a call of %s: %s", job.case.ops, error)
        return True
    return False


def static_dimensions(case: Case) -> dict[int, list[int]]:
    """The dimensions of each input that a dynamic build is to fix. Dynamo fixes sizes of 0 and 1 anyway."""
    found = {
        index: [dim for dim, size in enumerate(item.sizes) if size > 1 and not case.is_dynamic(index, dim)]
        for index, item in enumerate(case.inputs)
    }
    return {index: dims for index, dims in found.items() if dims}


def start_afresh() -> str:
    """Makes Dynamo forget earlier cases, as in a user's new process, and returns a new tag for the caches.

    Dynamo remembers, by position, the float arguments that it once had to fix, and would fix those of later cases.
    """
    from torch._dynamo.symbolic_convert import TensorifyState

    TensorifyState.clear()
    return uuid.uuid4().hex


def recompiling() -> Any:
    """A context in which Dynamo compiles again whenever a guard fails."""
    return torch._dynamo.config.patch(recompile_limit=_RECOMPILE_LIMIT)


def cached_under(tag: str) -> Any:
    """A context whose graphs share cache entries only with graphs of the same tag."""
    return torch.compiler.config.patch(cache_key_tag=tag)  # type: ignore[attr-defined]


@contextlib.contextmanager
def _transforms_left() -> Iterator[None]:
    """A graph enters and leaves transforms in plain calls, so an error between them would leave the process inside."""
    from torch._functorch import eager_transforms

    functorch, forward_ad = torch._C._functorch, torch.autograd.forward_ad
    depth, level = functorch.get_dynamic_layer_stack_depth(), forward_ad._current_level
    nesting = eager_transforms.JVP_NESTING
    hooks = torch._C._autograd._saved_tensors_hooks_is_enabled()  # type: ignore[attr-defined]
    try:
        yield
    except Exception:
        functorch.pop_dynamic_layer_stack_and_undo_to_depth(depth)
        if level < 0:
            with logged(RuntimeError):  # no level was open
                torch._C._exit_dual_level(0)
        if hooks:
            torch._C._autograd._saved_tensors_hooks_enable()
        forward_ad._current_level, eager_transforms.JVP_NESTING = level, nesting
        raise


class Graph(Growing):
    """A batch compiled as one function, with `keywords`. Slots that are not asked for run on their examples."""

    def __init__(self, jobs: Sequence[Job], device: torch.device, keywords: dict[str, Any], autocast: Any) -> None:
        self.shared = len(jobs) > 1
        self._jobs, self._device, self._autocast = jobs, device, autocast
        self._dynamic, self._inductor = keywords["dynamic"], keywords.get("backend", "inductor") == "inductor"
        self.reuses_outputs = device.type != "cpu" and _replays_cuda_graphs(keywords)
        self._contexts = contexts.Contexts(jobs, device)
        cases = self._contexts.cases
        # The last result is True only in a trace, which proves on every call that compiled code ran.
        function = source.function(cases, str(device), operators.callee, "torch.compiler.is_compiling()")
        self._tag = start_afresh()
        self._compiled = torch.compile(function, **keywords)
        self._static = [static_dimensions(job.case) if self._dynamic else {} for job in jobs]
        self._built = False  # once true, a call that would compile again raises `NeedsRebuild`
        self._called: set[str] = set()
        self._to_profile = False
        # A lone dynamic case compiles as its steps come, as it would for a user.
        if self.shared or not self._dynamic:
            with contexts.switched_on(self._contexts.shared.settings):  # which the backward is built under too
                self._first_run()

    def _first_run(self) -> None:
        from torch.fx.experimental import _config

        def call(arguments: Mapping[int, Arguments]) -> dict[int, Any]:
            # Equal sizes would share a symbol, and tie cases together that have nothing in common.
            with _config.patch(use_duck_shape=False):  # type: ignore[attr-defined]
                return self._call(arguments)

        self._contexts.earlier_calls(lambda: call({}))
        # The backward is compiled on first use, and a case that breaks it must split the batch now.
        self.first_calls = first_calls.watched(self._jobs, self._device, call)
        self._built = self.shared
        singles = any(len(job.case.calls) == 1 for job in self._jobs)
        self._to_profile = self._inductor and singles and not any(job.case.own for job in self._jobs)

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        if self._dynamic and not self.shared:
            results = self._grow(arguments)
        else:
            results = self._profiled(arguments) if self._to_profile else self._call(arguments)
        return {slot: results[slot] for slot in arguments}

    def _profiled(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        """Notes which of ATen's kernels run. The first call would not do, since compiling runs them too."""
        self._to_profile = False
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces itself on stderr
        with torch.autograd.profiler.profile(use_kineto=False) as profile:
            results = self._call(arguments)
        self._called = {event.name.removeprefix("aten::").removesuffix("_") for event in profile.function_events}
        return results

    def _grow(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        if self._built:
            try:
                return self._call(arguments)
            except NeedsRebuild:
                _log.debug("compiling again, since a guard refused these arguments")
        self.growing()
        self._built = False
        results = self._call(arguments)
        # A user's function may break the graph, and would have half run by the time that a guard fails.
        self._built = not self._jobs[0].case.own
        return results

    def notes(self, slot: int) -> Collection[str]:
        stems = {operators.stem(op) for op in self._jobs[slot].case.ops}
        return [HANDED_TO_ATEN] if self._inductor and stems <= self._called else []

    def _call(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        every: list[Arguments] = []
        for slot in range(len(self._jobs)):
            given = arguments[slot] if slot in arguments else self._jobs[slot].example()
            for index, dims in self._static[slot].items():
                torch._dynamo.mark_static(given[index], dims)
            every.append(given)
        if self.reuses_outputs:  # or a call whose backward never ran would keep its memory for good
            torch.compiler.cudagraph_mark_step_begin()
        with self._context(), self._contexts.entered(every):
            *results, traced = self._compiled(*itertools.chain.from_iterable(every))
        if not traced:
            raise DidNotRun("torch.compile ran the function in eager")
        return dict(enumerate(results))

    @contextlib.contextmanager
    def _context(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if any(job.case.transform for job in self._jobs):
                stack.enter_context(_transforms_left())
            if self._autocast:
                stack.enter_context(torch.autocast(self._device.type, self._autocast))
            if not self._built:
                stack.enter_context(recompiling())
                if not self._jobs[0].case.own:  # a user's model is worth finding in their caches
                    stack.enter_context(cached_under(self._tag))
                yield
                return
            # One case's guard would otherwise compile the whole batch again.
            stack.enter_context(torch.compiler.set_stance("fail_on_recompile"))
            try:
                yield
            except RuntimeError as error:
                if "fail_on_recompile" in text_of(error):
                    raise NeedsRebuild from None
                raise
