"""What the backends that run exported models have in common: `onnx` and `iree` differ in how they load a model."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from difftest.backends.base import Backend
from difftest.backends.builds import Arguments, Build, Built, Job
from difftest.backends.errors import NeedsRebuild, unless_failed
from difftest.backends.onnx import private
from difftest.backends.onnx.exporting import Exported, Exporter
from difftest.core.traits import Traits

VALUES_ONLY = Traits(strides=False, mutation=False, aliasing=False, gradients=False)


class Exporting(Backend):
    """Exports each case to a model of its own, so that one which the runtime refuses spoils no other."""

    _exporter: Exporter

    def load_all(self, models: Mapping[int, Any], device: torch.device) -> dict[int, Built]:
        """Each `onnx.ModelProto` as a function of tensors, by slot. A function may have `notes` on how it runs."""
        raise NotImplementedError

    def prepare(self, device: torch.device) -> None:
        self.available(device)
        private.works()  # which imports the exporter and builds its tables, so that no forked sandbox has to

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        return Models(self, self._exporter.batch(jobs), device)

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return Models(self, [self._exporter.alone(job)], device)

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        build = self.build_alone(job, device)
        return lambda *arguments: build.run({0: arguments})[0]


class Models(Build):
    """Exported models, loaded into a backend's runtime."""

    def __init__(self, backend: Exporting, exports: Sequence[Exported | Exception], device: torch.device) -> None:
        models = {slot: export.model for slot, export in enumerate(exports) if isinstance(export, Exported)}
        self._exports, self._loaded = exports, backend.load_all(models, device)

    def run(self, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        results = {}
        for slot, given in arguments.items():
            export, run = unless_failed(self._exports[slot]), unless_failed(self._loaded[slot])
            if not export.serves(tensor.shape for tensor in given):
                raise NeedsRebuild
            results[slot] = run(*given)
        return results

    def notes(self, slot: int) -> Collection[str]:
        return getattr(self._loaded.get(slot), "notes", ())
