"""A backend that was given as an object, stored so that `difftest replay` can make it again."""

import logging
from collections.abc import Mapping
from typing import Any

from difftest import backends
from difftest.backends import Backend, Extension, Kernels, Python, registry
from difftest.core.case import Case
from difftest.core.errors import UsageError
from difftest.core.text import literals
from difftest.core.user_code import loading
from difftest.engine.storage import cases
from difftest.engine.storage.files import convert_field
from difftest.engine.storage.finding_format import Setup

_log = logging.getLogger(__name__)
# The backends that their constructor's arguments describe in full.
_CLASSES = {
    name: getattr(backends, name)
    for name in (
        "Aoti",
        "Compiled",
        "CompiledTriton",
        "Eager",
        "Export",
        "Iree",
        "MegEngine",
        "Onnx",
        "OnnxFile",
        "OpenVino",
    )
}


def of(backend: Backend, op: str) -> dict[str, Any]:
    """The fields of a `Setup` that describe this backend. Empty if it could not be made again from a file."""
    only_kernels = type(backend) is Kernels or isinstance(backend, Extension)
    try:
        if only_kernels and isinstance(backend, Kernels) and (kernel := backend.kernel_for(op)):
            return {
                "kernel": cases.encode_target(kernel),
                "refuses": list(map(_encode_exception, backend.refuses)),
                "name": backend.name,
                "buffers": list(backend.buffers),
                "gradients": backend.always_gradients,
                "needs_backward": backend.needs_backward,
            }
        if isinstance(backend, Python):
            return {"python": backend.executable, "of": inner} if (inner := of(backend.backend, op)) else {}
        if type(backend) in _CLASSES.values():
            # A setting is a dict of options, a literal, or a function such as a user's own compiler.
            settings = {
                name: value if isinstance(value, Mapping) else literals.to_json(value, cases.encode_target)
                for name, value in backend.settings().items()
            }
            return {"class": type(backend).__name__, "settings": settings}
    except (loading.NotImportable, TypeError) as error:
        _log.info("findings on %s will need --backend to be replayed: %s", backend.name, error)
        return {}
    return {"spec": backend.name} if backend.name.partition(":")[0] in registry.names() else {}


def read(fields: Mapping[str, Any]) -> Setup:
    return convert_field(fields, Setup, "setup")


def backend(fields: Mapping[str, Any], case: Case) -> Backend:
    """Make the backend that a finding's setup describes."""
    setup = read(fields)
    if setup.spec:
        return registry.load(setup.spec)
    if setup.python:
        return Python(setup.python, backend(setup.of, case))
    made: Backend
    if setup.class_name in _CLASSES:
        settings = {
            name: value if name == "options" else literals.from_json(value, cases.decode_callable)
            for name, value in setup.settings.items()
        }
        made = _CLASSES[setup.class_name](**settings)
    elif setup.kernel:
        refuses = tuple(map(_decode_exception, setup.refuses))
        made = Kernels({case.calls[0].target: cases.decode_callable(setup.kernel)}, name=setup.name, refuses=refuses)
        made.buffers, made.always_gradients, made.needs_backward = setup.buffers, setup.gradients, setup.needs_backward
    else:
        raise UsageError("this finding's backend was not in a file that can be loaded again; name one with --backend")
    return made


def _encode_exception(kind: type[BaseException]) -> str | dict[str, Any]:
    """Where a user's own exception is defined, or else `MODULE:NAME`."""
    try:
        return loading.Location.of(kind).to_json()
    except loading.NotImportable:
        return f"{kind.__module__}:{kind.__qualname__}"


def _decode_exception(place: str | dict[str, Any]) -> Any:
    if isinstance(place, dict):
        return loading.Location(**place).load()
    module, _, name = place.partition(":")
    return loading.Location("", name, module).load()
