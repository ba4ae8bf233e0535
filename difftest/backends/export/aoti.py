"""The `aoti` backend: an exported program, compiled ahead of time into a package, and loaded from it."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends.base import Backend, Script, one_thread
from difftest.backends.builds import Build, Job
from difftest.backends.export import aoti_batching
from difftest.backends.export.backend import INFERENCE, Export, FromExport
from difftest.backends.inductor.compiled import Compiled
from difftest.core.case import Case
from difftest.core.errors import UsageError
from difftest.core.finding import Finding


class Aoti(FromExport):
    """AOTInductor. `options` are its `inductor_configs`."""

    name = "aoti"
    traits = replace(INFERENCE, batch=48, value_sets=36)
    packages = Compiled.packages
    deliberate = Compiled.deliberate

    def __init__(self, *, options: Mapping[str, Any] | None = None) -> None:
        self.options = dict(options) if options else None

    @staticmethod
    def convert(
        model: torch.nn.Module, example: tuple[Any, ...], options: Mapping[str, Any] | None = None
    ) -> Callable[..., Any]:
        program, package = torch.export.export(model, example), io.BytesIO()
        torch._inductor.aoti_compile_and_package(program, package_path=package, inductor_configs=dict(options or {}))
        package.seek(0)
        return torch._inductor.aoti_load_package(package)

    def available(self, device: torch.device) -> None:
        # The wrapper is C++ on every device.
        for where in dict.fromkeys([torch.device("cpu"), device]):
            try:
                Compiled().available(where)
            except UsageError as error:
                raise UsageError(str(error).replace("compiled", self.name, 1)) from None

    def prepare(self, device: torch.device) -> None:
        super().prepare(device)
        Compiled().prepare(device)

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        if any(job.case.own for job in jobs):
            return super().build(jobs, device)
        with aoti_batching.short_cuts():
            return super().build(jobs, device)

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        shortcuts = ((name, rest) for name, rest in Compiled(options=self.options).layers() if name in self.deliberate)
        return (
            *((name, Aoti(options=rest.options)) for name, rest in shortcuts if isinstance(rest, Compiled)),
            ("AOTInductor", _JustInTime()),
            ("Inductor", Export()),
            *Export().layers(),
        )

    def suspects(self, layer: str, finding: Finding) -> bool:
        return layer not in self.deliberate or Compiled().suspects(layer, finding)

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        script = super().script(case, device, single)
        return replace(script, lines=[*one_thread(device), *script.lines])  # Inductor's code depends on the count


class _JustInTime(FromExport):
    """Places the blame: the same program through Inductor, as `torch.compile` drives it."""

    traits = Aoti.traits

    @staticmethod
    def convert(model: torch.nn.Module, example: tuple[Any, ...]) -> Callable[..., Any]:
        return torch.compile(torch.export.export(model, example).module(), fullgraph=True, dynamic=False)
