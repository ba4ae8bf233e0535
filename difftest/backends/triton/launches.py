"""Sends the launches of Triton kernels on CPU tensors to the interpreter. Triton itself is imported only if used."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import logging
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from difftest.backends.triton.faults import CannotInterpret
from difftest.core import strides
from difftest.core.errors import UsageError
from difftest.core.summary import INTERPRETED

if TYPE_CHECKING:
    from difftest.backends.triton.interpreter import Kernel

_log = logging.getLogger(__name__)
_TF32 = 'tl.dot rounds float32 to TF32, as on a GPU: give it input_precision="ieee", or accept precision="tf32"'
# A search makes thousands of launches. One that loops over 65,537 rows in a single program takes a quarter of a minute.
_MOST_STEPS = 30_000
# What a reproducer needs in order to launch kernels as the check did.
IMPORT = "from difftest.backends import interpret_triton"
SWITCH_ON = "interpret_triton()  # runs Triton kernels on the CPU"


@dataclass(slots=True)
class _Watch:
    """What is known about the calls under way, and what has been learnt of them."""

    lengths: dict[int, int] = field(default_factory=dict)  # in bytes, by the address of the storage
    notes: list[str] = field(default_factory=list)
    most_steps: float = math.inf


_watches: list[_Watch] = []


def require(user: str) -> None:
    if importlib.util.find_spec("triton") is None:
        raise UsageError(f"{user} cannot run: it needs Triton (pip install triton), which has wheels for Linux only")


def interpret_triton() -> None:
    """From now on, Triton kernels that are launched on CPU tensors run in difftest's interpreter."""
    require("interpret_triton()")
    _take_over()
    if not _watches:
        _watches.append(_Watch())


@contextlib.contextmanager
def interpreted(inputs: Sequence[torch.Tensor] = (), patient: bool = True) -> Iterator[list[str]]:
    """Kernels are interpreted in here, and may touch nothing past `inputs`. Gives the notes for their verdict."""
    watch = _Watch(most_steps=math.inf if patient else _MOST_STEPS)
    for tensor in (tensor for tensor in inputs if tensor.is_cpu):
        start = tensor.untyped_storage().data_ptr()
        length = strides.extent(tensor.shape, tensor.stride(), int(tensor.storage_offset())) * tensor.element_size()
        watch.lengths[start] = max(watch.lengths.get(start, 0), length)
    with contextlib.ExitStack() as stack:
        if "triton" in sys.modules:
            _take_over()
        else:
            sys.meta_path.insert(0, finder := _OnImport())
            stack.callback(sys.meta_path.remove, finder)
        before = list(_watches)
        _watches.append(watch)
        try:
            yield watch.notes
        finally:
            _watches[:] = before


def launch(kernel: "Kernel", grid: Sequence[int], arguments: Sequence[tuple[str, Any]]) -> None:
    from difftest.backends.triton.memory import Memory

    watch = _watches[-1] if _watches else _Watch()
    notes = [INTERPRETED, _TF32] if kernel.rounds_to_tf32 else [INTERPRETED]
    watch.notes += [note for note in notes if note not in watch.notes]
    try:
        kernel.launch(grid, arguments, Memory(watch.lengths), watch.most_steps)
    except CannotInterpret as error:
        watch.notes.append(str(error))  # in a backward, the verdict would not say why there are no gradients
        raise


@functools.cache
def _take_over() -> None:
    try:
        from difftest.backends.triton import frontend
    except ImportError as error:  # kernels that do not use Triton must not suffer for it
        _log.warning("Triton kernels cannot be interpreted, since this version of Triton is unknown: %s", error)
        return
    frontend.take_over(lambda: bool(_watches), launch)


class _OnImport:
    """A finder of modules, for a launcher that imports Triton only when it is first called."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name) if name == "triton" else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), _take_over())
        return spec
