"""Results about which PyTorch promises nothing, or one of two things."""

import functools

from difftest.core.case import Case
from difftest.semantics import operators

# Documented to return a view or a copy, as it suits.
_VIEW_OR_COPY = frozenset(("reshape", "reshape_as", "flatten", "ravel", "contiguous", "to", "type_as", "dropout"))


def view_or_copy(case: Case) -> bool:
    return any(operators.stem(op) in _VIEW_OR_COPY for op in case.ops)


@functools.lru_cache(maxsize=256)
def unspecified_outputs(case: Case) -> frozenset[int]:
    """Outputs that only the same implementation's backward reads, or that the caller did not ask for."""
    call = case.calls[-1]
    if len(case.calls) > 1 or not isinstance(call.target, str):
        return frozenset()
    stem, named = operators.stem(call.target), operators.named_arguments(call)
    if "output_mask" in named:
        return frozenset(index for index, wanted in enumerate(named["output_mask"]) if not wanted)
    if stem.lstrip("_").startswith("embedding_bag") and "backward" not in stem:
        return frozenset((1, 2, 3))
    if stem in ("nll_loss_forward", "nll_loss2d_forward") and named["reduction"] != 1:
        return frozenset((1,))  # the total weight, which only a mean divides by
    if "batch_norm" in stem and not named.get("training", False):
        return frozenset((1, 2))  # the batch's statistics: empty on a CPU, the running ones on CUDA
    if stem == "_cudnn_rnn":
        return frozenset((3, 4))
    return frozenset()
