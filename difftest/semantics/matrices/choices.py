"""Turns one valid factorisation into another: the one that a backend chose, or one at random.

Only the choice is taken over, such as the sign of a vector or the order of the rows. The numbers stay float64's.
"""

from collections.abc import Sequence

import torch

from difftest.semantics.properties import Factors

# An operator's results. Among a backend's, None stands for one that it does not return.
Results = Sequence[torch.Tensor]
Chosen = Sequence[torch.Tensor | None]


def follow(kind: Factors, matrix: torch.Tensor, results: Results, chosen: Chosen) -> None:
    """Changes the factors of `matrix` in place, so that they make the choices that `chosen` shows."""
    first, second, third = (*chosen, None, None, None)[:3]
    if kind is Factors.SVD and results[0].dim() == matrix.dim():
        _pair(results[0], results[2].mH, first, None if third is None else third.mH, results[1].shape[-1])
    elif kind is Factors.QR and results[0].dim() == matrix.dim():
        k = min(matrix.shape[-2:])
        _pair(results[0], results[1][..., :k, :].mH, first, None if second is None else second.mH, k, real=True)
    elif kind is Factors.QR and second is not None:
        results[1].mul_(_phases(results[1].mH, second.mH, real=True).mT)
    elif kind is Factors.EIGH and second is not None and second.numel():
        results[1].mul_(_phases(results[1], second))
    elif kind is Factors.EIG and first is not None:
        order = _nearest(results[0], first)
        results[0].copy_(results[0].gather(-1, order))
        if len(results) > 1:
            results[1].copy_(results[1].gather(-1, order[..., None, :].expand(results[1].shape)))
        if second is not None:
            results[1].mul_(_phases(results[1], second))
    elif kind is Factors.LU and first is not None and first.numel():
        _pivot(kind, matrix, results, first.real.argmax(-2))
    elif kind is Factors.PACKED_LU and second is not None:
        pivots = second.clamp(1, matrix.shape[-2]).int()
        results[1].copy_(pivots)
        _pivot(kind, matrix, results, torch.lu_unpack(matrix, pivots, unpack_data=False)[0].real.argmax(-2))


def at_random(kind: Factors, matrix: torch.Tensor, results: Results, generator: torch.Generator) -> Chosen:
    """Choices for `follow`, each of which some implementation might make."""
    if kind is Factors.LU or kind is Factors.PACKED_LU:
        # With rows scaled a little, others of the nearly largest elements become the pivots.
        scaled = matrix * (1 + torch.rand(*matrix.shape[:-1], 1, generator=generator))
        if kind is Factors.PACKED_LU:
            return [None, torch.linalg.lu_factor_ex(scaled).pivots]
        return [torch.linalg.lu(scaled).P]
    if kind is Factors.REFLECTORS or kind is Factors.LDL:  # LAPACK's formats, in which only near ties are open
        return []
    drawn = [torch.randn(result.shape, dtype=result.dtype, generator=generator) for result in results]
    return [results[0].gather(-1, drawn[0].real.argsort(-1)), *drawn[1:]] if kind is Factors.EIG else drawn


def _phases(ours: torch.Tensor, theirs: torch.Tensor, real: bool = False) -> torch.Tensor:
    """For each of our columns, the factor of size 1 that brings it nearest to theirs."""
    products = (ours.conj() * theirs).sum(-2, keepdim=True).nan_to_num(0.0, 0.0, 0.0)
    found = (products.real if real else products).sgn()
    return found.masked_fill(found == 0, 1)


def _pair(
    left: torch.Tensor,
    right: torch.Tensor,
    their_left: torch.Tensor | None,
    their_right: torch.Tensor | None,
    k: int,
    real: bool = False,
) -> None:
    """The first `k` columns of two factors share a sign. Any further ones may be any basis of the space left over."""
    pairs = ((left, their_left), (right, their_right))
    sides = [(ours, theirs) for ours, theirs in pairs if theirs is not None]
    for ours, theirs in sides[:1]:
        phases = _phases(ours[..., :k], theirs[..., :k], real)
        left[..., :k].mul_(phases)
        right[..., :k].mul_(phases)
    for ours, theirs in sides:
        if ours.shape[-1] > k:
            u, _, vh = torch.linalg.svd((ours[..., k:].mH @ theirs[..., k:]).nan_to_num(0.0, 0.0, 0.0))
            ours[..., k:] = ours[..., k:] @ u @ vh


def _nearest(ours: torch.Tensor, theirs: torch.Tensor) -> torch.Tensor:
    """For each of their eigenvalues, the place of the nearest of ours that is still free."""
    apart = (theirs[..., :, None] - ours[..., None, :]).abs().nan_to_num(0.0, 0.0)
    taken, order = torch.zeros(ours.shape, dtype=torch.bool), []
    for distances in apart.unbind(-2):
        order.append(distances.masked_fill(taken, torch.inf).argmin(-1, keepdim=True))
        taken.scatter_(-1, order[-1], True)
    return torch.cat(order, -1)


def _pivot(kind: Factors, matrix: torch.Tensor, results: Results, rows: torch.Tensor) -> None:
    """Gaussian elimination on the rows in this order. The CPU's own always picks its pivots."""
    packed, k = matrix.gather(-2, rows[..., None].expand(matrix.shape)), min(matrix.shape[-2:])
    for step in range(k):
        pivot, below = packed[..., step, step, None, None], packed[..., step + 1 :, step, None]
        below.div_(pivot.masked_fill(pivot == 0, 1))
        packed[..., step + 1 :, step + 1 :] -= below * packed[..., step, None, step + 1 :]
    if kind is Factors.PACKED_LU:
        results[0].copy_(packed)
        return
    results[0].zero_().scatter_(-2, rows[..., None, :], 1)
    results[1].copy_(packed[..., :k].tril(-1) + torch.eye(packed.shape[-2], k))
    results[2].copy_(packed[..., :k, :].triu())
