"""How a kernel is called: the buffers that it writes, the inputs that it clobbers, and the calls that it is for."""

import inspect
import itertools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from difftest.backends import Kernels
from difftest.core import strides
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step, Values
from difftest.core.errors import UsageError, first_line
from difftest.core.runtime import tensors, upstreams
from difftest.engine.check.subjects import Subject
from difftest.semantics import operators, validity
from difftest.strategies import Example, Program, examples
from difftest.strategies.choices import Rejected
from difftest.strategies.generators import Generator

_log = logging.getLogger(__name__)
_COPY = "aten.copy_.default"


@dataclass(frozen=True, slots=True)
class Given:
    """One of a user's calls of the kernel, as the reference would be called."""

    case: Case
    values: Values
    buffers: Sequence[Input]  # those that only the kernel takes
    device: torch.device


class Conventions:
    """Applies `writes=`, `clobbers=` and `where=` to the cases of a search."""

    def __init__(
        self,
        subject: Subject,
        writes: Sequence[str | int],
        clobbers: Sequence[str | int],
        where: Callable[..., object] | None = None,
    ) -> None:
        self._target, self._where = subject.target, where
        self._where_needs_values = False
        if (writes or clobbers) and not isinstance(subject.backend, Kernels):
            raise UsageError("writes= and clobbers= are for a kernel, and need like=")
        positions = sorted(subject.position(name, "writes") for name in writes)
        self._buffers: list[int] = []  # positions at which only the kernel takes a buffer
        if positions and isinstance(subject.backend, Kernels) and not subject.takes_buffers(positions, writes):
            self._buffers = subject.backend.buffers = positions
        # By the reference's names: the buffers that it takes too, and the inputs that the kernel may overwrite.
        self.blank = () if self._buffers else tuple(map(self._name, positions))
        own = [name for name in clobbers if name != upstreams.NAME or name in subject.names(of_kernel=True)]
        self.clobbered = tuple(self._name(subject.position(name, "clobbers")) for name in own)
        self.clobbers_upstream = len(own) < len(clobbers)

    def _name(self, position: int) -> str:
        position -= sum(buffer < position for buffer in self._buffers)
        return examples.positional_names(self._target, position + 1)[position]

    def read(self, example: Any, opened: bool = False) -> Given:
        args, kwargs = _arguments(example)
        if self._buffers and max(self._buffers) >= len(args):
            raise UsageError(f"writes= names argument {max(self._buffers)}, and an example has only {len(args)}")
        buffers, _ = tensors.describe([(_buffer_name(index), args[at]) for index, at in enumerate(self._buffers)])
        args = [value for position, value in enumerate(args) if position not in self._buffers]
        found = (leaf.device for leaf in tensors.flatten((args, kwargs)) if isinstance(leaf, torch.Tensor))
        device = next((device for device in found if device.type != "cpu"), tensors.CPU)
        return Given(*examples.case_of(self._target, args, kwargs, opened), buffers, device)

    def adapted(self, given: Given) -> tuple[Case, Values]:
        """The call as it is run, with poison in every buffer."""
        case = self._adapt(given.case, given.buffers)
        return case, _poisoned(case, given.values)

    def bind(self, generator: Generator) -> None:
        generator.where = self.allows if self._where else None
        generator.adapt = self._adapt if self._buffers or self.blank else None

    def _adapt(self, case: Case, buffers: Sequence[Input] = ()) -> Case:
        if self._buffers:
            return _with_buffers(case, buffers)
        return _blanked(case, self.blank) if self.blank else case

    def allows(self, case: Case, values: Values | None = None) -> bool:
        """`where` sees the call's arguments as the kernel would. While drawing, they are meta tensors if possible."""
        if self._where is None:
            return True
        if values is not None:
            return self._ask(case, tensors.place(case.inputs, values).tensors)
        if not self._where_needs_values:
            try:
                return self._ask(case, [_without_memory(item) for item in case.inputs])
            except Exception:
                _log.debug("where= cannot do with meta tensors, so it gets tensors of ones", exc_info=True)
                self._where_needs_values = True
        return self.allows(case, tuple(torch.ones(item.sizes, dtype=item.dtype) for item in case.inputs))

    def _ask(self, case: Case, given: Sequence[torch.Tensor]) -> bool:
        assert self._where is not None
        args, kwargs = operators.arguments(operators.with_defaults(case.calls[0]), given, (), tensors.CPU)
        return bool(_call_with_what_it_takes(self._where, args, kwargs))


