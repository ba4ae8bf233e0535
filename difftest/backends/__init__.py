"""Backends. The classes here take the user's own settings."""

from difftest.backends.base import Backend, Script
from difftest.backends.builds import Build, Job
from difftest.backends.converter import Converter
from difftest.backends.eager import Eager
from difftest.backends.export.aoti import Aoti
from difftest.backends.export.backend import Export
from difftest.backends.extension.backend import Extension
from difftest.backends.inductor.compiled import Compiled
from difftest.backends.iree.backend import Iree
from difftest.backends.kernels import Kernels
from difftest.backends.megengine import MegEngine
from difftest.backends.onnx.backend import Onnx
from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.backends.openvino.backend import OpenVino
from difftest.backends.protocol import check_protocol
from difftest.backends.remote.python import Python
from difftest.backends.triton.backend import CompiledTriton
from difftest.backends.triton.launches import interpret_triton
from difftest.core.traits import Traits

__all__ = [
    "Aoti",
    "Backend",
    "Build",
    "Compiled",
    "CompiledTriton",
    "Converter",
    "Eager",
    "Export",
    "Extension",
    "Iree",
    "Job",
    "Kernels",
    "MegEngine",
    "Onnx",
    "OnnxFile",
    "OpenVino",
    "Python",
    "Script",
    "Traits",
    "check_protocol",
    "interpret_triton",
]
