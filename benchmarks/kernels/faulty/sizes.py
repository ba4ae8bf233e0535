"""Kernels that go wrong in the tail of a tile, or at the smallest and largest sizes."""

import torch
from torch.nn import functional

from ..arithmetic import along, as_rows, length, wide
from ..inputs import attention_call, call, conv_call, randn
from ..registry import NUMBERS, REALS, faulty_of

aten = torch.ops.aten
faulty = faulty_of("size")


@faulty("sum.dim_IntList", lambda: call(randn(2, 130), [1], False))
def sum_drops_partial_block(x, dims, keepdim, *, dtype=None):
    """Rows longer than a block are split into `n // 128` blocks."""
    rows, shape = as_rows(x, dims, keepdim)
    if (n := rows.shape[1]) > 128:
        rows = rows[:, : n - n % 128]
    return rows.sum(1, dtype=dtype).reshape(shape)


@faulty("silu.default", lambda: call(randn(67)))
def silu_skips_vector_tail(x):
    """The vectorised path copies the last `n % 4` elements without computing them."""
    out = functional.silu(x).contiguous()
    if x.numel() >= 64 and (tail := x.numel() % 4):
        out.view(-1)[-tail:] = x.reshape(-1)[-tail:]
    return out


@faulty("mm.default", lambda: call(randn(3, 33), randn(33, 2)))
def mm_loses_lone_last_column(a, b):
    """Counts K tiles from the last index instead of the length, and loses a tail of one."""
    if a.shape[1] > 1 and a.shape[1] % 16 == 1:
        a, b = a[:, :-1], b[:-1]
    return a @ b


@faulty("_softmax.default", lambda: call(randn(2, 35), 1, False))
def softmax_pads_with_zero(x, dim, half_to_float):
    """Masked lanes of a row longer than a warp load 0 instead of minus infinity."""
    if (n := length(x, dim)) <= 32:
        return aten._softmax(x, dim, half_to_float)
    return along(lambda rows: functional.pad(rows, (0, -n % 8)).softmax(-1)[..., :n], x, dim)


@faulty("amax.default", lambda: call(-randn(2, 35).abs(), [1], False), dtypes=NUMBERS)
def amax_pads_with_zero(x, dims, keepdim):
    """The last warp of a long row is padded with zeros, which win when all else is negative."""
    rows, shape = as_rows(x, dims, keepdim)
    if rows.shape[1] > 32:
        rows = functional.pad(rows, (0, -rows.shape[1] % 32))
    return rows.amax(1).reshape(shape)


@faulty("rms_norm.default", lambda: call(randn(2, 1500), [1500], None, 1e-6))
def rms_norm_one_block_a_row(x, shape, weight, eps):
    """The mean square is taken over the 1,024 elements that one block holds."""
    out = aten.rms_norm(x, shape, weight, eps)
    rows = wide(x).flatten(-len(shape))
    if rows.shape[-1] <= 1024:
        return out
    eps = torch.finfo(rows.dtype).eps if eps is None else eps
    rows = (rows * (rows[..., :1024].square().mean(-1, keepdim=True) + eps).rsqrt()).reshape(x.shape)
    return (rows if weight is None else rows * weight).to(out.dtype)


@faulty("cumsum.default", lambda: call(randn(600), 0), dtypes=NUMBERS)
def cumsum_carries_one_block(x, dim, *, dtype=None):
    """Each block of 256 gets the total of the block before, not of all before."""
    if length(x, dim) <= 512:
        return x.cumsum(dim, dtype=dtype)
    blocks = [block.cumsum(dim, dtype=dtype) for block in x.split(256, dim)]
    carried = [block + blocks[i].narrow(dim, 255, 1) for i, block in enumerate(blocks[1:])]
    return torch.cat([blocks[0], *carried], dim)


@faulty("argmax.default", lambda: call(torch.arange(300.0), 0, False), dtypes=NUMBERS)
def argmax_index_within_block(x, dim, keepdim):
    """Returns the winner's index within its block of 256."""
    return aten.argmax(x, dim, keepdim) % 256


@faulty("exp.default", lambda: call(randn(4200)))
def exp_without_grid_stride_loop(x):
    """The grid is capped at 4,096 threads and no thread takes a second element."""
    out = x.exp().contiguous()
    out.view(-1)[4096:] = 0
    return out


@faulty("mean.dim", lambda: call(randn(3, 0), [1], False))
def mean_of_nothing_is_zero(x, dims, keepdim, *, dtype=None):
    """Returns early on an empty input, with zeros where the mean is NaN."""
    out = aten.mean.dim(x, dims, keepdim, dtype=dtype)
    return out if x.numel() else torch.zeros_like(out)


@faulty("addmm.default", lambda: call(randn(3), randn(2, 0), randn(0, 3)))
def addmm_empty_k_skips_bias(bias, a, b, *, beta=1, alpha=1):
    """The bias is added in the first pass of the K loop, and K = 0 has none."""
    return aten.addmm(bias, a, b, beta=beta if a.shape[1] else 0, alpha=alpha)


@faulty("_log_softmax.default", lambda: call(torch.tensor(2.0), 0, False))
def log_softmax_needs_a_dimension(x, dim, half_to_float):
    """Looks up the size of `dim`, which a tensor of rank 0 does not have."""
    if x.shape[dim] == 0:
        return torch.empty_like(x)
    return aten._log_softmax(x, dim, half_to_float)


@faulty("cat.default", lambda: call(list(randn(20, 2)), 0), dtypes=REALS)
def cat_overflows_pointer_table(tensors, dim):
    """A launch takes 16 pointers, and the second launch is given the first one's again."""
    sources = [tensors[i % 16].to(t.dtype) if tensors[i % 16].shape == t.shape else t for i, t in enumerate(tensors)]
    return torch.cat(sources, dim)


@faulty("convolution.default", lambda: conv_call(randn(1, 4, 3, 3), randn(4, 2, 1, 1), groups=2))
def conv_1x1_forgets_groups(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups):
    """The matrix product that serves 1x1 filters reads the first group's channels for every group."""
    if groups > 1 and not transposed and set(weight.shape[2:]) == {1}:
        x = torch.cat([x[:, : weight.shape[1]]] * groups, 1)
    return aten.convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups)


@faulty("scaled_dot_product_attention.default", lambda: attention_call(keys=19))
def attention_attends_to_padding(q, k, v, mask, dropout_p, is_causal, **options):
    """Without a mask, the zeros that fill the last tile of keys take part in the softmax."""
    if mask is None and not is_causal and k.shape[-2] > 16:
        k, v = (functional.pad(t, (0, 0, 0, -t.shape[-2] % 16)) for t in (k, v))
    return aten.scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal, **options)
