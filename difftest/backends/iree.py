"""The exported ONNX model, through torch-mlir's importer and IREE's CPU target."""

import importlib.util
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends import iree_batch, iree_tools, onnx_export, onnx_reference, onnx_runtime
from difftest.backends.base import Backend, Build, Job, Script, Separate, causes
from difftest.backends.iree_batch import Built
from difftest.backends.onnx_export import Exported, Exporter
from difftest.core import source, tensors
from difftest.core.case import Case
from difftest.core.errors import UsageError
from difftest.core.traits import Traits

_PACKAGES = {"iree.compiler": "iree-base-compiler", "iree.runtime": "iree-base-runtime"}
# IREE would otherwise narrow float64, which is its documented default and no finding.
_COMMON = ("--iree-hal-target-device=local", "--iree-input-demote-f64-to-f32=false", "--mlir-disable-threading")
_LLVM = (*_COMMON, "--iree-hal-local-target-device-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host")
_INTERPRETER = (*_COMMON, "--iree-hal-local-target-device-backends=vmvx")
# The compiler has one exception type. A torch operation that is left over is one that it has no lowering for.
_REFUSAL = re.compile(r"failed to legalize operation 'torch\.|[Uu]nimplemented|Unknown ONNX tensor element type")


class Iree(Backend):
    """`opset` is the exporter's."""

    packages = (*onnx_export.PACKAGES, *_PACKAGES.values())
    tracker = "iree-org/iree"

    def __init__(self, *, dynamic: bool = False, opset: int | None = None) -> None:
        self.dynamic, self.opset = dynamic, opset
        self.name = "iree-dynamic" if dynamic else "iree"
        self.traits = Traits(
            strides=False,
            mutation=False,
            aliasing=False,
            gradients=False,
            dynamic=dynamic,
            scalars=False,
            flushes=True,
            batch=12,
            value_sets=64 if dynamic else 32,
        )
        self._exporter = Exporter(opset, dynamic=dynamic)

    @classmethod
    def named(cls, name: str, variant: str = "") -> "Iree":
        super().named(name, variant)  # which refuses a variant
        return cls(dynamic=name.endswith("-dynamic"))

    def available(self, device: torch.device) -> None:
        needed = dict(zip(onnx_export.PACKAGES, onnx_export.PACKAGES, strict=True)) | _PACKAGES
        if missing := [package for module, package in needed.items() if not _installed(module)]:
            raise UsageError(f"{self.name} cannot run: pip install {' '.join(missing)}")
        if device.type != "cpu":
            raise UsageError(f"{self.name} cannot run on {device}: it compiles for the CPU only")

    def prepare(self, device: torch.device) -> None:
        self.available(device)
        onnx_export.prepare()

    def build(self, jobs: Sequence[Job], device: torch.device) -> Build:
        return self._build(self._exporter.many(jobs))

    def build_alone(self, job: Job, device: torch.device) -> Build:
        return self._build([self._exporter.one(job)])

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        build = self.build_alone(job, device)
        return lambda *arguments: build.run({0: arguments})[0]

    def _build(self, exports: Sequence[Exported | Exception]) -> Build:
        built = self._load({slot: one.model for slot, one in enumerate(exports) if isinstance(one, Exported)})

        def make(slot: int) -> Callable[..., Any]:
            if isinstance(exported := exports[slot], Exception):
                raise exported
            return exported.guarded(_unless_failed(built[slot]))

        return Separate(make)

    def _load(self, models: Mapping[int, Any]) -> dict[int, Built]:
        return iree_batch.build(models, _LLVM)

    def declines(self, error: BaseException) -> bool:
        return onnx_export.declines(error) or bool(_REFUSAL.search(str(list(causes(error))[-1])))

    def layers(self) -> Sequence[tuple[str, Backend | None]]:
        unoptimised = _Elsewhere(**self.settings())
        unoptimised._exporter = replace(self._exporter, optimize=False)
        return (
            ("IREE's CPU code generation", _Interpreted(**self.settings())),
            ("IREE", _Elsewhere(**self.settings())),
            (onnx_export.OPTIMISER, unoptimised),
            (onnx_export.TRANSLATION, None),
        )

    def script(self, case: Case, device: torch.device, single: bool) -> Script:
        tools = (iree_tools.import_onnx, iree_tools.compile_mlir, iree_tools.on_tensors)
        lines = [line for tool in tools for line in (*source.copy_of(tool), "")]
        lines += [
            *self._exporter.script(case),
            f"module = compile_mlir(import_onnx([program.model_proto]), {list(_LLVM)!r})",
            "run = on_tensors(module['model0'], program.model_proto)",
            "tested = lambda *args: run(*args)[0]" if single else "tested = run",
        ]
        return Script(lines)


class _Interpreted(Iree):
    """With IREE's own interpreter for the kernels. What that cannot build is left to fail as before."""

    def _load(self, models: Mapping[int, Any]) -> dict[int, Built]:
        built = iree_batch.build(models, _INTERPRETER)
        return built | super()._load({slot: models[slot] for slot, one in built.items() if isinstance(one, Exception)})


class _Elsewhere(Iree):
    """The same model on ONNX's evaluator, or failing that on ONNX Runtime."""

    def _load(self, models: Mapping[int, Any]) -> dict[int, Built]:
        def elsewhere(model: Any) -> Built:
            try:
                return onnx_reference.instead_of(
                    lambda: _unless_failed(iree_batch.build({0: model}, _LLVM)[0]),
                    model,
                    lambda: onnx_runtime.Session(model.SerializeToString(), [onnx_runtime.CPU], tensors.CPU),
                )
            except Exception as error:
                return error

        return {slot: elsewhere(model) for slot, model in models.items()}


def _unless_failed(built: Built) -> Callable[..., Any]:
    if isinstance(built, Exception):
        raise built
    return built


def _installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent is missing too
        return False
