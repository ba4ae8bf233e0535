"""Special functions: `torch.special`, and its older names in `torch`."""

from dataclasses import replace

import torch

from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops import pointwise
from difftest.strategies.rules import minor

_HIGHEST_DEGREE = 12

minor("igamma igammac special_zeta special_xlog1py special_gammainc special_gammaincc special_xlogy")(pointwise.binary)
minor("special_logit")(pointwise.logit)
minor("special_round")(pointwise.round_decimals)


@minor("""
    sinc special_entr special_erfcx special_ndtr special_ndtri special_i0e special_i1 special_i1e special_airy_ai
    special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1 special_spherical_bessel_j0
    special_modified_bessel_i0 special_modified_bessel_i1 special_modified_bessel_k0 special_modified_bessel_k1
    special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1
    special_erf special_erfc special_erfinv special_exp2 special_expm1 special_expit special_log1p special_sinc
    special_gammaln special_digamma special_psi special_i0
""")
@minor("polygamma special_polygamma", n=(0, 1, 1, 2, 3, 4, 7))
@minor("mvlgamma special_multigammaln", p=(1, 2, 2, 3, 5))
def function(d: Draw, **orders: tuple[int, ...]) -> Arguments:
    (name,) = operands.tensor_names(d)
    return {name: d.any_tensor(name)} | {order: d.pick(order, pool) for order, pool in orders.items()}


@minor("""
    special_chebyshev_polynomial_t special_chebyshev_polynomial_u special_chebyshev_polynomial_v
    special_chebyshev_polynomial_w special_shifted_chebyshev_polynomial_t special_shifted_chebyshev_polynomial_u
    special_shifted_chebyshev_polynomial_v special_shifted_chebyshev_polynomial_w special_hermite_polynomial_h
    special_hermite_polynomial_he special_laguerre_polynomial_l special_legendre_polynomial_p
""")
def polynomial(d: Draw) -> Arguments:
    """The degrees are integers, which no rounding can change."""
    shape = d.shape("x")
    dtype = d.pick("n dtype", (torch.int64, torch.int32, torch.int8))
    named = {"x": d.tensor("x", shape), "n": d.tensor("n", d.broadcast("n", shape), dtype)}
    d.inputs[-1] = replace(d.inputs[-1], bounds=(0, _HIGHEST_DEGREE))
    return named
