"""The matrix that an operator works on: which argument holds it, which part is read, and how well conditioned it is."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from difftest.core import dtypes
from difftest.semantics.matrices import conditions
from difftest.semantics.properties import Properties, Structure

Named = Mapping[str, Any]
# A stable algorithm gives the exact result for a matrix whose elements are off by a few roundings of the largest,
# and by more in a longer sum. These are the roundings for any matrix, and for each row or column.
_ROUNDINGS, _ROUNDINGS_PER_ROW = 8.0, 0.5
# In float64, LAPACK's SVD takes its iteration to have converged once what is left is below about 100 roundings.
_ROUNDINGS_IN_FLOAT64 = 100.0
# A sum of squares stays in range if the largest element is within this root of the range.
SAFE_ROOT = 2.5
_MIRRORED = (Structure.HERMITIAN, Structure.INDEFINITE, Structure.DEFINITE)


def of(declared: Properties, named: Named) -> Structure | None:
    """What one call asks of its matrix."""
    if declared.structure is Structure.ANY:
        if named.get("hermitian"):
            return Structure.HERMITIAN
        if named.get("driver") == "gels" or named.get("n", 0) < 0:
            return Structure.FULL_RANK
    return declared.structure


def operand(declared: Properties, named: Named) -> Any:
    """The argument that holds the matrix."""
    return [*named.values()][declared.matrix_argument]


def unfolded(tensor: torch.Tensor, named: Named) -> tuple[torch.Tensor, tuple[int, ...]]:
    """A view of the operand, and the shape in which its elements are a batch of matrices."""
    if "ind" in named or "dims" in named:  # `tensorinv` and `tensorsolve`
        dims, side = list(named.get("dims") or ()), math.isqrt(tensor.numel())
        return tensor.movedim(dims, list(range(-len(dims), 0))), (side, side)
    return tensor, (*[1] * (2 - tensor.dim()), *tensor.shape)


def pivots(named: Named) -> Any:
    return named.get("pivots", named.get("LU_pivots"))


def is_upper(named: Named) -> bool:
    return bool(named.get("upper")) or named.get("UPLO", "L").upper() == "U"


def read(structure: Structure, named: Named, x: torch.Tensor) -> torch.Tensor:
    """The operand, with zeros in the places that the operator does not read."""
    if structure is Structure.REFLECTORS:
        return x.tril(-1)
    if structure not in (*_MIRRORED, Structure.TRIANGULAR, Structure.CHOLESKY, Structure.LDL):
        return x
    skipped = int(bool(named.get("unitriangular")))
    return x.triu(skipped) if is_upper(named) else x.tril(-skipped)


def represented(structure: Structure, named: Named, x: torch.Tensor) -> torch.Tensor:
    """The whole matrix that a triangle or a packed factorisation stands for, apart from the order of its rows."""
    x, eye = read(structure, named, x), torch.eye(*x.shape[-2:], dtype=x.dtype)
    if structure in _MIRRORED:
        return conditions.mirrored(x, is_upper(named), named.get("hermitian", True))
    if structure is Structure.CHOLESKY:
        return x.mH @ x if is_upper(named) else x @ x.mH
    if structure is Structure.LU:
        return (x.tril(-1) + eye) @ x.triu()
    if structure is Structure.LDL:
        return conditions.ldl_product(x, pivots(named), named["hermitian"])
    return x + eye if named.get("unitriangular") else x


def largest(x: torch.Tensor, dims: int = 2) -> torch.Tensor:
    """The largest magnitude over the last `dims` dimensions, which are kept. It is NaN if an element is."""
    return x.abs().amax([*range(-dims, 0)], keepdim=True) if dims else x.abs()


def backward_error(dtype: torch.dtype, shape: tuple[int, ...], least: float = 0.0) -> float:
    """By what share of its largest element a matrix may move. `least` is a coarser unit that the user allows."""
    accumulator = dtypes.accumulator(dtype)
    usual = _ROUNDINGS_IN_FLOAT64 if accumulator is torch.float64 else _ROUNDINGS
    in_sums = (usual + _ROUNDINGS_PER_ROW * max(shape[-2:])) * max(dtypes.unit(accumulator), least)
    return max(in_sums, 2 * dtypes.unit(dtype))  # a 16-bit matrix is worked on in float32


def spectrum(structure: Structure, matrix: torch.Tensor) -> torch.Tensor:
    """The singular values as shares of the largest, or for a matrix that must be definite its eigenvalues, falling."""
    matrix = (matrix / largest(matrix)).nan_to_num(0.0, 0.0, 0.0)
    found = torch.linalg.eigvalsh(matrix).flip(-1) if structure is Structure.DEFINITE else torch.linalg.svdvals(matrix)
    return torch.nan_to_num(found / largest(found, 1), 0.0)


def in_range(x: torch.Tensor, dtype: torch.dtype, root: float) -> torch.Tensor:
    """For each matrix, whether it is finite, and zero or with its largest element within this root of the range."""
    top, limits = largest(x)[..., 0, 0], dtypes.limits(dtype)
    least, most = math.pow(limits.tiny, 1 / root), math.pow(limits.max, 1 / root)
    return (top == 0) | ((top >= least) & (top <= most))


def trailing(result_rank: int, matrix_rank: int) -> int:
    """How many last dimensions of a result belong to one matrix of the batch."""
    return min(max(result_rank - matrix_rank + 2, 0), 2)


def over(per_matrix: torch.Tensor, shape: tuple[int, ...], matrix_rank: int) -> torch.Tensor:
    """A mask with an element for each matrix, spread over a result of this shape."""
    if 0 in shape:
        return torch.zeros(shape, dtype=torch.bool)
    mask = per_matrix[(..., *[None] * trailing(len(shape), matrix_rank))]
    return mask.expand(torch.broadcast_shapes(mask.shape, shape)).long().sum_to_size(shape) > 0
