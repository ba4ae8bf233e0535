"""Kernels that are right on ordinary values and wrong on special ones."""

from math import inf, nan

import torch

from ..arithmetic import length, wide
from ..inputs import attention_call, call, randn, values
from ..registry import INTEGERS, NUMBERS, faulty_of, require

aten = torch.ops.aten
faulty = faulty_of("special value")


@faulty("relu.default", lambda: call(values(nan, 1.0)))
def relu_swallows_nan(x):
    """`x > 0 ? x : 0` turns NaN into zero."""
    return torch.where(x > 0, x, 0)


@faulty("amax.default", lambda: call(values(1.0, nan, 2.0), [0], False))
def amax_skips_nan(x, dims, keepdim):
    """Reduces with `fmaxf`, which prefers a number to NaN."""
    return aten.amax(x.masked_fill(x.isnan(), -inf), dims, keepdim)


@faulty("_softmax.default", lambda: call(values(100.0, 99.0), 0, False))
def softmax_without_maximum(x, dim, half_to_float):
    """Does not subtract the maximum, so `exp` overflows."""
    powers = wide(x).exp()
    return (powers / powers.sum(dim, keepdim=True)).to(x.dtype)


@faulty("tanh.default", lambda: call(values(50.0)))
def tanh_overflows(x):
    """(e^2x - 1) / (e^2x + 1) is infinity over infinity for large x."""
    grown = (2 * wide(x)).expm1()
    return (grown / (grown + 2)).to(x.dtype)


@faulty("logaddexp.default", lambda: call(values(-inf), values(-inf)))
def logaddexp_subtracts_infinities(a, b):
    """Takes the difference of its arguments, which is NaN for equal infinities."""
    return torch.logaddexp(a, b).masked_fill(a.isinf() & (a == b), nan)


@faulty("round.default", lambda: call(values(0.5, 2.5)))
def round_halves_away_from_zero(x):
    """Calls `roundf` where PyTorch rounds halves to even."""
    return torch.where(x.frac().abs() == 0.5, x.trunc() + x.sign(), x.round())


@faulty("floor_divide.default", lambda: call(values(-7), values(2)), dtypes=NUMBERS)
def floor_divide_truncates_integers(x, other):
    """Integers use C's division, which rounds towards zero."""
    out = aten.floor_divide(x, other)
    if out.is_floating_point():
        return out
    return out + ((out < 0) & (out * other != x.to(out.dtype)))


@faulty("remainder.Scalar", lambda: call(values(-7, 7), 3), dtypes=NUMBERS)
def remainder_keeps_integer_sign(x, other):
    """Integers use C's `%`, whose result has the sign of the dividend."""
    out = aten.remainder(x, other)
    return out if out.is_floating_point() else aten.fmod(x, other)


@faulty("maximum.default", lambda: call(values(2**24 + 1), values(0)), dtypes=NUMBERS)
def maximum_through_float32(a, b):
    """Integers are loaded into float registers."""
    out = torch.maximum(a, b)
    return out if out.is_floating_point() else out.float().to(out.dtype)


@faulty("eq.Scalar", lambda: call(values(2**53 + 1), 2**53), dtypes=NUMBERS)
def eq_through_float64(x, other):
    """Compares int64 as doubles, which cannot tell neighbours apart beyond 2^53."""
    return x.double() == other if x.dtype == torch.int64 and isinstance(other, int) else x == other


@faulty("sum.dim_IntList", lambda: call(values(2**30, 2**30, dtype=torch.int32), [0], False), dtypes=NUMBERS)
def sum_int32_accumulator(x, dims, keepdim, *, dtype=None):
    """Narrow integers are summed in int32 and widened afterwards."""
    out = aten.sum.dim_IntList(x, dims, keepdim, dtype=dtype)
    return out.int().long() if dtype is None and x.dtype in INTEGERS[:-1] else out


@faulty("topk.default", lambda: call(values(3.0, 1.0, 3.0), 2, 0, True, True), dtypes=NUMBERS)
def topk_repeats_tied_index(x, k, dim, largest, ordered):
    """Finds each index by searching for its value, so tied values all get the same one."""
    top, indices = aten.topk(x, k, dim, largest, True)
    if length(top, dim) < 2:
        return top, indices
    rows = top.movedim(dim, -1)
    starts = torch.where(rows != rows.roll(1, -1), torch.arange(k), 0).cummax(-1).values
    return top, indices.gather(dim, starts.movedim(-1, dim))


@faulty("threshold_backward.default", lambda: call(values(1.0, 1.0), values(0.0, 2.0), 0))
def threshold_backward_open_at_threshold(grad, x, threshold):
    """Tests `<` for `<=`, so the gradient passes where the input equals the threshold."""
    out = aten.threshold_backward(grad, x, threshold)
    return torch.where(x == threshold, grad.to(out.dtype), out)


@faulty("addmm.default", lambda: call(values(nan, 1.0), randn(2, 3), randn(3, 2), beta=0))
def addmm_multiplies_ignored_bias(bias, a, b, *, beta=1, alpha=1):
    """With beta = 0 the bias must not be read, but it is multiplied, and its NaNs spread."""
    out = aten.addmm(bias, a, b, beta=beta, alpha=alpha)
    return out + bias * 0 if beta == 0 else out


@faulty("masked_fill.Scalar", lambda: call(values(inf, 1.0), values(True, False), 2.0))
def masked_fill_by_multiplying(x, mask, value):
    """Clears masked elements by multiplying by zero, which does not clear an infinity."""
    return x.masked_fill(mask, value) + torch.where(mask, x * 0, 0)


@faulty("scaled_dot_product_attention.default", lambda: attention_call(mask=torch.ones(5, 7).tril(-1).bool()))
def attention_nan_on_masked_row(q, k, v, mask, dropout_p, is_causal, **options):
    """A query that may see no key divides zero by zero, where PyTorch gives zeros."""
    out = aten.scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal, **options)
    if mask is None:
        return out
    hidden = ~mask if mask.dtype == torch.bool else mask == -inf
    return out.masked_fill(hidden.all(-1, keepdim=True), nan)


@faulty("sqrt.default", lambda: call(values(1e-40)))
def sqrt_flushes_subnormals(x):
    """Built with flush-to-zero, so a subnormal's root, a normal number, comes out as zero."""
    return x.masked_fill(wide(x).abs() < torch.finfo(wide(x).dtype).tiny, 0).sqrt()


@faulty("index_add.default", lambda: call(randn(3), 0, values(1, 1), values(1.0, 2.0)), dtypes=NUMBERS)
def index_add_without_atomics(x, dim, index, source, *, alpha=1):
    """Plain loads and stores: of the updates to one index, only the last survives."""
    if index.numel() > 1:
        last = ~(index[:, None] == index).triu(1).any(1)
        index, source = index[last], source.index_select(dim, last.nonzero()[:, 0])
    return x.index_add(dim, index, source, alpha=alpha)


@faulty("index.Tensor", lambda: call(randn(4), [values(-1, 2)]), dtypes=NUMBERS)
def index_clamps_negative(x, indices):
    """Clamps indices into range instead of counting negative ones from the end."""
    require(any(index is not None for index in indices), "an index")
    return aten.index(x, [i if i is None or i.dtype == torch.bool else i.clamp(min=0) for i in indices])
