"""Kernels that assume something about strides, offsets or distinct pointers."""

import torch
from torch import Tensor

from ..inputs import call, channels_last, conv_call, randn, values
from ..pointers import misread, packed
from ..registry import REALS, faulty_of

aten = torch.ops.aten
faulty = faulty_of("layout")


def _is_channels_last(x):
    return x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last)


@faulty("relu.default", lambda: call(randn(4, 10)[:, ::2]))
def relu_ignores_gaps(x):
    """Walks memory linearly, which suits any dense layout but not a slice."""
    if 0 in x.stride():
        return x.relu()
    return misread(x, torch.empty_like(x).stride()).relu()


@faulty("sigmoid.default", lambda: call(randn(9)[2:]))
def sigmoid_ignores_offset(x):
    """Takes the storage's pointer for the tensor's."""
    return misread(x, offset=0).sigmoid()


@faulty("tanh.default", lambda: call(randn(40)[1:]))
def tanh_assumes_alignment(x):
    """Vector loads round a contiguous input's address down to 16 bytes."""
    if x.is_contiguous() and x.numel() >= 16:
        x = misread(x, offset=x.storage_offset() - x.storage_offset() % (16 // x.element_size()))
    return x.tanh()


@faulty("mul.Tensor", lambda: call(randn(3, 4), randn(3, 1).expand(3, 4)))
def mul_clamps_zero_stride(x, other):
    """Clamps strides to at least one, so an expanded operand moves."""
    if isinstance(other, Tensor):
        other = misread(other, [max(step, 1) for step in other.stride()])
    return x * other


@faulty("_softmax.default", lambda: call(randn(5, 6).t(), -1, False))
def softmax_assumes_unit_inner_stride(x, dim, half_to_float):
    """Is given the stride between rows but not the one within them."""
    if x.dim() and dim % x.dim() == x.dim() - 1:
        x = misread(x, (*x.stride()[:-1], 1))
    return aten._softmax(x, dim, half_to_float)


@faulty("mm.default", lambda: call(randn(4, 8)[:, :5], randn(5, 3)))
def mm_ignores_leading_dimension(a, b):
    """Passes K as the leading dimension of a row-major matrix."""
    if a.stride(1) == 1 and a.stride(0) > a.shape[1]:
        a = misread(a, packed(a.shape))
    return a @ b


@faulty("bmm.default", lambda: call(randn(3, 4, 5), randn(6, 5, 2)[::2]))
def bmm_assumes_packed_batches(a, b):
    """Works the batch stride out from the sizes whenever each matrix is contiguous."""
    if b.numel() and b[0].is_contiguous():
        b = misread(b, packed(b.shape))
    return a.bmm(b)


@faulty("group_norm.default", lambda: call(channels_last(randn(2, 4, 3, 3)), 2, None, None, 1e-5, True))
def group_norm_misreads_channels_last(x, groups, weight, bias, eps, cudnn_enabled):
    """Accepts any dense input, then indexes it as NCHW."""
    if _is_channels_last(x):
        x = misread(x, packed(x.shape))
    return aten.group_norm(x, groups, weight, bias, eps, cudnn_enabled)


@faulty("convolution.default", lambda: conv_call(randn(1, 3, 6, 6), channels_last(randn(2, 3, 3, 3))))
def conv_misreads_channels_last_weight(x, weight, *rest):
    """Converts the input's memory format and forgets the weight's."""
    if _is_channels_last(weight):
        weight = misread(weight, packed(weight.shape))
    return aten.convolution(x, weight, *rest)


@faulty("native_layer_norm.default", lambda: call(randn(3, 6), [6], randn(12)[::2], None, 1e-5))
def layer_norm_assumes_contiguous_weight(x, shape, weight, bias, eps):
    """Makes the input contiguous, but not the weight."""
    if weight is not None:
        weight = misread(weight, packed(weight.shape))
    return aten.native_layer_norm(x, shape, weight, bias, eps)


@faulty("index_select.default", lambda: call(randn(5, 2), 0, torch.arange(5)[::2]), dtypes=REALS)
def index_select_assumes_contiguous_index(x, dim, index):
    """Reads the indices one after another, whatever their stride."""
    if x.dim() and index.numel():
        index = misread(index, packed(index.shape)).clamp(0, x.shape[dim] - 1)
    return x.index_select(dim, index)


@faulty("add.out", lambda: call(randn(3, 4), randn(3, 4, seed=1), out=randn(4, 3).t()))
def add_out_assumes_contiguous_out(x, other, *, alpha=1, out):
    """Stores row by row into an `out` of any strides."""
    result = aten.add(x, other, alpha=alpha)
    if out.shape != result.shape or 0 in out.stride():
        return aten.add.out(x, other, alpha=alpha, out=out)
    out.as_strided(out.shape, packed(out.shape)).copy_(result)
    return out


@faulty("cat.default", lambda: call([values(1.0, 2.0)] * 2, 0), dtypes=REALS)
def cat_keys_inputs_by_pointer(tensors, dim):
    """Its table of copies is keyed by pointer, so a tensor given twice is copied once."""
    keys = [(t.data_ptr(), t.shape, t.stride()) for t in tensors]
    return torch.cat([torch.zeros_like(t) if keys[i] in keys[:i] else t for i, t in enumerate(tensors)], dim)


@faulty("addcmul_.default", lambda: call(x := randn(6), randn(6, seed=1), x))
def addcmul_assumes_no_aliasing(x, first, second, *, value=1):
    """Updates in two halves and loads its operands again, which shows when one of them is `self`."""
    if any(x.data_ptr() == operand.data_ptr() for operand in (first, second)):
        return x.addcmul_(first, second, value=value / 2).addcmul_(first, second, value=value / 2)
    return x.addcmul_(first, second, value=value)