def _without_memory(item: Input) -> torch.Tensor:
    memory = torch.empty(item.extent, dtype=item.dtype, device="meta")
    return memory.as_strided(item.sizes, item.strides, item.offset).requires_grad_(item.requires_grad)


def _buffer_name(index: int) -> str:
    return f"out{index or ''}"


def _with_buffers(case: Case, given: Sequence[Input] = ()) -> Case:
    """A reference that returns its results, made to copy them into new inputs, as the kernel writes them there."""
    try:
        ones = tensors.place(case.inputs, validity.ones(case)).tensors
        returned = operators.execute(case, ones, tensors.CPU)
    except Exception as error:
        raise Rejected(f"the reference raises {first_line(error)}") from error
    results, count = tensors.flatten(returned), len(case.inputs)
    if not given:
        given = [
            Input(_buffer_name(index), result.dtype, tuple(result.shape), strides.dense(result.shape), 0, 0)
            for index, result in enumerate(results)
        ]
    buffers = [replace(item, storage=count + index, blank=True) for index, item in enumerate(given[: len(results)])]
    single = isinstance(returned, torch.Tensor)
    copies = (Call(_COPY, (InputRef(count + i), ResultRef(0, None if single else i))) for i in range(len(buffers)))
    return Case((*case.calls, *copies), (Step((*case.inputs, *buffers)),), ())


def _blanked(case: Case, names: Sequence[str]) -> Case:
    """A reference that takes the buffers itself. What it returns is then beside the point."""
    return replace(case.with_inputs(lambda item: replace(item, blank=item.name in names)), outputs=())


def _poisoned(case: Case, values: Values) -> Values:
    """The values, with poison for each buffer."""
    return tuple(
        torch.full(item.sizes, tensors.poison(item.dtype), dtype=item.dtype) if item.blank or value is None else value
        for item, value in itertools.zip_longest(case.inputs, values)
    )


def examples_in(inputs: Any) -> list[Any]:
    if isinstance(inputs, torch.Tensor | Mapping) or not isinstance(inputs, Iterable) or not (found := list(inputs)):
        raise UsageError("inputs= takes a list of example calls, such as [(x, y)], or a Hypothesis strategy")
    return found


def _arguments(example: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """An example is a tuple of arguments, a dict of keywords, a pair of the two, or one argument."""
    if isinstance(example, Example):
        return example.arguments()
    if isinstance(example, Program):
        raise UsageError(
            "a program brings its own function: use difftest.compare(program.function, *program.arguments())"
        )
    if isinstance(example, Mapping):
        return (), example
    if not isinstance(example, tuple | list):
        return (example,), {}
    paired = len(example) == 2 and isinstance(example[0], tuple | list) and isinstance(example[1], Mapping)
    return (example[0], example[1]) if paired else (example, {})


def _call_with_what_it_takes(function: Callable[..., object], args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
    """A predicate may name only the first few arguments."""
    taken = inspect.signature(function).parameters.values()
    kinds = {item.kind for item in taken}
    count = sum(item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD) for item in taken)
    names = {item.name for item in taken}
    keywords = {k: v for k, v in kwargs.items() if k in names or inspect.Parameter.VAR_KEYWORD in kinds}
    return function(*(args if inspect.Parameter.VAR_POSITIONAL in kinds else args[:count]), **keywords)
