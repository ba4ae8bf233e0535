"""Linear algebra by the textbook's first algorithm, or with an option misread."""

import torch

from ..inputs import call, randn, values
from ..registry import FLOATS, faulty_of, require

aten = torch.ops.aten
faulty = faulty_of("linear algebra", dtypes=(torch.float32, torch.float64))


def _hilbert(n):
    return 1 / (torch.arange(n)[:, None] + torch.arange(n) + 1.0)


@faulty("linalg_solve.default", lambda: call(values([1e-6, 1.0], [1.0, 1.0]), values([1.0], [2.0])))
def solve_swaps_only_for_zero(a, b, *, left=True):
    """Gaussian elimination that looks for another pivot only when it meets an exact zero."""
    require(left and b.dim() == a.dim() and b.shape[:-2] == a.shape[:-2] and b.numel(), "matrices on both sides")
    n, rows = a.shape[-1], torch.cat([a, b], -1)
    for k in range(n):
        if (rows[..., k, k] == 0).any():
            return aten.linalg_solve(a, b)
        rows[..., k + 1 :, :] -= rows[..., k + 1 :, k, None] / rows[..., k, k, None, None] * rows[..., k, None, :]
    return torch.linalg.solve_triangular(rows[..., :n], rows[..., n:], upper=True)


@faulty("linalg_cholesky.default", lambda: call(_hilbert(20) + torch.eye(20)))
def cholesky_clears_diagonal_tiles(a, *, upper=False):
    """Works in place on a copy in tiles of 16, and zeroes the other triangle only in the tiles on the diagonal."""
    tile = torch.arange(a.shape[-1]) // 16
    untouched = tile[:, None] > tile if upper else tile[:, None] < tile
    return torch.where(untouched, a, aten.linalg_cholesky(a, upper=upper))


@faulty("linalg_qr.default", lambda: call(_hilbert(4), "reduced"))
def qr_gram_schmidt(a, mode):
    """Classical Gram-Schmidt, whose Q loses its orthogonality with the square of the condition number."""
    require(mode == "reduced" and a.shape[-2] >= a.shape[-1] and a.numel(), "tall matrices")
    q, r = torch.zeros_like(a), a.new_zeros(*a.shape[:-2], a.shape[-1], a.shape[-1])
    for k in range(a.shape[-1]):
        r[..., k] = (q.mT @ a[..., k, None])[..., 0]
        rest = a[..., k] - (q @ r[..., k, None])[..., 0]
        r[..., k, k] = rest.norm(dim=-1)
        if (r[..., k, k] <= 1e-5 * a.abs().amax((-2, -1))).any():
            return aten.linalg_qr(a, mode)
        q[..., k] = rest / r[..., k, k, None]
    return q, r


@faulty("linalg_svdvals.default", lambda: call(_hilbert(5)))
def svdvals_from_gram_matrix(a, *, driver=None):
    """Takes the roots of the eigenvalues of A^T A, which loses half the digits of the small ones."""
    gram = a.mT @ a if a.shape[-2] >= a.shape[-1] else a @ a.mT
    return torch.linalg.eigvalsh(gram).clamp(min=0).sqrt().flip(-1)


@faulty("linalg_eigh.default", lambda: call(randn(3, 3), "U"))
def eigh_always_lower(a, uplo):
    """Reads the lower triangle whatever `UPLO` says."""
    return aten.linalg_eigh(a.nan_to_num(0.0, 0.0, 0.0), "L")


@faulty("linalg_pinv.atol_rtol_float", lambda: call(randn(3, 3) * 1e-4, rtol=1e-3))
def pinv_absolute_cutoff(a, *, atol=None, rtol=None, hermitian=False):
    """Compares the singular values with `rtol` itself, not with `rtol` times the largest."""
    if rtol is None:
        return aten.linalg_pinv.atol_rtol_float(a, atol=atol, hermitian=hermitian)
    return aten.linalg_pinv.atol_rtol_float(a, atol=max(atol or 0.0, rtol), rtol=0.0, hermitian=hermitian)


@faulty("einsum.default", lambda: call("kj,ji", [randn(3, 3), randn(3, 3, seed=1)]), dtypes=FLOATS)
def einsum_output_in_order_met(equation, operands, *, path=None):
    """Without an arrow, orders the output's labels as they first appear, and not by the alphabet."""
    if "->" not in equation:
        once = "".join(label for label in equation if label.isalpha() and equation.count(label) == 1)
        equation += "->" + "..." * ("..." in equation) + once
    return aten.einsum(equation, operands, path=path)
