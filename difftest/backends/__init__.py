"""Backends. The classes here take the user's own settings."""

from difftest.backends.base import Backend, Build, Job, Script
from difftest.backends.compiled import Compiled
from difftest.backends.eager import Eager
from difftest.backends.extension import Extension
from difftest.backends.iree import Iree
from difftest.backends.kernels import Kernels
from difftest.backends.megengine import MegEngine
from difftest.backends.onnx import Onnx
from difftest.backends.onnx_file import OnnxFile
from difftest.backends.protocol import check_protocol
from difftest.backends.python import Python
from difftest.core.traits import Traits

__all__ = [
    "Backend",
    "Build",
    "Compiled",
    "Eager",
    "Extension",
    "Iree",
    "Job",
    "Kernels",
    "MegEngine",
    "Onnx",
    "OnnxFile",
    "Python",
    "Script",
    "Traits",
    "check_protocol",
]
