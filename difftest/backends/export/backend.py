"""The `export` backends: the program that `torch.export` gives, run on ATen's own kernels."""

import importlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends import first_calls
from difftest.backends.base import Backend
from difftest.backends.builds import Build, Job
from difftest.backends.converter import Converted, Converter, Joined
from difftest.backends.errors import causes
from difftest.core.context.data import Kind
from difftest.core.errors import text_of, unknown
from difftest.core.runtime import internals
from difftest.core.traits import Traits

AS_EXPORTED = "as-exported"
# A program without writes may return a copy for a view, and its operators are chosen for inference.
INFERENCE = Traits(aliasing=False, gradients=False, containers=True, contexts=frozenset([Kind.WEIGHTS]))
# AOTAutograd states the limits of an export in plain `RuntimeError`s.
_LIMIT = re.compile(r"(banned|not currently supported) in the aot_export workflow|aliased inputs that are mutated")


class FromExport(Converter):
    """A backend whose first step is `torch.export.export`."""

    tracker = "pytorch/pytorch"

    def prepare(self, device: torch.device) -> None:
        self.available(device)
        importlib.import_module("torch.export._trace")  # seconds of work, which forked sandboxes then share

    def declines(self, error: BaseException) -> bool:
        kinds: tuple[type[Exception], ...] = (NotImplementedError, *internals.untraceable())
        return any(isinstance(cause, kinds) or _LIMIT.search(text_of(cause)) for cause in causes(error))

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        return (("torch.export's tracing", None),)


class AsExported(FromExport):
    """The exported program as it is, which keeps eager's views, writes and gradients."""

    name = f"export:{AS_EXPORTED}"
    traits = replace(INFERENCE, aliasing=True, gradients=True, batch=24)

    @staticmethod
    def convert(model: torch.nn.Module, example: tuple[Any, ...]) -> Any:
        return torch.export.export(model, example).module()


class _Functional(FromExport):
    """Places the blame: the program with its writes taken out, and no operator decomposed."""

    traits = replace(INFERENCE, batch=24)

    @staticmethod
    def convert(model: torch.nn.Module, example: tuple[Any, ...]) -> Any:
        return torch.export.export(model, example).run_decompositions({}).module()


class Export(FromExport):
    """`torch.export`, after its decompositions to core ATen. Each case is also run once as it was exported."""

    name = "export"
    traits = replace(INFERENCE, batch=24)

    @classmethod
    def named(cls, name: str, variant: str = "") -> Backend:
        if variant not in ("", AS_EXPORTED):
            raise unknown("variant of export", variant, [AS_EXPORTED], f"It has only export:{AS_EXPORTED}.")
        return AsExported() if variant else cls()

    @staticmethod
    def convert(model: torch.nn.Module, example: tuple[Any, ...]) -> Any:
        return torch.export.export(model, example).run_decompositions().module()

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return self.build([job], device)

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        model = Joined(jobs, device, flat=False)
        program = torch.export.export(model, model.example())
        as_exported = Converted(model, program.module(), device)
        build = Converted(model, program.run_decompositions().module(), device)
        build.first_calls = as_exported.first_calls or first_calls.watched(jobs, device, as_exported.run)
        for outcome in build.first_calls.values():
            outcome.instead = "as exported"
        return build

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        return (
            ("torch.export's decompositions", _Functional()),
            ("torch.export's functionalisation", AsExported()),
            *super().layers(),
        )
