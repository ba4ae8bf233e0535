"""Results about which PyTorch promises nothing, or one of two things."""

import functools

import torch

from difftest.core.case import Call, Case, InputRef, Values
from difftest.semantics import declarations, operators


def view_or_copy(case: Case) -> bool:
    return any(declarations.of(op).view_or_copy for op in case.ops)


def drops_everything(call: Call) -> bool:
    return declarations.of(str(call.target)).drops and operators.named_arguments(call)["p"] == 1


def dropped_nonfinite(case: Case, values: Values) -> torch.Tensor | None:
    """The NaNs and infinities of a lone dropout with `p=1`, which may become 0 or NaN. None for any other case."""
    call = case.calls[0]
    if len(case.calls) > 1 or not drops_everything(call) or not isinstance(call.args[0], InputRef):
        return None
    return ~values[call.args[0].index].isfinite()


def unspecified_outputs(case: Case) -> frozenset[int]:
    """Outputs that only the same implementation's backward reads, or that the caller did not ask for."""
    # The cache would keep a user's model alive.
    return frozenset() if len(case.calls) > 1 or case.own else _of_one_operator(case)


@functools.lru_cache(maxsize=256)
def _of_one_operator(case: Case) -> frozenset[int]:
    declared, named = declarations.of(case.ops[0]), operators.named_arguments(case.calls[0])
    if "output_mask" in named:
        return frozenset(index for index, wanted in enumerate(named["output_mask"]) if not wanted)
    if declared.total_weight and named["reduction"] != 1:
        return frozenset((1,))
    if declared.running_statistics and not named.get("training", False):
        return frozenset((1, 2))  # the batch's statistics: empty on a CPU, the running ones on CUDA
    return frozenset(declared.private_outputs)
