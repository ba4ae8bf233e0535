"""Whether a kernel of the submission's own had a part in its result, or torch's operators computed all of it.

A kernel writes through pointers, which no dispatch mode sees. So memory counts as a kernel's work once it holds
something that no operator put there, and so does all that operators then compute from it.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.runtime import internals, tensors
from difftest.core.runtime.forms import TensorType
from difftest.core.runtime.internals import OpOverload
from difftest.core.text import literals
from difftest.semantics import declarations
from difftest.semantics.properties import Family

_TORCHS = ("aten", "prims")


@dataclass(slots=True)
class _Memory:
    """A storage, as torch's operators last left it."""

    storage: torch.UntypedStorage  # held, so that its id is not used again
    digest: bytes
    own: bool


def _digest(tensor: torch.Tensor) -> bytes:
    values = tensor.cpu() + 0 if tensor.dtype in dtypes.FLOATS else tensor.cpu()  # so that the two zeros are alike
    return hashlib.sha1(tensors.to_bytes(values), usedforsecurity=False).digest()


def _whole(tensor: torch.Tensor) -> bytes:
    return _digest(torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage()))


def _tensors(values: Any) -> list[torch.Tensor]:
    found = tensors.among(values)
    return [leaf for leaf in found if not leaf.is_meta and TensorType.of(leaf) == TensorType(device=leaf.device.type)]


class Provenance(internals.DispatchMode):
    """Follows one call, in the submission's process. `given` are the tensors that exist before it."""

    def __init__(self, given: Iterable[Any]) -> None:
        super().__init__()
        self._memory: dict[int, _Memory] = {}
        self._computed: set[bytes] = set()  # the values that torch alone computed
        self._given = set(map(_digest, held := _tensors(list(given))))
        self._numbers: list[object] = []
        self._extracted: set[bool] = set()  # for the tensors that became Python numbers, whether they were its own
        for tensor in held:
            self._note(tensor, own=False)

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = _tensors((args, list(kwargs.values())))
        if op.namespace not in _TORCHS:  # an operator of the submission's may only wrap torch's
            with self:
                return internals.run_kernel(op, given[0].device if given else tensors.CPU, args, kwargs)
        if op is torch.ops.aten.lift_fresh.default and given[0].untyped_storage().resizable():  # `torch.tensor(...)`
            self._numbers.append(_digest(given[0]))
            self._note(given[0], own=False)
        if op.is_view:
            return op(*args, **kwargs)
        owned = [self._is_own(tensor) for tensor in given]
        self._numbers += [leaf for leaf in literals.leaves((args, list(kwargs.values()))) if type(leaf) is float]
        result, declared = op(*args, **kwargs), declarations.of(op)
        if declared.extracts:
            self._extracted.add(any(owned))
        for tensor, own in zip(given, owned, strict=True):
            self._note(tensor, own)
        for tensor in _tensors(result):
            if declared.family is Family.UNINITIALISED:
                # Old memory might hold the very values that the kernel is about to write.
                self._note(tensor.fill_(tensors.poison(tensor.dtype)), own=False)
                continue
            self._note(tensor, any(owned))
            if not any(owned):
                self._computed.add(_digest(tensor))
        return result

    def _note(self, tensor: torch.Tensor, own: bool) -> None:
        self._memory[internals.storage_id(tensor)] = _Memory(tensor.untyped_storage(), _whole(tensor), own)

    def _is_own(self, tensor: torch.Tensor, result: bool = False) -> bool:
        """A kernel that only copies has done no work, unless a copy of an input is the `result` that was asked for."""
        known = self._memory.get(internals.storage_id(tensor))
        if known is not None and _whole(tensor) == known.digest and not (known.own and result):
            return known.own
        digest = _digest(tensor)
        return digest not in self._computed and (result or digest not in self._given)

    def shows_own_work(self, outputs: Iterable[Any]) -> bool:
        return True in self._extracted or any(self._is_own(output, result=True) for output in _tensors(list(outputs)))

    def unexplained_numbers(self) -> str:
        """The Python numbers that it gave to torch. If these change with the inputs, a kernel has returned them."""
        return "" if False in self._extracted else repr(self._numbers)
