"""Matrices of a chosen condition number, rank and symmetry.

Random elements nearly always give a matrix that is well conditioned and of full rank, on which an unstable algorithm
looks as good as a stable one. So most matrices are built from their singular values, at the scale of the value class.
"""

import numpy as np
import torch

from difftest.core import dtypes
from difftest.core.case import Case, InputRef, Values
from difftest.semantics import declarations, operators
from difftest.semantics.matrices import structure
from difftest.semantics.matrices.structure import Named
from difftest.semantics.properties import Structure
from difftest.semantics.reference.replay import widen

# The shares of the matrices that are built, that are singular where that is allowed, and that are symmetric by choice.
_BUILT, _SINGULAR, _SYMMETRIC = 0.7, 0.25, 0.15
# A singular matrix has a determinant of rounding errors, and repeated values leave vectors without a derivative.
_RARELY = 0.04
# Condition numbers, as the share of the dtype's digits that they cost.
_DIGITS_LOST = (0.05, 0.1, 0.1, 0.2, 0.3, 0.4, 0.5)
_MILD = 5.0
# These come out of a factorisation, which no random elements would look like.
_PACKED = (Structure.CHOLESKY, Structure.LU, Structure.LDL, Structure.REFLECTORS)


def built(case: Case, values: Values, rng: np.random.Generator) -> Values:
    """The values, with other matrices in most inputs that a matrix operator takes. They still need repairing."""
    found = list(values)
    for call in case.calls:
        if (declared := declarations.of(call.target)).structure is None:
            continue
        named = operators.named_arguments(call)
        ref, form = structure.operand(declared, named), structure.of(declared, named)
        assert form is not None
        usable = isinstance(ref, InputRef) and dtypes.inexact(found[ref.index].dtype) and found[ref.index].numel()
        if not usable or case.inputs[ref.index].state or (form not in _PACKED and rng.random() > _BUILT):
            continue
        found[ref.index] = found[ref.index].clone()
        view, shape = structure.unfolded(found[ref.index], named)
        old = widen(view).reshape(shape)
        draw = _Draw(rng, shape, view.dtype, case.requires_grad or declared.determinant, bool(case.transform))
        # A sixteenth root leaves room for a determinant.
        scale = structure.largest(old.nan_to_num(1.0, 1.0, 1.0)).clamp(1e-30, 1e30)
        matrix, *extra = draw.operand(form, named, scale ** (1 / 16) if declared.determinant else scale)
        if "UPLO" in named or form is Structure.TRIANGULAR:  # the rest must not be read, whatever it holds
            matrix = matrix.where(structure.read(form, named, torch.ones(shape[-2:])) != 0, old)
        view.copy_(matrix.reshape(view.shape))
        # The pivots or the reflectors' factors are the next argument.
        if extra and isinstance(after := [*named.values()][declared.matrix_argument + 1], InputRef):
            before = found[after.index]
            found[after.index] = extra[0][..., : before.shape[-1]].to(before.dtype).contiguous()
    return tuple(found)


class _Draw:
    """Draws one batch of matrices. Nearly all `plain` ones are of full rank, with no singular value repeated.

    `mild` ones are also well conditioned, so that differences of the forward can tell their derivatives.
    """

    def __init__(
        self, rng: np.random.Generator, shape: tuple[int, ...], dtype: torch.dtype, plain: bool, mild: bool
    ) -> None:
        self._rng, self._shape, self._dtype, self._plain, self._mild = rng, shape, dtype, plain or mild, mild

    def operand(self, form: Structure, named: Named, scale: torch.Tensor) -> list[torch.Tensor]:
        """The matrices, and after a packed factorisation its pivots or its reflectors' factors."""
        values = self._singular_values(form in (Structure.ANY, Structure.HERMITIAN, Structure.EXPONENT))
        left = self._orthonormal(self._shape[-2])
        if form in (Structure.DEFINITE, Structure.CHOLESKY):
            if named.get("check_errors") is False and values[..., 0].numel() > 2 and self._chance(0.5):
                values.view(-1, values.shape[-1])[self._rng.integers(3), 0] *= -1
            matrix = left * values[..., None, :] @ left.mH
            if form is Structure.CHOLESKY:
                return [torch.linalg.cholesky(matrix, upper=named["upper"]) * scale]
            return [matrix * scale]
        symmetric = form in (Structure.HERMITIAN, Structure.INDEFINITE, Structure.LDL)
        if symmetric or (self._shape[-1] == self._shape[-2] and self._chance(_SYMMETRIC)):
            signs = torch.from_numpy(self._rng.choice((-1.0, 1.0), values.shape))
            right = left.conj() if symmetric and not named.get("hermitian", True) else left
            right = right * signs[..., None, :]
        else:
            right = self._orthonormal(self._shape[-1])
        return self._packed(form, named, left * values[..., None, :] @ right.mH * scale)

    def _packed(self, form: Structure, named: Named, matrix: torch.Tensor) -> list[torch.Tensor]:
        if form is Structure.LU:
            return [*torch.linalg.lu_factor_ex(matrix)[:2]]
        if form is Structure.LDL:
            return [*torch.linalg.ldl_factor_ex(matrix, hermitian=named["hermitian"])[:2]]
        if form is Structure.REFLECTORS:
            return [*torch.geqrf(matrix)]
        if form is Structure.TRIANGULAR:  # R has the singular values of the matrix
            matrix = torch.linalg.qr(matrix, mode="r").R
            matrix = matrix / matrix.diagonal(0, -2, -1)[..., None] if named["unitriangular"] else matrix
            return [matrix if named["upper"] else matrix.mT]
        return [matrix]

    def _singular_values(self, may_vanish: bool) -> torch.Tensor:
        """Falling from 1. They are spread evenly, or all but one are large, or all but one small, or they repeat."""
        rng, batch, count = self._rng, self._shape[:-2], min(self._shape[-2:])
        steps = np.linspace(0, 1, count)
        patterns = [steps, steps, steps**8, steps**0.125, steps.round()]
        if self._plain and not self._chance(_RARELY):
            patterns = [(pattern + steps) / 2 for pattern in patterns]
        lost = rng.choice(_DIGITS_LOST, (*batch, 1))
        least = 1 / _MILD if self._mild else dtypes.unit(self._dtype) ** lost
        values = np.full_like(lost, least) ** patterns[rng.integers(len(patterns))]
        if may_vanish and self._chance(_RARELY if self._plain else _SINGULAR):
            values *= np.arange(count) < rng.integers(min(count - 1, 1), count, (*batch, 1), endpoint=bool(batch))
        return torch.from_numpy(values)

    def _orthonormal(self, rows: int) -> torch.Tensor:
        shape = (*self._shape[:-2], rows, min(self._shape[-2:]))
        normal = self._rng.standard_normal(shape)
        normal = normal + 1j * self._rng.standard_normal(shape) if self._dtype.is_complex else normal
        q, r = torch.linalg.qr(torch.from_numpy(normal))
        return torch.mul(q, r.diagonal(0, -2, -1).sgn()[..., None, :])

    def _chance(self, share: float) -> bool:
        return bool(self._rng.random() < share)
