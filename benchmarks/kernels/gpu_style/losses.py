"""The two ends of a language model: embedding, and softmax, sampling and losses over the vocabulary."""

import math

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from ..arithmetic import along, as_rows, wide
from ..inputs import randn, values
from ..registry import require
from .catalog import fault_of, kernel, step
from .launch import block_for, finite_max, require_finite, require_floats, require_indices, rows_of, tiles

_IGNORED = -100
_VOCABULARY_BLOCK = 1024
_TOKEN_CHUNK = 256


def _online_softmax(h, fault=None):
    """The maximum of each row, and its sum of exponentials about that."""
    peak = h.new_full((*h.shape[:-1], 1), -math.inf)
    total = torch.zeros_like(peak)
    for block in h.split(_VOCABULARY_BLOCK, -1):
        higher = torch.maximum(peak, block.amax(-1, keepdim=True))
        shift = higher if fault == "softmax_masked_first_block" else finite_max(higher)
        total = total * (peak - shift).exp() + (block - shift).exp().sum(-1, keepdim=True)
        peak = higher
    return peak, total


@kernel(torch.ops.aten._softmax.default)
def softmax(x, dim, half_to_float, *, fault=None):
    require(not half_to_float, "a result of the input's dtype")
    if not x.numel():
        return x.new_empty(x.shape)

    def normalise(h):
        peak, total = _online_softmax(h, fault)
        return (h - peak).exp() / total

    return along(normalise, wide(x), dim).to(x.dtype)


@fault_of(softmax)
def softmax_masked_first_block():
    """Computes -inf - -inf if a row's whole first block is masked, as left padding or a grammar masks it."""
    x = randn(2, 3000)
    x[1, :1500] = -math.inf
    return step(x, -1, False)


@kernel(torch.ops.aten.argmax.default)
def argmax(x, dim=None, keepdim=False, *, fault=None):
    rows, shape = as_rows(wide(x), dim, keepdim)
    require(rows.shape[1], "something to choose from")
    block = block_for(rows.shape[1], 512)
    lanes = tiles(rows, block, -math.inf)
    peaks, places = lanes.amax(-1), lanes.argmax(-1)
    winner = peaks.argmax(-1, keepdim=True)
    if fault == "argmax_later_block_wins":
        winner = peaks.shape[1] - 1 - peaks.flip(-1).argmax(-1, keepdim=True)
    return (winner * block + places.gather(1, winner)).reshape(shape)


@fault_of(argmax)
def argmax_later_block_wins():
    """Merges blocks with >=, so of equal maxima in two blocks it returns the later."""
    x = randn(2, 2000, dtype=torch.bfloat16)
    x[0, [17, 1400]] = 6
    return step(x, -1)


def _require_labels(target, rows, classes):
    require(classes and target.shape == (rows,) and target.dtype == torch.int64, "an int64 label for each row")
    require_indices(target[target != _IGNORED], classes)


def _summed_loss(logits, target, fault):
    """The loss summed over the rows that count, and its gradient: both from the forward pass."""
    counts, label = (target != _IGNORED)[:, None], target.clamp(min=0)[:, None]
    peak, total = _online_softmax(logits)
    starts = torch.arange(0, logits.shape[1], _VOCABULARY_BLOCK)
    ends = starts + _VOCABULARY_BLOCK
    owns = (label >= starts) & (label <= ends if fault == "cross_entropy_label_on_boundary" else label < ends)
    chosen = (logits.gather(1, label) * owns).sum(1, keepdim=True)
    gradient = ((logits - peak).exp() / total).scatter_add(1, label, -torch.ones_like(peak))
    return ((peak - chosen + total.log()) * counts).sum(), gradient * counts


