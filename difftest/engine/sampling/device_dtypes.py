"""Learns on an accelerator which dtypes each operator takes there. Some it has beyond the CPU's, and some it lacks."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import torch

from difftest.core import dtypes
from difftest.core.runtime import accelerators, randomness
from difftest.core.runtime.children import logged
from difftest.semantics import declarations, operators, validity
from difftest.strategies import rules
from difftest.strategies.draw import Scope

_log = logging.getLogger(__name__)


def scope_on(device: torch.device, scope: Scope, folder: Path | None = None) -> Scope:
    """The scope with only what eager has on this device. `folder` keeps what is learnt from process to process."""
    if device.type == "cpu":
        return scope
    held = tuple(dtype for dtype in scope.dtypes if dtype not in accelerators.lacking_dtypes(device))
    return replace(scope, dtypes=held, learnt=_Learner(device, held, folder).accepted)


class _Learner:
    """Tries each operator once in each of the `wanted` dtypes. For the other dtypes it goes by the CPU."""

    def __init__(self, device: torch.device, wanted: Collection[torch.dtype], folder: Path | None) -> None:
        self._device, self._wanted, self._folder = device, wanted, folder
        self._learnt: dict[str, tuple[torch.dtype, ...]] = {}

    def accepted(self, op: str) -> tuple[torch.dtype, ...]:
        if op not in self._learnt:
            self._learnt[op] = self._stored(op) or self._learn(op)
        return self._learnt[op]

    def _learn(self, op: str) -> tuple[torch.dtype, ...]:
        usual = rules.accepted_dtypes(op)
        if declarations.of(op).unsupported:
            return usual
        # Should a try end this process, the next one finds this, and meets the crash in a case that can be reported.
        self._store(op, usual)
        taken = [dtype for dtype in self._wanted if self._takes(op, dtype, dtype in usual)]
        if not taken:  # it is still drawn, so that the report says why it was not judged
            return usual
        found = tuple(d for d in dtypes.ALL if d in taken or (d in usual and d not in self._wanted))
        self._store(op, found)
        return found

    def _takes(self, op: str, dtype: torch.dtype, on_cpu: bool) -> bool:
        case, taken = None, True
        try:
            case = rules.probe(op, dtype)
            given = [value.to(self._device) for value in validity.ones(case)]
            with randomness.kept(self._device):
                operators.execute(case, given, self._device)
        except Exception as error:
            _log.debug("%s is not drawn in %s on %s: %s", op, dtype, self._device, error)
            taken = on_cpu and accelerators.out_of_memory(error)
        try:
            accelerators.raise_if_poisoned(self._device)
        except accelerators.Poisoned as fault:
            fault.probe = case
            raise
        return taken

    def _stored(self, op: str) -> tuple[torch.dtype, ...]:
        if self._folder is None or not (self._folder / op).exists():
            return ()
        return tuple(map(dtypes.parse, (self._folder / op).read_text().split()))

    def _store(self, op: str, found: Collection[torch.dtype]) -> None:
        if self._folder is not None:
            with logged(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                (partial := self._folder / "partial").write_text(" ".join(map(dtypes.name, found)))
                partial.replace(self._folder / op)
