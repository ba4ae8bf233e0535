"""What OpenVINO's CPU plug-in does not set out to compute. Such a call is `unsupported`, and no finding.

The plug-in has no 64-bit types: it takes such tensors, and computes on them in 32 bits.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from difftest.backends.builds import Job
from difftest.core.runtime import internals, tensors
from difftest.semantics import declarations
from difftest.semantics.properties import Family

_INT32 = torch.iinfo(torch.int32)
_NARROW = "OpenVINO's CPU plug-in computes int64 in int32, which these values do not fit"


def lacking(dtypes: Iterable[torch.dtype]) -> str:
    """Why a model cannot take or return one of these dtypes. Empty if it can."""
    for dtype in dtypes:
        if dtype is torch.float64:
            return "OpenVINO's CPU plug-in computes float64 in float32"
        if dtype.is_complex:
            return "OpenVINO has no complex inputs or results"
    return ""


def require_case(job: Job) -> None:
    """Raises `NotImplementedError` for a case that it cannot take on any values."""
    if why := lacking([*(item.dtype for item in job.case.inputs), *job.result_dtypes]):
        raise NotImplementedError(why)
    if any(form.type_name in ("bool", "int", "float") for form in job.forms):
        raise NotImplementedError("an OpenVINO model returns no Python numbers")
    for call in job.case.calls:
        if declarations.of(call.target).drops and not any(leaf is False for leaf in call.leaves()):
            raise NotImplementedError("OpenVINO is for inference, and leaves out dropout even in training")


def require_values(eager: Callable[..., Any], arguments: Sequence[torch.Tensor]) -> None:
    """Raises `NotImplementedError` if eager meets a value that the plug-in cannot hold, or trains."""
    copies = list(map(tensors.snapshot, arguments))
    with torch.random.fork_rng(devices=[]), _Watching():
        eager(*copies)


class _Watching(internals.DispatchMode):
    """Looks at the operands and results of each operator that eager runs."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = op(*args, **(kwargs or {}))
        if declarations.of(op).family is Family.UNINITIALISED:
            return results
        if declarations.of(op).running_statistics:
            named = dict(zip((item.name for item in internals.parameters(op)), args, strict=False))
            if named.get("training") and named.get("running_var") is not None:
                raise NotImplementedError("OpenVINO is for inference, and updates no running statistics")
        for value in internals.tree_leaves((args, kwargs, results)):
            # Other operators take huge integers that are no values, such as the end of a slice.
            if type(value) is int and torch.Tag.pointwise in op.tags and not _INT32.min <= value <= _INT32.max:
                raise NotImplementedError(_NARROW)
            if isinstance(value, torch.Tensor) and value.layout is torch.strided:
                _require(value)
        return results


def _require(value: torch.Tensor) -> None:
    if value.dtype is torch.float64:
        raise NotImplementedError(lacking([value.dtype]))
    if value.dtype is torch.int64 and ((value < _INT32.min) | (value > _INT32.max)).any():
        raise NotImplementedError(_NARROW)
    if value.dtype is torch.bfloat16 and ((value != 0) & (value.abs() < torch.finfo(value.dtype).tiny)).any():
        raise NotImplementedError("the processor's bfloat16 instructions flush subnormal numbers to zero")
