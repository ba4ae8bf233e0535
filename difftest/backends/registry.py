"""Finds the backend that a name, a path or a user's object stands for."""

import copy
import functools
import os
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from difftest.backends import cuda_ext
from difftest.backends.base import Backend
from difftest.backends.eager import Eager
from difftest.backends.export.aoti import Aoti
from difftest.backends.export.backend import Export
from difftest.backends.inductor.compiled import Compiled
from difftest.backends.inductor.graph import compile_modes as compile_modes
from difftest.backends.iree.backend import Iree
from difftest.backends.kernels import Kernels
from difftest.backends.megengine import MegEngine
from difftest.backends.onnx.backend import Onnx
from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.backends.openvino.backend import OpenVino
from difftest.backends.remote import interpreter
from difftest.backends.remote.python import Python
from difftest.backends.triton.backend import CompiledTriton
from difftest.core.errors import UsageError, first_line, unknown
from difftest.core.user_code.loading import Location

ENTRY_POINTS = "difftest.backends"
# These backends need nothing of this interpreter but difftest's sources, so they run in any other.
_RUN_ANYWHERE = (
    *("eager", "compiled", "compiled-dynamic", "export", "aoti", "onnx", "onnx-dynamic"),
    *("iree", "iree-dynamic", "openvino", "megengine"),
)
_INTERPRETED = ("compiled-triton", "compiled-triton-dynamic")
_BUILT_IN = (*_RUN_ANYWHERE, *_INTERPRETED, "cuda-ext")
_CLASSES: dict[str, type[Backend]] = {
    "eager": Eager,
    "export": Export,
    "aoti": Aoti,
    "onnx": Onnx,
    "iree": Iree,
    "openvino": OpenVino,
    "megengine": MegEngine,
}


def names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *sorted(metadata.entry_points(group=ENTRY_POINTS).names)]))


def portable(spec: str) -> str:
    """The same backend, named so that it is found from any folder."""
    if spec.startswith("python:"):
        path, colon, rest = spec.removeprefix("python:").partition(":")
        return f"python:{interpreter.find(path)}{colon}{rest}"
    if _is_file(spec):
        return str(Location.parse(spec))
    return os.path.abspath(os.path.expanduser(spec)) if spec.endswith(".onnx") else spec


def _is_file(spec: str) -> bool:
    return ".py:" in spec or spec.endswith(".py")


def load(spec: str) -> Backend:
    """The backend for `NAME`, `NAME:VARIANT`, `python:PATH[:NAME[:VARIANT]]`, `FILE.py:NAME` or `FILE.onnx`."""
    if not _is_path(spec):
        return _by_name(spec)
    if not _is_file(spec):
        return OnnxFile(spec)
    location = Location.parse(spec)
    thing = location.load()
    backend = coerce(thing, f"{Path(location.path).name}:{location.name}")
    if type(backend) is Kernels and isinstance(thing, Mapping):
        backend.location = location
    return backend


def load_all(specs: Sequence[str]) -> dict[str, tuple[str, Backend]]:
    """Each distinct backend with its spec, by name. Where two have one name, each is called after its spec instead."""
    alike: dict[str, dict[str, tuple[str, Backend]]] = {}
    for spec in specs:
        backend = load(spec)
        # `compiled` and `compiled:inductor` are one backend, as are `k.py:K` and `./k.py:K`.
        identity = portable(spec) if _is_path(spec) else f"{type(backend)} {backend!r}"
        alike.setdefault(backend.name, {}).setdefault(identity, (spec, backend))
    found = {name: next(iter(group.values())) for name, group in alike.items() if len(group) == 1}
    for group in (group for group in alike.values() if len(group) > 1):
        for spec, backend in group.values():
            renamed = copy.copy(backend)
            renamed.name = _distinct_name(spec, [other for other in specs if portable(other) != portable(spec)])
            if renamed.name in found:
                raise UsageError(f"{spec} and {found[renamed.name][0]} are both called {renamed.name}; rename one")
            found[renamed.name] = (spec, renamed)
    return dict(sorted(found.items(), key=lambda item: specs.index(item[1][0])))


def _is_path(spec: str) -> bool:
    return not spec.startswith("python:") and (_is_file(spec) or spec.endswith(".onnx"))


def _distinct_name(spec: str, others: Sequence[str]) -> str:
    """The shortest end of a path that tells it from the others, which stays the same when the project moves."""
    if not _is_path(spec):
        return spec
    parts = Path(portable(spec)).parts
    ends = (parts[-count:] for count in range(1, len(parts) + 1))
    distinct = (end for end in ends if all(Path(portable(other)).parts[-len(end) :] != end for other in others))
    return str(Path(*next(distinct, parts)))


@functools.cache
def _by_name(spec: str) -> Backend:
    name, _, variant = spec.partition(":")
    if name == "python":
        return _in_another_interpreter(*variant.partition(":")[::2])
    if name in ("compiled", "compiled-dynamic"):
        is_mode = variant and variant in compile_modes()
        how: dict[str, Any] = {"mode": variant} if is_mode else {"backend": variant or "inductor"}
        return Compiled(dynamic=name != "compiled", **how)
    if name in _RUN_ANYWHERE:
        return _CLASSES[name.removesuffix("-dynamic")].named(name, variant)
    if name in _INTERPRETED:
        return CompiledTriton.named(name, variant)
    if spec == "cuda-ext":
        return cuda_ext.bundled()
    for entry in metadata.entry_points(group=ENTRY_POINTS, name=name):
        return _published(entry, variant, spec)
    advice = f"Choose from {', '.join(names())}, or give python:PATH or FILE.py:NAME."
    raise unknown("backend", spec, names(), advice)


def _in_another_interpreter(path: str, spec: str) -> Backend:
    name, _, variant = (spec or "eager").partition(":")
    if not path:
        raise UsageError("say which interpreter to use, as python:PATH or python:PATH:compiled")
    if name not in _RUN_ANYWHERE:
        raise unknown(
            "backend for another interpreter", name, _RUN_ANYWHERE, f"Choose from {', '.join(_RUN_ANYWHERE)}."
        )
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
    if isinstance(thing, str | os.PathLike):
        return load(os.fspath(thing))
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
