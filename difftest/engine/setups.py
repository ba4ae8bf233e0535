"""A backend that was given as an object, stored so that `difftest replay` can make it again."""

import contextlib
from collections.abc import Mapping
from typing import Any

from difftest.backends import (
    Backend,
    Compiled,
    Eager,
    Extension,
    Iree,
    Kernels,
    MegEngine,
    Onnx,
    OnnxFile,
    Python,
    registry,
)
from difftest.core import literals, loading
from difftest.core.case import Case
from difftest.core.errors import UsageError
from difftest.engine import stored

_CLASSES: dict[str, type[Backend]] = {
    kind.__name__: kind for kind in (Compiled, Eager, Iree, MegEngine, Onnx, OnnxFile)
}


def of(backend: Backend, op: str) -> dict[str, Any]:
    """Empty where the backend cannot be had from a file."""
    with contextlib.suppress(loading.NotImportable, TypeError):
        if isinstance(backend, Kernels) and (kernel := backend.kernel_for(op)) and _plain(backend):
            refuses = [f"{kind.__module__}:{kind.__qualname__}" for kind in backend.refuses]
            how = {
                "name": backend.name,
                "buffers": list(backend.buffers),
                "gradients": backend.always_gradients,
            }
            return {"kernel": stored.encode_target(kernel), "refuses": refuses, **how}
        if isinstance(backend, Python):
            return {"python": backend.executable, "of": inner} if (inner := of(backend.backend, op)) else {}
        if type(backend) in _CLASSES.values():
            settings = {key: _encoded(value) for key, value in backend.settings().items()}
            return {"class": type(backend).__name__, "settings": settings}
        if backend.name.partition(":")[0] in registry.names():
            return {"spec": backend.name}
    return {}


def _encoded(setting: Any) -> Any:
    """A literal, a dict of options, or a function such as a user's own compiler."""
    return setting if isinstance(setting, Mapping) else literals.to_json(setting, stored.encode_target)


def _plain(backend: Kernels) -> bool:
    """Whether its kernels are all that there is to it."""
    return type(backend) is Kernels or isinstance(backend, Extension)


def backend(setup: Mapping[str, Any], case: Case) -> Backend:
    if "spec" in setup:
        return registry.load(setup["spec"])
    if "python" in setup:
        return Python(setup["python"], backend(setup["of"], case))
    if "class" in setup:
        settings = {
            k: v if k == "options" else literals.from_json(v, stored.decode_callable)
            for k, v in setup["settings"].items()
        }
        return _CLASSES[setup["class"]](**settings)
    if "kernel" not in setup:
        raise UsageError("this finding's backend was not in a file that can be loaded again; name one with --backend")
    kernel = stored.decode_callable(setup["kernel"])
    refuses = tuple(loading.Location("", *reversed(name.split(":"))).load() for name in setup["refuses"])
    made = Kernels({case.calls[0].target: kernel}, name=setup["name"], refuses=refuses)
    made.buffers, made.always_gradients = setup["buffers"], setup["gradients"]
    return made