class _CrossEntropy(torch.autograd.Function):
    """The backward only scales what the forward has stored."""

    @staticmethod
    def forward(ctx, logits, target, fault):
        loss, gradient = _summed_loss(wide(logits), target, fault)
        count = (target != _IGNORED).sum()
        ctx.save_for_backward(gradient / count.clamp(min=1))
        ctx.fault = fault
        return (loss / count).to(logits.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        require_finite(dy)
        (gradient,) = ctx.saved_tensors
        scaled = gradient * wide(dy)
        if ctx.fault == "cross_entropy_scales_saved":
            gradient.data.copy_(scaled)  # a raw store, which the version counter does not see
        return scaled.to(dy.dtype), None, None


def cross_entropy_reference(logits, target):
    return F.cross_entropy(wide(logits), target).to(logits.dtype)


def _labels():
    return values(3, 41, 17, 0, 29, _IGNORED)


@kernel(cross_entropy_reference, lambda: (randn(6, 50), _labels()), backward=True)
def cross_entropy(logits, target, *, fault=None):
    require(logits.dim() == 2, "a matrix of logits")
    require_finite(logits)
    _require_labels(target, *logits.shape)
    return _CrossEntropy.apply(logits, target, fault)


@fault_of(cross_entropy)
def cross_entropy_label_on_boundary():
    """A label that starts a block of the vocabulary is claimed by the block before it as well."""
    return step(randn(3, 3000) + 2, values(5, 1024, 2999))


@fault_of(cross_entropy)
def cross_entropy_scales_saved():
    """Scales the saved gradient in place, so a second backward through the same graph is scaled twice."""
    return step(randn(6, 50).requires_grad_(), _labels(), upstream=[torch.tensor(0.25), torch.tensor(0.25)])


class _LinearCrossEntropy(torch.autograd.Function):
    """Holds the logits of only one chunk of tokens at a time."""

    @staticmethod
    def forward(ctx, hidden, weight, target, fault):
        h, w = wide(hidden), wide(weight)
        loss, dh, dw = h.new_zeros(()), torch.zeros_like(h), torch.zeros_like(w)
        count = int((target != _IGNORED).sum())
        for start in range(0, len(h), _TOKEN_CHUNK):
            chunk = slice(start, start + _TOKEN_CHUNK)
            part, gradient = _summed_loss(h[chunk] @ w.T, target[chunk], fault)
            share = 1 / max(count, 1)
            if fault == "linear_cross_entropy_mean_of_means":
                share = len(gradient) / len(h) / max(int((target[chunk] != _IGNORED).sum()), 1)
            loss += part * share
            dh[chunk] = gradient @ w * share
            dw += gradient.T @ h[chunk] * share
        ctx.save_for_backward(dh, dw)
        return (loss if count else loss + math.nan).to(hidden.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        require_finite(dy)
        dh, dw = ((gradient * wide(dy)).to(dy.dtype) for gradient in ctx.saved_tensors)
        return dh, dw, None, None


def linear_cross_entropy_reference(hidden, weight, target):
    return F.cross_entropy(wide(hidden) @ wide(weight).T, target).to(hidden.dtype)


@kernel(linear_cross_entropy_reference, lambda: (randn(6, 16), randn(50, 16) / 4, _labels()), backward=True)
def linear_cross_entropy(hidden, weight, target, *, fault=None):
    require(hidden.dim() == weight.dim() == 2 and hidden.shape[1] == weight.shape[1], "two matrices of one width")
    require_finite(hidden, weight)
    _require_labels(target, len(hidden), len(weight))
    return _LinearCrossEntropy.apply(hidden, weight, target, fault)


@fault_of(linear_cross_entropy)
def linear_cross_entropy_mean_of_means():
    """Averages the means of the chunks, though ignored labels leave them unequal counts."""
    target = torch.arange(512) % 50
    target[:200] = _IGNORED
    return step(randn(512, 16).requires_grad_(), randn(50, 16) / 4, target, upstream=[torch.tensor(1.0)])


class _Embedding(torch.autograd.Function):
    """The backward adds each token's gradient to its row atomically."""

    @staticmethod
    def forward(ctx, ids, weight, fault):
        ctx.save_for_backward(ids)
        ctx.shape, ctx.fault = weight.shape, fault
        return weight.index_select(0, ids.flatten()).reshape(*ids.shape, weight.shape[1]).clone()

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        require_finite(dy)
        ids, order = ctx.saved_tensors[0].flatten().long().sort(stable=True)
        terms = rows_of(dy if ctx.fault == "embedding_half_atomics" else wide(dy))[order]
        table = terms.new_zeros(ctx.shape)
        # Adds to one row take turns, and each is rounded.
        turn = torch.arange(len(ids)) - torch.searchsorted(ids, ids)
        for tokens in turn.argsort().split(turn.bincount().tolist()) if len(ids) else ():
            table[ids[tokens]] += terms[tokens]
        return None, table.to(dy.dtype), None


def embedding_reference(ids, weight):
    return F.embedding(ids, wide(weight)).to(weight.dtype)


@kernel(embedding_reference, lambda: (values([4, 17, 9, 4, 31], [8, 0, 22, 39, 9]), randn(40, 16)), backward=True)
def embedding(ids, weight, *, fault=None):
    require(weight.dim() == 2, "a table")
    require_floats(weight)
    require_indices(ids, len(weight))
    return _Embedding.apply(ids, weight, fault)


@fault_of(embedding)
def embedding_half_atomics():
    """Adds gradients in the table's dtype, so the row of a frequent token stops growing."""
    weight = randn(40, 16, dtype=torch.bfloat16).requires_grad_()
    return step(torch.arange(2048).view(2, 1024) % 3, weight, upstream=[weight.new_ones(2, 1024, 16)])
