"""The `compiled-triton` backends: Inductor's code for a GPU, tested on a machine that has none."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from difftest.backends.base import Backend, Script
from difftest.backends.builds import Arguments, Build, Growing, Job
from difftest.backends.errors import NeedsRebuild, attempt, unless_failed
from difftest.backends.inductor.compiled import Compiled
from difftest.backends.triton import h100, launches
from difftest.core.case import Case
from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.outcome import Outcome

NO_KERNEL = "compiled for a GPU, but no Triton kernel ran; this was not seen on a GPU"
# In a search, the steps of a dynamic case that would need more compilations than this are dropped.
_MOST_COMPILATIONS = 3
_OTHER_BLOCKS = "a block size that only coordinate_descent_tuning would pick"
_NEEDS_A_GPU = "# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none."


class CompiledTriton(Backend):
    """`torch.compile` with Inductor's `options`, for an H100. Its kernels run in the interpreter, on CPU tensors."""

    packages = ("triton",)
    tracker = Compiled.tracker
    deliberate = Compiled.deliberate
    needs_backward = True
    stands_in_for = "cuda"

    def __init__(self, *, options: Mapping[str, Any] | None = None, dynamic: bool = False) -> None:
        self.options, self.dynamic = dict(options) if options else None, dynamic
        self.name = "compiled-triton-dynamic" if dynamic else "compiled-triton"
        inductors = {name: value for name, value in (options or {}).items() if name != h100.OTHER_BLOCKS}
        self._real = Compiled(options=inductors, dynamic=dynamic)
        self._here = Compiled(backend=h100.inductor_for_h100, options=options, dynamic=dynamic)
        # Cases share no build: Triton compiles each kernel by itself, and one bad address would fail them all.
        # It gets no invalid calls, since what eager refuses on the CPU says little of what it refuses on a GPU.
        self.traits = replace(
            self._real.traits, batch=2, value_sets=16, contexts=frozenset(), transforms=frozenset(), validates=False
        )

    @classmethod
    def named(cls, name: str, variant: str = "") -> Backend:
        super().named(name, variant)
        return cls(dynamic=name.endswith("-dynamic"))

    def available(self, device: torch.device) -> None:
        launches.require(self.name)
        if device.type != "cpu":
            raise UsageError(f"{self.name} runs on the CPU. On {device}, {self._real.name} runs the same kernels.")
        self._here.available(device)

    def prepare(self, device: torch.device) -> None:
        self.available(device)
        self._here.prepare(device)

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        build = self.build([job], device)
        return lambda *arguments: build.run({0: arguments})[0]

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        return _Apart([attempt(self._here.build_alone, job, device) for job in jobs])

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return self._here.build_alone(job, device)

    @contextlib.contextmanager
    def running(self, inputs: Sequence[torch.Tensor], patient: bool) -> Iterator[Sequence[str]]:
        with launches.interpreted(inputs) as notes:
            yield notes
            notes[:] = notes[:1] or [NO_KERNEL]

    def declines(self, error: BaseException) -> bool:
        return self._real.declines(error)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        def here(real: Backend | None) -> Backend | None:
            if isinstance(real, Compiled) and real.backend == "inductor":
                return CompiledTriton(options=real.options, dynamic=self.dynamic)
            return real

        usual_blocks = CompiledTriton(options={**(self.options or {}), h100.OTHER_BLOCKS: False}, dynamic=self.dynamic)
        return [(_OTHER_BLOCKS, usual_blocks), *((name, here(real)) for name, real in self._real.layers())]

    def suspects(self, layer: str, finding: Finding) -> bool:
        return self._real.suspects(layer, finding)

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        if device.type == "cpu":
            return self._here.script(case, device, single)
        script = self._real.script(case, device, single)
        return replace(script, lines=[_NEEDS_A_GPU, *script.lines])

    def run_script(self, path: Path, case: Case) -> None:
        self._here.run_script(path, case)

    def notes(self) -> Sequence[str]:
        return ["Inductor's kernels for an H100 were compiled for it and interpreted on the CPU; none ran on a GPU"]


class _Apart(Growing):
    """A build of its own for each case. One that failed raises its error when it is run."""

    def __init__(self, builds: Sequence[Build | Exception]) -> None:
        self._builds = builds
        self._compilations_left = [_MOST_COMPILATIONS for _ in builds]

    def _growing(self, slot: int) -> None:
        if not self._compilations_left[slot]:
            raise NeedsRebuild
        self._compilations_left[slot] -= 1
        self.growing()

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        results = {}
        for slot, given in arguments.items():
            build = unless_failed(self._builds[slot])
            if isinstance(build, Growing):
                build.growing = functools.partial(self._growing, slot)
            results[slot] = build.run({0: given})[0]
        return results

    def first_call(self, slot: int) -> Outcome | None:
        build = self._builds[slot]
        return build.first_call(0) if isinstance(build, Build) else None
