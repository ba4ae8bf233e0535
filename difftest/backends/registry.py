"""Backends by name."""

import functools
import importlib
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from difftest.backends.base import Backend
from difftest.backends.compiled import Compiled
from difftest.backends.eager import Eager
from difftest.backends.kernels import Kernels
from difftest.backends.onnx import Onnx
from difftest.core.errors import UsageError, first_line, unknown
from difftest.core.loading import Location

ENTRY_POINTS = "difftest.backends"
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_BUILT_IN = ("eager", "compiled", "compiled-dynamic", "onnx", "onnx-dynamic", "cuda-ext")


def names() -> list[str]:
    return [*_BUILT_IN, *metadata.entry_points(group=ENTRY_POINTS).names]


def portable(spec: str) -> str:
    """The same backend, named so that it is found from any folder."""
    return str(Location.parse(spec)) if ".py" in spec else spec


@functools.cache
def load(spec: str) -> Backend:
    """`NAME`, `NAME:VARIANT` or `FILE.py:NAME`."""
    if ".py:" in spec or spec.endswith(".py"):
        location = Location.parse(spec)
        backend = coerce(location.load(), f"{location.path.rpartition('/')[2]}:{location.name}")
        if type(backend) is Kernels and isinstance(location.load(), Mapping):
            backend.location = location
        return backend
    name, _, variant = spec.partition(":")
    if name in ("compiled", "compiled-dynamic"):
        how: dict[str, Any] = {"mode": variant} if variant in _MODES else {"backend": variant or "inductor"}
        return Compiled(dynamic=name != "compiled", **how)
    if name in ("onnx", "onnx-dynamic"):
        return Onnx(dynamic=name != "onnx", providers=variant.split(",") if variant else None)
    if spec == "eager":
        return Eager()
    if spec == "cuda-ext":
        return coerce(importlib.import_module("difftest.backends.cuda_ext").bundled(), spec)
    for entry in metadata.entry_points(group=ENTRY_POINTS, name=spec):
        try:
            return coerce(entry.load(), spec)
        except ImportError as error:
            raise UsageError(f"the backend {spec} failed to load: {first_line(error)}") from error
    raise unknown("backend", spec, names(), f"Choose from {', '.join(names())}, or give FILE.py:NAME.")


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
