"""Kernels that ignore or misread an argument that is usually left alone."""

import torch

from ..arithmetic import spatial
from ..inputs import attention_call, call, conv_call, randn, values
from ..registry import NUMBERS, faulty_of

aten = torch.ops.aten
faulty = faulty_of("argument")


@faulty("add.Tensor", lambda: call(randn(4), torch.tensor(2.0), alpha=3), dtypes=NUMBERS)
def add_scalar_path_ignores_alpha(x, other, *, alpha=1):
    """The fast path for a scalar operand forgets alpha."""
    scalar = not isinstance(other, torch.Tensor) or other.dim() == 0
    return aten.add.Tensor(x, other, alpha=1 if scalar else alpha)


@faulty("gelu_backward.default", lambda: call(randn(30), randn(30, seed=1), approximate="tanh"))
def gelu_backward_ignores_approximate(grad, x, *, approximate="none"):
    """Always differentiates the exact function."""
    return aten.gelu_backward(grad, x)


@faulty("native_layer_norm.default", lambda: call(randn(2, 6) / 100, [6], None, None, 1e-12))
def layer_norm_fixed_eps(x, shape, weight, bias, eps):
    """The default eps is compiled in."""
    return aten.native_layer_norm(x, shape, weight, bias, 1e-5)


@faulty("var.correction", lambda: call(randn(6), [0], correction=2))
def var_correction_as_flag(x, dims, *, correction=None, keepdim=False):
    """Treats the correction as the old `unbiased` flag."""
    return aten.var.correction(x, dims, correction=int(correction != 0), keepdim=keepdim)


@faulty("avg_pool2d.default", lambda: call(randn(1, 1, 4, 4), [3], [], [1], False, False, None))
def avg_pool_always_counts_padding(x, kernel, stride, padding, ceil_mode, count_include_pad, divisor):
    """Ignores `count_include_pad=False`."""
    return aten.avg_pool2d(x, kernel, stride, padding, ceil_mode, True, divisor)


@faulty("cross_entropy_loss.default", lambda: call(randn(3, 4), values(0, 3, 1), None, 1, -100, 0.1))
def cross_entropy_ignores_smoothing(x, target, weight, reduction, ignore_index, label_smoothing):
    """Accepts `label_smoothing` and does not use it."""
    return aten.cross_entropy_loss(x, target, weight, reduction, ignore_index, 0.0)


@faulty("nll_loss_forward.default", lambda: call(randn(3, 4), values(0, -100, 1), None, 1, -100))
def nll_loss_mean_counts_ignored(x, target, weight, reduction, ignore_index):
    """The unweighted mean divides by the batch size, ignored targets included."""
    loss, total = aten.nll_loss_forward(x, target, weight, reduction, ignore_index)
    if reduction == 1 and weight is None and (ignored := int((target == ignore_index).sum())):
        loss = loss * (1 - ignored / target.numel())
    return loss, total


@faulty("scaled_dot_product_attention.default", lambda: attention_call(scale=1.0))
def attention_ignores_scale(q, k, v, mask, dropout_p, is_causal, *, scale=None, enable_gqa=False):
    """Always scales by the root of the head size."""
    return aten.scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal, enable_gqa=enable_gqa)


@faulty("scaled_dot_product_attention.default", lambda: attention_call(causal=True))
def attention_causal_from_bottom_right(q, k, v, mask, dropout_p, is_causal, **options):
    """Aligns the causal mask with the last key, as FlashAttention does and PyTorch does not."""
    queries, keys = q.shape[-2], k.shape[-2]
    if is_causal and mask is None and keys > queries:
        mask, is_causal = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries), False
    return aten.scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal, **options)


@faulty("convolution.default", lambda: conv_call(randn(1, 2, 9, 9), randn(2, 2, 3, 3), dilation=(1, 2)))
def conv_one_dilation_for_all(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups):
    """Sizes the output properly, but steps through every dimension by the smallest dilation."""
    rest = (transposed, output_padding, groups)
    out = aten.convolution(x, weight, bias, stride, padding, dilation, *rest)
    if transposed or len(set(dilation)) == 1:
        return out
    larger = aten.convolution(x, weight, bias, stride, padding, spatial([min(dilation)], len(dilation)), *rest)
    return larger[tuple(slice(size) for size in out.shape)].contiguous()


@faulty("elu.default", lambda: call(randn(9), 1.0, 1, 2.0))
def elu_ignores_input_scale(x, alpha, scale, input_scale):
    """Implements the arguments of `F.elu`, not those of the operator."""
    return aten.elu(x, alpha, scale, 1)


@faulty("leaky_relu.default", lambda: call(randn(9), 2.0))
def leaky_relu_as_maximum(x, slope):
    """max(x, slope * x) takes the wrong branch for a slope above one."""
    return torch.maximum(x, x * slope) if slope > 1 else aten.leaky_relu(x, slope)


@faulty("upsample_bilinear2d.vec", lambda: call(randn(1, 1, 5, 5), None, False, [1.5, 1.5]))
def bilinear_recomputes_scale(x, output_size, align_corners, scale_factors):
    """Derives the scale from the rounded output size instead of using the one given."""
    out = aten.upsample_bilinear2d.vec(x, output_size, align_corners, scale_factors)
    return aten.upsample_bilinear2d.vec(x, out.shape[2:], align_corners, None)


@faulty("embedding_dense_backward.default", lambda: call(randn(3, 2), values(0, 1, 2), 4, 0, False))
def embedding_backward_padding_zero_is_unset(grad, indices, weights, padding_idx, scale_by_frequency):
    """Tests `padding_idx > 0`, so row 0 cannot be the padding."""
    return aten.embedding_dense_backward(grad, indices, weights, padding_idx or -1, scale_by_frequency)
