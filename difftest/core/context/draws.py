"""A program with random calls, turned into one that is given what they drew."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from difftest.core import strides
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step

# A build seeds torch with this before each call, and so does a reproducer, which then meets the same numbers.
SEED = 0


def positions(case: Case) -> list[int]:
    """Which outputs are the results of the random calls."""
    return [case.outputs.index(ResultRef(call)) for call in case.context.draws]


def given(case: Case, drawn: Sequence[torch.Tensor]) -> Case:
    """The static case with one more input for each random call, which now only copies that input."""
    calls, inputs = list(case.calls), list(case.inputs)
    # Where only a part of a permutation is returned, nothing reads the rest, and it must not count as random.
    for call in case.context.masking:
        if calls[call].target == "aten.randperm.default":
            calls[call] = replace(calls[call], target="aten.arange.default")
    for call, tensor in zip(case.context.draws, drawn, strict=True):
        calls[call] = Call("aten.clone.default", (InputRef(len(inputs)),))
        sizes, storage = tuple(tensor.shape), max(item.storage for item in inputs) + 1
        inputs.append(Input(f"drawn{call}", tensor.dtype, sizes, strides.dense(sizes), 0, storage))
    return replace(case, calls=tuple(calls), steps=(Step(tuple(inputs)),), context=replace(case.context, draws=()))
