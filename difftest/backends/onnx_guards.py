"""The sizes for which a dynamic export holds. The ONNX model does not check them, and promises nothing outside."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from difftest.backends import onnx_private
from difftest.backends.base import NeedsRebuild
from difftest.core.strides import Shape


class Guards:
    def __init__(self, graph: torch.fx.Graph, names: Sequence[str]) -> None:
        """`names` are those of the graph's inputs that a call supplies."""
        sizes, self._facts = onnx_private.assumptions(graph)
        self._sizes = [size for name in names for size in sizes[name]]
        self.hold = functools.cache(self._hold)

    def _hold(self, shapes: tuple[Shape, ...]) -> bool:
        import sympy  # type: ignore[import-untyped]

        pairs = list(zip(self._sizes, (size for shape in shapes for size in shape), strict=True))
        bound = {symbol: sympy.Integer(size) for symbol, size in pairs if isinstance(symbol, sympy.Symbol)}
        try:
            if any((one if isinstance(one, int) else one.xreplace(bound)) != size for one, size in pairs):
                return False
            # A fact that is still open concerns a size that depends on the values.
            return not any(fact.xreplace(bound) in (False, sympy.false) for fact in self._facts)
        except (ZeroDivisionError, AssertionError):  # torch's own SymPy functions assert their domains
            return False

    def around(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*arguments: torch.Tensor) -> Any:
            if not self.hold(tuple(tuple(argument.shape) for argument in arguments)):
                raise NeedsRebuild
            return run(*arguments)

        return guarded
