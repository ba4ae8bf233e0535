"""Tells a failure of difftest, or of its installation, from an error of the backend under test.

It goes by the exception's type and by where it was raised. The other interpreter of `python:PATH` uses it too.
"""

import sys
import traceback
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType, ModuleType

from difftest.backends.errors import Relayed, causes
from difftest.backends.triton.faults import BadAccess, KernelFailed

# These modules hold a case's own calls, call straight into a backend's native code, or read the tensors that it left.
# Native code has no frames, so its errors seem to come from them.
HANDING_OVER = (
    "difftest.backends.base",
    "difftest.backends.builds",
    "difftest.backends.converter",
    "difftest.backends.errors",
    "difftest.backends.extension.backend",
    "difftest.backends.extension.library",
    "difftest.backends.inductor.batching",
    "difftest.backends.iree.tools",
    "difftest.backends.onnx.single_nodes",
    "difftest.core.runtime.derivatives",
    "difftest.core.runtime.tensors",
    "difftest.core.runtime.watch",
    "difftest.semantics.own_operators",
    "difftest.semantics.relations",
)
# An import that fails in one of these says that the installation is broken, whatever the case.
_INSTALLED = ("difftest", "torch", "onnx", "onnx_ir", "onnxscript", "onnxruntime", "iree", "openvino")


def is_ours(error: BaseException) -> bool:
    """Whether an error that came out of a backend is difftest's own fault, or its installation's."""
    chain = list(causes(error))
    if relayed := next((cause for cause in chain if isinstance(cause, Relayed)), None):
        return relayed.ours
    root = chain[-1]
    if isinstance(root, BadAccess | KernelFailed):
        return False
    module = _raising_module(root)
    if _is_missing_code(root) and (_package(module) == "difftest" or _is_broken_install(root, module)):
        return True
    return _package(module) == "difftest" and module not in HANDING_OVER


def is_ours_in_eager(error: BaseException) -> bool:
    """Like `is_ours`. Eager's operators are called from our frames, so only a missing name is surely ours."""
    return _is_missing_code(error) and _package(_raising_module(error)) == "difftest"


def _is_missing_code(error: BaseException) -> bool:
    if isinstance(error, ImportError):
        # A library that does not load may be one that the backend has just generated.
        return not (error.path or "").endswith(tuple(EXTENSION_SUFFIXES)) or error.name in sys.modules
    if isinstance(error, AttributeError):
        return isinstance(error.obj, ModuleType | type)
    return isinstance(error, NameError)


def _is_broken_install(error: BaseException, module: str) -> bool:
    if _package(module) not in _INSTALLED:
        return False
    if isinstance(error, AttributeError):  # only across packages, where it tells of versions that do not match
        owner = _package(error.obj.__name__) if isinstance(error.obj, ModuleType) else ""
        return owner in _INSTALLED and owner != _package(module)
    return isinstance(error, ImportError)


def _raising_module(error: BaseException) -> str:
    """The module of the innermost frame that did more than look a name up or pass a call on."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((_module(frame) for frame in reversed(frames) if not _only_serves(frame, error)), "")


def _only_serves(frame: FrameType, error: BaseException) -> bool:
    if _package(_module(frame)) in ("importlib", "_frozen_importlib", "_frozen_importlib_external", "unittest"):
        return True
    looks_up = frame.f_code.co_name in ("__getattr__", "__setattr__") or _module(frame) == "torch.utils._config_module"
    return isinstance(error, AttributeError) and (looks_up or _module(frame) == "contextlib")


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _package(module: str) -> str:
    return module.partition(".")[0]
