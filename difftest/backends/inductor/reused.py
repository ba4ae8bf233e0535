"""One `torch.compile` of a user's callable that serves a whole sequence of calls, so that its guards are tested."""

import types
from collections.abc import Callable
from typing import Any

import torch

from difftest.backends.base import Backend
from difftest.backends.builds import Job
from difftest.backends.errors import DidNotRun
from difftest.backends.inductor import graph
from difftest.backends.inductor.compiled import Compiled
from difftest.core.context import code
from difftest.core.text import source


class Reused(Backend):
    """`compare` makes one for a sequence. Each of its builds calls the same compiled `callee`, as `like` compiles."""

    needs_backward = True

    def __init__(self, like: Compiled, callee: Callable[..., Any]) -> None:
        self._like, self._callee = like, callee
        self.name, self.traits = like.name, like.traits
        self._compiled: Callable[..., Any] | None = None

    def prepare(self, device: torch.device) -> None:
        self._like.prepare(device)

    def declines(self, error: BaseException) -> bool:
        return self._like.declines(error)

    def settings(self) -> dict[str, Any]:
        return self._like.settings()

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        compiled = self._compiled = self._compiled or torch.compile(
            _proving(self._callee), **self._like.keywords([job.case])
        )

        def call(*args: Any, **kwargs: Any) -> Any:
            with graph.recompiling(), code.autocast(device, self.traits.autocast):
                result, traced = compiled(*args, **kwargs)
            if not traced:
                raise DidNotRun("torch.compile ran the function in eager")
            return result

        function = source.function([job.case], str(device), lambda target: call)
        return lambda *arguments: function(*arguments)[0]


def _proving(callee: Callable[..., Any]) -> Callable[..., Any]:
    """The callee, also returning whether it was traced. Its code object is new, so that it has no earlier guards."""

    def sequence(*args: Any, **kwargs: Any) -> Any:
        return callee(*args, **kwargs), torch.compiler.is_compiling()

    return types.FunctionType(sequence.__code__.replace(), globals(), closure=sequence.__closure__)
