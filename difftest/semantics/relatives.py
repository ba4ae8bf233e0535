"""Operators that an implementation writes once: mirror images, and special cases of one formula."""

import re

from difftest.core.fingerprint import kin

_GROUPS = """
    max min amax amin aminmax, argmax argmin, cummax cummin, maximum minimum, fmax fmin, any all,
    clamp clamp_min clamp_max hardtanh relu6, sign sgn, elu celu selu, sigmoid silu,
    add sub rsub, div floor_divide, addcmul addcdiv, addmm addmv baddbmm, mm bmm mv dot matmul linear,
    bitwise_left_shift bitwise_right_shift, bitwise_and bitwise_or bitwise_xor and__,
    logical_and logical_or logical_xor, eq ne lt le gt ge, var std var_mean std_mean,
    softmax log_softmax safe_softmax, scatter scatter_add scatter_reduce index_reduce, tril triu, diagonal trace,
    upsample_bilinear_aa upsample_bicubic_aa, upsample_linear upsample_bilinear upsample_trilinear upsample_bicubic,
    upsample_nearest upsample_nearest_exact, pad reflection_pad replication_pad, conv conv_transpose,
    nll_loss nll_loss_nd, norm linalg_vector_norm,
    fft_fft fft_ifft fft_rfft fft_irfft fft_fftn fft_rfftn fft_c2c fft_c2r fft_r2c
    fft_ifftn fft_irfftn fft_hfft fft_ihfft fft_hfftn fft_ihfftn fft_fft2 fft_ifft2 fft_rfft2 fft_irfft2 fft_hfft2
    fft_ihfft2,
    i0 special_i0 special_i1 special_modified_bessel_i0 special_modified_bessel_i1, polygamma special_polygamma,
    igamma igammac special_gammainc special_gammaincc, erf special_erf, quantile nanquantile, median nanmedian,
    fused_adam fused_adamw, hstack vstack dstack column_stack, tensor_split hsplit vsplit dsplit,
    special_chebyshev_polynomial_u special_chebyshev_polynomial_v special_chebyshev_polynomial_w
    special_shifted_chebyshev_polynomial_u special_shifted_chebyshev_polynomial_v
    special_shifted_chebyshev_polynomial_w,
    linalg_det det linalg_slogdet slogdet logdet, linalg_matrix_exp matrix_exp, linalg_matrix_power matrix_power,
    linalg_pinv pinverse, linalg_inv linalg_inv_ex inverse, linalg_solve linalg_solve_ex, linalg_svd svd linalg_svdvals,
    linalg_householder_product orgqr, linalg_lu_solve lu_solve, linalg_cross cross, scaled_mm scaled_mm_v2,
    full full_like new_full fill scalar_tensor, sort argsort, log_sigmoid binary_cross_entropy_with_logits
"""
_HEADS = {name: group.split()[0] for group in _GROUPS.split(",") for name in group.split()}


def head(stem: str) -> str:
    """The name that all of an operator's relatives share. A backward operator goes with its forward."""
    name = re.sub(r"_backward(_data)?$", "", kin(stem))
    return _HEADS.get(name, name)
