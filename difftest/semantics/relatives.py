"""Operators that an implementation writes once: mirror images, and special cases of one formula."""

import re

from difftest.core.finding import kin

_GROUPS = """
    max min amax amin aminmax, argmax argmin, cummax cummin, maximum minimum, fmax fmin, any all,
    clamp clamp_min clamp_max hardtanh relu6, sign sgn, elu celu selu, sigmoid silu,
    add sub rsub, div floor_divide, addcmul addcdiv, addmm addmv baddbmm, mm bmm mv dot matmul linear,
    bitwise_left_shift bitwise_right_shift, bitwise_and bitwise_or bitwise_xor and__,
    logical_and logical_or logical_xor, eq ne lt le gt ge, var std var_mean,
    softmax log_softmax safe_softmax, scatter scatter_add scatter_reduce, tril triu, diagonal trace,
    upsample_bilinear_aa upsample_bicubic_aa, upsample_linear upsample_bilinear upsample_trilinear upsample_bicubic,
    upsample_nearest upsample_nearest_exact, pad reflection_pad replication_pad, conv conv_transpose,
    nll_loss nll_loss_nd, norm linalg_vector_norm,
    fft_fft fft_ifft fft_rfft fft_irfft fft_fftn fft_rfftn fft_c2c fft_c2r fft_r2c,
    full full_like new_full fill scalar_tensor, sort argsort, log_sigmoid binary_cross_entropy_with_logits
"""
_HEADS = {name: group.split()[0] for group in _GROUPS.split(",") for name in group.split()}


def head(stem: str) -> str:
    """The same for relatives. A backward operator goes with its forward, whose gradient it gives."""
    name = re.sub(r"_backward(_data)?$", "", kin(stem))
    return _HEADS.get(name, name)
