"""Repairs for the operators that work on whole matrices. Each is repaired by the structure that it declares.

A repaired matrix is finite, far from overflow, and so far from singular that every stable algorithm takes it.
"""

import functools
from types import SimpleNamespace

import torch

from difftest.core import dtypes
from difftest.semantics import declarations
from difftest.semantics.matrices import structure
from difftest.semantics.matrices.structure import Named
from difftest.semantics.properties import Properties, Structure
from difftest.semantics.reference.replay import widen
from difftest.semantics.validity.table import repairs, replace

# The largest element lies within this root of the dtype's range, so that a solution and its square do too.
_ROOT = 4.0
# The least singular value is this many times what rounding moves it by.
_MARGIN = 32.0
# The largest 1-norm of a matrix whose exponential is taken.
_EXPONENT = 16.0
_ANY_RANK = (Structure.ANY, Structure.HERMITIAN)


def _repair(declared: Properties, a: SimpleNamespace) -> None:
    named = vars(a)
    given, form = structure.operand(declared, named), structure.of(declared, named)
    assert form is not None
    if not (dtypes.inexact(given.dtype) and given.numel()):
        return
    for other in named.values():
        if isinstance(other, torch.Tensor) and other is not given and dtypes.inexact(other.dtype):
            _bring_into_range(other, other.reshape(1, -1))
    for name in ("atol", "rtol", "tol", "rcond"):
        if isinstance(tolerance := named.get(name), torch.Tensor):
            replace(tolerance, (tolerance >= 0) & (tolerance < 0.1), tolerance.abs() / (1 + tolerance.abs()) / 16)
    view, shape = structure.unfolded(given, named)
    x = view.reshape(shape).clone()
    _bring_into_range(x, structure.read(form, named, x))
    _shape(form, named, x)
    if form is Structure.EXPONENT:
        norm = widen(x).abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
        replace(x, norm <= _EXPONENT, widen(x) * torch.exp2(-(norm / _EXPONENT).log2().ceil()))
    elif form is Structure.REFLECTORS:
        _make_reflectors(x, [*named.values()][1])
    elif form not in _ANY_RANK:
        _condition(form, named, x)
    view.copy_(x.view(view.shape))


def _bring_into_range(x: torch.Tensor, read: torch.Tensor) -> None:
    """`read` has the elements of `x` that count, as matrices. Scaling by a power of two keeps their digits."""
    if not x.numel() or structure.in_range(widen(read), x.dtype, _ROOT).all():
        return
    counted, finite = read != 0, widen(read).nan_to_num(1.0, 2.0, -2.0)
    parts = torch.view_as_real(finite) if finite.is_complex() else finite[..., None]
    top = parts.abs().amax((-3, -2, -1), keepdim=True)
    fits = structure.in_range(finite, x.dtype, _ROOT)[..., None, None, None]
    parts.copy_(parts.where(fits, parts / torch.exp2(top.log2().floor().clamp(max=1023))))
    replace(x, ~counted.view(x.shape), finite.view(x.shape))


def _shape(form: Structure, named: Named, x: torch.Tensor) -> None:
    """An operator that does not say which triangle it reads gets both to agree."""
    if form is Structure.CHOLESKY:
        diagonal = x.diagonal(0, -2, -1)
        replace(diagonal, diagonal == diagonal.real.abs(), diagonal.real.abs())
        x.copy_(structure.read(form, named, x))
    elif form in (Structure.HERMITIAN, Structure.INDEFINITE, Structure.DEFINITE) and "UPLO" not in named:
        whole = structure.represented(form, named, x)
        replace(x, x == whole, whole)
    if x.is_complex() and ("UPLO" in named or (form is Structure.LDL and named["hermitian"])):
        x.diagonal(0, -2, -1).imag.zero_()
    if form is Structure.LU:
        _swaps(structure.pivots(named), x.shape[-2])


def _swaps(pivots: torch.Tensor, rows: int) -> None:
    """Elimination swaps each row with itself or a later one. LAPACK counts them from 1."""
    own = torch.arange(1, pivots.shape[-1] + 1)
    replace(pivots, (pivots >= own) & (pivots <= rows), own + pivots % (rows - own + 1))


def _condition(form: Structure, named: Named, x: torch.Tensor) -> None:
    """A matrix that is too near to singular gets a diagonal that dominates its rows."""
    wide, size = widen(x), max(x.shape[-2:])
    least = structure.spectrum(form, structure.represented(form, named, wide))[..., -1]
    floor = min(_MARGIN * structure.backward_error(x.dtype, x.shape), 1 / 16)
    # The forms that report a failure instead of raising are also asked about clearly indefinite matrices.
    reports = form is Structure.DEFINITE and named.get("check_errors") is False
    valid = (least.abs() if reports else least) >= floor
    if valid.all():
        return
    top = structure.largest(structure.read(form, named, wide))
    top, eye = top.masked_fill(top == 0, 1), torch.eye(*x.shape[-2:], dtype=torch.bool)
    mended = (wide / top / (4 * size)).masked_fill(eye, 1)
    if not named.get("unitriangular") and form not in (Structure.LU, Structure.LDL):
        mended = (wide / torch.exp2(top.log2().floor())).masked_fill(eye, 8 * size)
    counted = structure.read(form, named, torch.ones(x.shape[-2:])) != 0
    replace(x, valid[..., None, None] | (~counted & (form is Structure.TRIANGULAR)), mended)
    if form is Structure.LDL:
        replace(structure.pivots(named), valid[..., None], torch.arange(1, size + 1))


def _make_reflectors(x: torch.Tensor, tau: torch.Tensor) -> None:
    """Each `I - tau v v^H` is unitary, as those that `geqrf` gives are."""
    replace(x, (x.tril(-1).abs() <= 1), (widen(x) / structure.largest(widen(x).tril(-1)) / 2))
    lengths = 1 + widen(x).tril(-1).abs().square().sum(-2)[..., : tau.shape[-1]]
    off = ((1 - widen(tau) * lengths).abs() - 1).abs()
    replace(tau, off <= _MARGIN * structure.backward_error(x.dtype, x.shape), 2 / lengths)


@repairs("lu_unpack")
def _unpacked_swaps(a: SimpleNamespace) -> None:
    _swaps(a.LU_pivots, a.LU_data.shape[-2])


@repairs("linalg_matrix_norm linalg_norm nuclear_norm")
def _finite_for_svd(a: SimpleNamespace) -> None:
    """LAPACK refuses a NaN or an infinity, so the norms that need singular values get none."""
    dims = a.self.dim() if getattr(a, "dim", None) is None else len(a.dim)
    if dims == 2 and getattr(a, "ord", "nuc") in (2, -2, "nuc") and dtypes.inexact(a.self.dtype):
        _bring_into_range(a.self, a.self.reshape(1, -1))


for _stem, _declared in declarations.DECLARED.items():
    if _declared.structure:
        repairs(_stem)(functools.partial(_repair, _declared))
