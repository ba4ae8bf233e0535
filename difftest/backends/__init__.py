"""Backends. The classes here take the user's own settings."""

from difftest.backends.base import Backend, Job, Script
from difftest.backends.compiled import Compiled
from difftest.backends.eager import Eager
from difftest.backends.extension import Extension
from difftest.backends.kernels import Kernels
from difftest.backends.onnx import Onnx
from difftest.core.traits import Traits

__all__ = ["Backend", "Compiled", "Eager", "Extension", "Job", "Kernels", "Onnx", "Script", "Traits"]
