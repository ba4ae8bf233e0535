"""Backends by name."""

import functools
import importlib
import os
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from difftest.backends import interpreter
from difftest.backends.base import Backend
from difftest.backends.compiled import Compiled
from difftest.backends.eager import Eager
from difftest.backends.iree import Iree
from difftest.backends.kernels import Kernels
from difftest.backends.megengine import MegEngine
from difftest.backends.onnx import Onnx
from difftest.backends.onnx_file import OnnxFile
from difftest.backends.python import Python
from difftest.core.errors import UsageError, first_line, unknown
from difftest.core.loading import Location

ENTRY_POINTS = "difftest.backends"
# Those that need nothing of this interpreter but our sources, and so run in any other.
_TRAVELLING = ("eager", "compiled", "compiled-dynamic", "onnx", "onnx-dynamic", "iree", "iree-dynamic", "megengine")
_BUILT_IN = (*_TRAVELLING, "cuda-ext")
_CLASSES: dict[str, type[Backend]] = {
    "eager": Eager,
    "onnx": Onnx,
    "onnx-dynamic": Onnx,
    "iree": Iree,
    "iree-dynamic": Iree,
    "megengine": MegEngine,
}


def names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *sorted(metadata.entry_points(group=ENTRY_POINTS).names)]))


def compile_modes() -> list[str]:
    return list(importlib.import_module("torch._inductor").list_mode_options())


def portable(spec: str) -> str:
    """The same backend, named so that it is found from any folder."""
    if spec.startswith("python:"):
        path, colon, rest = spec.removeprefix("python:").partition(":")
        return f"python:{interpreter.find(path)}{colon}{rest}"
    if _is_file(spec):
        return str(Location.parse(spec))
    return os.path.abspath(spec) if spec.endswith(".onnx") else spec


def _is_file(spec: str) -> bool:
    return ".py:" in spec or spec.endswith(".py")


@functools.cache
def load(spec: str) -> Backend:
    """`NAME`, `NAME:VARIANT`, `python:PATH[:NAME[:VARIANT]]`, `FILE.py:NAME` or `FILE.onnx`."""
    name, _, variant = spec.partition(":")
    if name == "python":
        return _in_another_interpreter(*variant.partition(":")[::2])
    if _is_file(spec):
        location = Location.parse(spec)
        backend = coerce(location.load(), f"{location.path.rpartition('/')[2]}:{location.name}")
        if type(backend) is Kernels and isinstance(location.load(), Mapping):
            backend.location = location
        return backend
    if spec.endswith(".onnx"):
        return OnnxFile(spec)
    if name in ("compiled", "compiled-dynamic"):
        is_mode = variant and variant in compile_modes()
        how: dict[str, Any] = {"mode": variant} if is_mode else {"backend": variant or "inductor"}
        return Compiled(dynamic=name != "compiled", **how)
    if name in _CLASSES:
        return _CLASSES[name].named(name, variant)
    if spec == "cuda-ext":
        return coerce(importlib.import_module("difftest.backends.cuda_ext").bundled(), spec)
    for entry in metadata.entry_points(group=ENTRY_POINTS, name=name):
        return _published(entry, variant, spec)
    advice = f"Choose from {', '.join(names())}, or give python:PATH or FILE.py:NAME."
    raise unknown("backend", spec, names(), advice)


def _in_another_interpreter(path: str, spec: str) -> Backend:
    name, _, variant = (spec or "eager").partition(":")
    if not path:
        raise UsageError("say which interpreter to use, as python:PATH or python:PATH:compiled")
    if name not in _TRAVELLING:
        raise unknown("backend for another interpreter", name, _TRAVELLING, f"Choose from {', '.join(_TRAVELLING)}.")
    return MegEngine(variant or "eager", python=path) if name == "megengine" else Python(path, load(spec or name))


def _published(entry: metadata.EntryPoint, variant: str, spec: str) -> Backend:
    try:
        thing = entry.load()
        if isinstance(thing, type) and issubclass(thing, Backend):
            return coerce(thing.named(entry.name, variant), spec)
    except UsageError:
        raise
    except Exception as error:
        home = f" of {entry.dist.name}" if entry.dist else ""
        raise UsageError(f"the backend {entry.name}{home} failed to load: {first_line(error)}") from error
    if variant:
        raise UsageError(f"the backend {entry.name} has no variants, so {spec} names none")
    return coerce(thing, spec)


def coerce(thing: object, name: str = "kernels") -> Backend:
    """A backend from whatever a user may give for one."""
    if isinstance(thing, str):
        return load(thing)
    if isinstance(thing, type) and issubclass(thing, Backend):
        thing = thing()
    if isinstance(thing, Backend):
        if thing.name in ("", "kernels"):
            thing.name = name
        return thing
    if isinstance(thing, Mapping) and thing:
        return Kernels(thing, name=name)
    what = "an empty dict" if isinstance(thing, Mapping) else f"a {type(thing).__name__}"
    raise UsageError(f"{name} is {what}; it must be a backend, or a dict from operator names to kernels")
