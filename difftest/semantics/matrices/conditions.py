"""What the factors of a matrix must satisfy, whichever of the valid ones they are.

Each `*_errors` function takes matrices and their factors in double precision. It maps each condition, worded as a
failure, to errors that are shares of the matrix's norm, with the batch dimensions first. A condition that no rounding
can break has an error of 0 or infinity. Reproducers copy these functions, so they use `torch` and each other only.
"""

from collections.abc import Callable

import torch

from difftest.semantics.properties import Factors

Errors = dict[str, torch.Tensor]


def share(difference: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    norm = torch.linalg.matrix_norm(matrix.nan_to_num(0.0, 0.0, 0.0), 2, keepdim=True)
    return torch.where(difference == 0, 0.0, difference.abs() / norm)


def exactly(holds: torch.Tensor) -> torch.Tensor:
    return torch.where(holds, 0.0, torch.inf)


def from_orthonormal(columns: torch.Tensor) -> torch.Tensor:
    return (columns.mH @ columns - torch.eye(columns.shape[-1])).abs()


def mirrored(a: torch.Tensor, upper: bool, hermitian: bool) -> torch.Tensor:
    half, diagonal = (a.triu(1) if upper else a.tril(-1)), a.diagonal(0, -2, -1)
    return half + (half.mH + diagonal.real.diag_embed() if hermitian else half.mT + diagonal.diag_embed())


def svd_errors(a: torch.Tensor, u: torch.Tensor, s: torch.Tensor, vh: torch.Tensor) -> Errors:
    k = s.shape[-1]
    return {
        "the singular values are negative or out of order": exactly((s >= 0) & (s == s.cummin(-1).values)),
        "the left singular vectors are not orthonormal": from_orthonormal(u),
        "the right singular vectors are not orthonormal": from_orthonormal(vh.mH),
        "U @ diag(S) @ Vh is not the matrix": share(u[..., :k] * s[..., None, :] @ vh[..., :k, :] - a, a),
    }


def eigh_errors(a: torch.Tensor, w: torch.Tensor, v: torch.Tensor, UPLO: str) -> Errors:
    a = mirrored(a, UPLO.upper() == "U", True)
    return {
        "the eigenvalues are out of order": exactly(w == w.cummax(-1).values),
        "the eigenvectors are not orthonormal": from_orthonormal(v),
        "A @ V is not V @ diag(w)": share(a @ v - v * w[..., None, :], a),
    }


def eig_errors(a: torch.Tensor, w: torch.Tensor, v: torch.Tensor | None = None) -> Errors:
    a, n = a.to(w.dtype), a.shape[-1]
    # The sums of powers notice an eigenvalue that stands twice, in place of another.
    traces = [(a.diagonal(0, -2, -1) - w).sum(-1), ((a * a.mT).sum(-1) - w * w).sum(-1)]
    first, second = (trace[..., None, None] / n**0.5 for trace in traces)
    errors = {"the eigenvalues do not add up to the trace": share(first, a)}
    errors["the squares of the eigenvalues do not add up to the trace of A @ A"] = share(share(second / 2, a), a)
    if v is not None:
        errors["an eigenvector's norm is not 1"] = (v.norm(dim=-2) - 1).abs()
        return errors | {"A @ V is not V @ diag(w)": share(a @ v - v * w[..., None, :], a)}
    # Each number tried costs an SVD, so only those are tried that are furthest from float64's eigenvalues.
    w = w.nan_to_num(0.0, 0.0, 0.0)
    apart = (w[..., :, None] - torch.linalg.eigvals(a.nan_to_num(0.0, 0.0, 0.0))[..., None, :]).abs().amin(-1)
    shifts = w.gather(-1, apart.topk(min(n, 4)).indices)[..., None, None] * torch.eye(n)
    least = torch.linalg.svdvals(a.nan_to_num(0.0, 0.0, 0.0)[..., None, :, :] - shifts)[..., -1:]
    return errors | {"A - w * I is not singular for an eigenvalue w": share(least, a)}


def qr_errors(a: torch.Tensor, q: torch.Tensor | None, r: torch.Tensor) -> Errors:
    errors = {"R is not upper triangular": exactly(r.tril(-1) == 0)}
    if r.is_complex():
        errors["the diagonal of R is not real"] = share(r.diagonal(0, -2, -1).imag[..., None], a)
    if q is None:
        return errors | {"R.mH @ R is not A.mH @ A": share(share((r.mH @ r - a.mH @ a) / 2, a), a)}
    return errors | {"Q is not orthonormal": from_orthonormal(q), "Q @ R is not the matrix": share(q @ r - a, a)}


def reflector_errors(a: torch.Tensor, packed: torch.Tensor, tau: torch.Tensor) -> Errors:
    k = tau.shape[-1]
    return qr_errors(a, torch.linalg.householder_product(packed[..., :k], tau), packed[..., :k, :].triu())


def lu_errors(a: torch.Tensor, p: torch.Tensor | None, lower: torch.Tensor, upper: torch.Tensor) -> Errors:
    errors = {
        "L is not lower triangular with ones on its diagonal": exactly(lower.triu() == torch.eye(*lower.shape[-2:])),
        "U is not upper triangular": exactly(upper.tril(-1) == 0),
    }
    product = lower @ upper
    if p is not None:
        product, orthogonal = p @ product, from_orthonormal(p) == 0
        errors["P is not a permutation"] = exactly(((p == 0) | (p == 1)) & orthogonal)
        # LAPACK compares complex pivots by the sum of their parts' sizes.
        most = 2**0.5 if lower.is_complex() else 1
        errors["a pivot is not the largest of its column"] = (lower.abs() - most).clamp(min=0)
    # Elimination may make elements grow, and it rounds them at that size.
    return errors | {"P @ L @ U is not the matrix": share(product - a, lower.abs() @ upper.abs())}


def packed_lu_errors(a: torch.Tensor, packed: torch.Tensor, pivots: torch.Tensor, pivot: bool) -> Errors:
    rows = pivots.clamp(1, a.shape[-2])
    p, lower, upper = torch.lu_unpack(packed, rows.int())
    errors = lu_errors(a, p if pivot else None, lower, upper)
    return {"a pivot is no row of the matrix, counting from 1": exactly(pivots == rows), **errors}


def ldl_product(packed: torch.Tensor, pivots: torch.Tensor, hermitian: bool) -> torch.Tensor:
    # The format is that of LAPACK's sytrf. A positive pivot is the row that was swapped with a block of one row.
    # Two equal negative ones are the row that was swapped with the second of a block of two. Others give NaN.
    n = packed.shape[-1]
    products = mirrored(packed, False, hermitian).reshape(-1, n, n)
    for a, rows in zip(products, pivots.reshape(-1, n).tolist(), strict=True):
        end = n
        while end:
            row, start = abs(rows[end - 1]), end - (1 if rows[end - 1] > 0 else 2)
            if start < 0 or rows[start] != rows[end - 1] or not end <= row <= n:
                a.fill_(torch.nan)
                break
            below, block = a[end:, start:end].clone(), a[start:end, start:end]
            across = block @ (below.mH if hermitian else below.mT)
            a[end:, end:] += below @ across
            a[end:, start:end], a[start:end, end:] = below @ block, across
            if row != end:
                a[[end - 1, row - 1], start:] = a[[row - 1, end - 1], start:]
                a[start:, [end - 1, row - 1]] = a[start:, [row - 1, end - 1]]
            end = start
    return products.reshape(packed.shape)


def ldl_errors(a: torch.Tensor, packed: torch.Tensor, pivots: torch.Tensor, hermitian: bool) -> Errors:
    difference = ldl_product(packed, pivots, hermitian) - mirrored(a, False, hermitian)
    grown = ldl_product(packed.abs(), pivots, False)
    return {"L @ D @ L.mT with its pivots is not the matrix": share(difference, grown)}


ERRORS: dict[Factors, Callable[..., Errors]] = {
    Factors.SVD: svd_errors,
    Factors.EIGH: eigh_errors,
    Factors.EIG: eig_errors,
    Factors.QR: qr_errors,
    Factors.REFLECTORS: reflector_errors,
    Factors.LU: lu_errors,
    Factors.PACKED_LU: packed_lu_errors,
    Factors.LDL: ldl_errors,
}
