"""The matrices of a batch for which a matrix operator has no one result. The others of the batch are still judged."""

import math

import torch

from difftest.core import dtypes
from difftest.semantics.matrices import structure
from difftest.semantics.properties import Factors, Structure
from difftest.semantics.reference import matrices
from difftest.semantics.reference.replay import Replay
from difftest.semantics.reference.tape import Entry, View
from difftest.semantics.unspecified import reach

# Two numbers are told apart if they differ by this many times what rounding moves them by. Nearer than that, the
# inverse of their difference has no bound that a few replays could find.
_APART = 4.0
# LAPACK's gelsy only estimates the singular values at which it cuts, and is off by up to about this factor.
_ESTIMATE = 10.0
_ANY_RANK = (Structure.ANY, Structure.HERMITIAN, Structure.EXPONENT, Structure.REFLECTORS)


def hazards(replay: Replay, entry: Entry, results: list[torch.Tensor]) -> reach.Masks:
    """A mask for each result of the entry."""
    declared = entry.properties
    named = {name: replay.read(value) if isinstance(value, View) else value for name, value in entry.named.items()}
    view, form = structure.operand(declared, entry.named), structure.of(declared, named)
    assert form is not None
    if 0 in view.shape:
        return []
    given, near = structure.operand(declared, named), _APART * structure.backward_error(view.dtype, view.shape)
    accumulator = dtypes.accumulator(view.dtype)
    whole = ~structure.in_range(structure.read(form, named, given), accumulator, structure.SAFE_ROOT)
    matrix = structure.represented(form, named, given)
    spectrum = structure.spectrum(form, matrix)
    singular = spectrum[..., -1] <= near
    if declared.truncates and form in _ANY_RANK:
        whole |= _near_the_cutoff(entry, named, matrix, near)
    if declared.determinant:
        whole |= _product_leaves_range(results[-2].diagonal(0, -2, -1), accumulator) & (len(results) == 3)
    opened = [whole | singular if form not in _ANY_RANK else whole] * len(results)
    if form is Structure.DEFINITE and not dtypes.inexact(results[-1].dtype):  # the report that it is indefinite
        opened[-1] = whole | (spectrum[..., -1].abs() <= near)
    if declared.determinant:  # the factors that it keeps for the backward
        opened[-2:] = [opened[0] | singular] * 2
    elif declared.factors in (Factors.QR, Factors.REFLECTORS, Factors.LU):  # they go by the leading columns
        opened = [whole | (structure.spectrum(form, matrix[..., : min(view.shape[-2:])])[..., -1] <= near)] * 3
    elif declared.factors in (Factors.SVD, Factors.EIGH, Factors.EIG) and replay.tape.has_derivative:
        opened = [whole | (_repeats(declared.factors, results, near) & (r.dim() == matrix.dim())) for r in results]
    others = (other for other in entry.reads if other is not view and other not in entry.overwritten)
    most = dtypes.limits(accumulator).max ** (1 / structure.SAFE_ROOT)
    reached = reach.of(replay, entry, {other: ~(replay.read(other).abs() <= most) for other in others})
    rows = zip(opened, results, reached, strict=False)
    return [structure.over(mask, result.shape, matrix.dim()) | more for mask, result, more in rows]


def _near_the_cutoff(entry: Entry, named: structure.Named, matrix: torch.Tensor, near: float) -> torch.Tensor:
    """Whether rounding decides if a singular value counts as zero."""
    named = {**named, **matrices.tolerances(entry, named)}
    values = torch.linalg.svdvals(matrix.nan_to_num(0.0, 0.0, 0.0))
    top, given = values[..., :1], (named.get("atol"), named.get("rtol", named.get("rcond")))
    absolute, relative = (torch.as_tensor(0.0 if tolerance is None else tolerance)[..., None] for tolerance in given)
    cutoff = torch.maximum(absolute, relative * top)
    factor = _ESTIMATE if named.get("driver", "") in (None, "gelsy") else 1.0
    return torch.any((values > cutoff / factor - near * top) & (values < cutoff * factor + near * top), -1)


def _product_leaves_range(diagonal: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    logarithms, limits = diagonal.abs().log().nan_to_num(0.0, 0.0, 0.0), dtypes.limits(dtype)
    too_large = logarithms.clamp(min=0).sum(-1) > math.log(limits.max / 4)
    return too_large | (logarithms.clamp(max=0).sum(-1) < math.log(limits.tiny * 4))


def _repeats(kind: Factors, results: list[torch.Tensor], near: float) -> torch.Tensor:
    """Whether two eigenvalues or singular values are too close for a derivative, which divides by their difference."""
    values = results[kind is Factors.SVD]
    if kind is Factors.SVD:  # it divides by the values themselves too
        values = torch.nn.functional.pad(values, (0, 1))
    gaps = (values[..., :, None] - values[..., None, :]).abs() + torch.full(values.shape[-1:], math.inf).diag()
    # The eigenvalues of a defective matrix move by a root of the rounding.
    limit = near**0.5 if kind is Factors.EIG else near
    return gaps.amin((-2, -1)) <= limit * values.abs().amax(-1)
