"""Seeing operator calls, at two levels: composite operators as they were called, and their parts."""

import functools
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from difftest.core.runtime import internals
from difftest.core.runtime.internals import DispatchMode, OpOverload, OpOverloadPacket
from difftest.corpus.recorder.recording import Recording
from difftest.corpus.recorder.wiring import Wiring

_log = logging.getLogger(__name__)
_Call = tuple[OpOverload, Sequence[Any], dict[str, Any]]

_BOOKKEEPING = ("prim", "profiler")  # namespaces of operators that compute nothing
_WRAPPERS = ("torch.nn.functional", "torch.functional")  # modules of Python functions around operators
_BACKWARDS = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_redispatch = getattr(torch.overrides, "redispatch_function", None)  # older releases of torch lack it


@contextmanager
def watching_operators(wiring: Wiring, recording: Recording | None = None) -> Iterator[None]:
    """Reports the block's outermost forward calls to `wiring`, and all of its calls to `recording`."""
    parts = _Parts(wiring, recording)
    # A compiled model has to run as written. Asking for that imports Dynamo, so ask only if it is in use.
    eagerly = torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
    with eagerly, parts, _Composites(parts):
        yield


class _Parts(DispatchMode):
    """Sees every operator with a kernel of its own, forward and backward."""

    supports_higher_order_operators = True  # or torch.cond would raise under this mode

    def __init__(self, wiring: Wiring, recording: Recording | None) -> None:
        super().__init__()
        self.wiring, self.recording = wiring, recording
        self.paused = False
        self.depth = 0  # how many composite calls and backward passes are under way; their parts are not wired
        self.counted: OpOverload | None = None  # the composite call in progress, which is recorded already

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.paused or not isinstance(func, OpOverload) or func.namespace in _BOOKKEEPING:
            return func(*args, **kwargs)
        if torch.is_inference_mode_enabled():  # where composite operators arrive whole
            with self:
                result = internals.run_parts(func, args, kwargs)
            if result is not NotImplemented:
                return result
        return self.watch((func, args, kwargs), lambda: func(*args, **kwargs))

    def watch(self, call: _Call, run: Callable[[], Any], casts: Sequence[tuple[_Call, Any]] = ()) -> Any:
        """Runs a call and records it. `casts` are autocast's casts of its arguments, which no mode has seen."""
        op, args, kwargs = call
        entry = self.recording.describe(str(op), args, kwargs) if self.recording and op is not self.counted else None
        begun = None
        if not self.depth:
            with self.pause():
                for cast, result in casts:
                    self.wiring.end(self.wiring.begin(*cast), result)
                begun = self.wiring.begin(*call)
        result = run()
        self.wiring.end(begun, result)
        if self.recording:
            self.recording.add(entry)
        return result

    def inside(self, op: OpOverload | None, run: Callable[[], Any]) -> Any:
        self.counted = op
        self.depth += 1
        try:
            return run()
        finally:
            self.counted = None
            self.depth -= 1

    @contextmanager
    def pause(self) -> Iterator[None]:
        self.paused = True
        try:
            yield
        finally:
            self.paused = False


class _Composites(TorchFunctionMode):
    """Sees `linear`, attention and the like, which torch takes apart before any dispatch mode."""

    def __init__(self, parts: _Parts) -> None:
        super().__init__()
        self.parts = parts
        self.inside: set[object] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        wrapper = getattr(func, "__module__", None) in _WRAPPERS
        # Looking inside would skip a tensor subclass's own handling of the wrapper.
        if wrapper and _redispatch and func not in self.inside and set(types) <= {torch.Tensor}:
            self.inside.add(func)
            try:
                with self:
                    return _redispatch(func, types, args, kwargs)
            finally:
                self.inside.remove(func)
        run = functools.partial(func, *args, **kwargs)
        if any(func is backward for backward in _BACKWARDS):
            return self.parts.inside(None, run)
        if self.parts.paused or not (wrapper or _may_be_composite(func)):
            return run()
        with self.parts.pause():
            probe = _first_call(func, args, kwargs)
        if probe.found is None or not internals.is_composite(op := probe.found[0]):
            return run()
        return self.parts.watch(probe.found, lambda: self.parts.inside(op, run), probe.casts)


def _may_be_composite(func: object) -> bool:
    if isinstance(func, OpOverload | OpOverloadPacket):
        return _has_composite(func)
    if not (getattr(func, "__module__", None) or "torch").startswith("torch"):
        return False
    return _aten_has_composite(getattr(func, "__name__", ""))


@functools.cache
def _aten_has_composite(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None)
    return isinstance(packet, OpOverloadPacket) and _has_composite(packet)


@functools.cache
def _has_composite(func: Any) -> bool:
    ops = [func] if isinstance(func, OpOverload) else [getattr(func, name) for name in func.overloads()]
    return any(internals.is_composite(op) and internals.returns_tensors(op) for op in ops)


class _Stop(Exception):
    """Ends a call before it has done anything."""


class _Probe(DispatchMode):
    """Notes the first operator that a call dispatches, and stops the call there. See `_first_call`."""

    def __init__(self, through_casts: bool) -> None:
        super().__init__()
        self.through_casts = through_casts
        self.found: _Call | None = None
        self.casts: list[tuple[_Call, torch.Tensor]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        cast = func.overloadpacket in (torch.ops.aten.to, torch.ops.aten._to_copy)
        if func.namespace in _BOOKKEEPING:
            return func(*args, **(kwargs or {}))
        if cast and self.through_casts:
            self.casts.append(((func, args, kwargs or {}), func(*args, **(kwargs or {}))))
            return self.casts[-1][1]
        self.found = (func, args, kwargs or {})
        raise _Stop


def _first_call(func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> _Probe:
    """Lets torch's own argument parser choose the overload: starts the call, and stops it at the dispatcher.

    Autocast's casts are let through, so that the dtypes are ones that the operator takes. They are kept
    out of autocast's cache, where they would cut the weights off from their gradients.
    """
    probe = _Probe(through_casts=func.__name__.partition(".")[0] != "to")
    cached = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        with internals.below_autograd(), probe:
            func(*args, **kwargs)
    except Exception:  # usually `_Stop`; the real call will raise anything else again
        _log.debug("the probe of %s ended", func.__name__, exc_info=probe.found is None)
    finally:
        torch.set_autocast_cache_enabled(cached)
    return probe
