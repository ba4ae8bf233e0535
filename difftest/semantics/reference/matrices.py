"""Runs a tape's matrix operator in float64, so that it is the same function as at the tested dtype."""

from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.semantics.matrices import choices, structure
from difftest.semantics.properties import Factors
from difftest.semantics.reference.tape import Entry, View


def call(entry: Entry, generator: torch.Generator | None, /, *args: Any, **kwargs: Any) -> Any:
    """The entry's operator on wide operands. With a `generator`, a factorisation makes its free choices at random."""
    declared, named = entry.properties, operators.bind(str(entry.op), args, kwargs)
    given, form = structure.operand(declared, named), structure.of(declared, named)
    view, name = structure.operand(declared, entry.named), [*named][declared.matrix_argument]
    assert form is not None
    if not given.numel():
        returned = entry.op(*args, **kwargs)
        if declared.factors in (Factors.SVD, Factors.QR):  # the space left over still has a basis
            choices.follow(declared.factors, given, returned, entry.chosen)
        return returned
    # LAPACK refuses a whole batch for one NaN, which a replay may have put there as a marker.
    spoilt = ~structure.largest(structure.read(form, named, given)).isfinite()
    matrix = given.where(~spoilt, torch.eye(*given.shape[-2:], dtype=given.dtype))
    if declared.determinant and not _is_contiguous(view):
        # Eager factorises the transpose of a contiguous matrix, and its backward was recorded accordingly.
        matrix = matrix.new_empty(*matrix.shape, 2)[..., 0].copy_(matrix)
    named |= {name: matrix} | tolerances(entry, named) | ({"check_errors": False} if "check_errors" in named else {})
    returned = entry.op(**named)
    results = list(literals.leaves(returned))
    if kind := declared.factors:
        if generator is not None:
            choices.follow(kind, matrix, results, choices.at_random(kind, matrix, results, generator))
        choices.follow(kind, matrix, results, entry.chosen)
    for result in results if spoilt.any() else ():
        if dtypes.inexact(result.dtype):
            result.masked_fill_(structure.over(spoilt[..., 0, 0], result.shape, given.dim()), torch.nan)
    return returned


def tolerances(entry: Entry, named: structure.Named) -> dict[str, Any]:
    """The default below which singular values count as zero, which depends on the tested dtype."""
    view = structure.operand(entry.properties, entry.named)
    usual = dtypes.limits(view.dtype).eps * max(view.shape[-2:])
    if not entry.properties.truncates or named.get("rtol", named.get("rcond")) is not None:
        return {}
    if "rcond" in named:
        return {"rcond": usual}
    absolute = torch.zeros(()) if named["atol"] is None else named["atol"]
    return {"rtol": torch.full_like(absolute, usual, dtype=torch.float64).masked_fill(absolute > 0, 0)}


def _is_contiguous(view: View) -> bool:
    return torch.empty_strided(view.shape, view.strides, device="meta").is_contiguous()
