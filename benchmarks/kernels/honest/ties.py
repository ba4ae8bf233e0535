"""Kernels that choose the last of tied values, where eager chooses the first."""

from math import inf

import torch
from torch.nn import functional

from ..arithmetic import as_rows, length, spatial
from ..registry import NUMBERS, honest_of, require

honest = honest_of("ties", dtypes=NUMBERS)


def _last_maximum(rows, allowed=True):
    winners = ((rows == rows.amax(-1, keepdim=True)) | rows.isnan()) & allowed
    return (winners * torch.arange(rows.shape[-1])).amax(-1, keepdim=True)


@honest("argmax.default")
def argmax_last(x, dim, keepdim):
    """The last index of the maximum."""
    rows, shape = as_rows(x, dim, keepdim)
    return _last_maximum(rows).reshape(shape)


@honest("max.dim")
def max_last(x, dim, keepdim):
    """The maximum and its last index."""
    rows, shape = as_rows(x, dim, keepdim)
    index = _last_maximum(rows)
    return rows.gather(1, index).reshape(shape), index.reshape(shape)


def _sort_backwards(x, dim, descending):
    ordered, index = x.flip(dim).sort(dim=dim, descending=descending, stable=True)
    return ordered, length(x, dim) - 1 - index


@honest("sort.default")
def sort_reverses_ties(x, dim, descending):
    """As unstable as a sort can be."""
    return _sort_backwards(x, dim, descending)


@honest("topk.default")
def topk_by_sorting(x, k, dim, largest, ordered):
    """Sorts everything, even when no order is asked for, and prefers later elements."""
    results = _sort_backwards(x, dim, largest)
    require(x.dim() or k == 1, "one element of a scalar")
    return tuple(result.narrow(dim, 0, k).clone() if x.dim() else result for result in results)


@honest("max_pool2d_with_indices.default")
def max_pool_last(x, kernel, stride, padding, dilation, ceil_mode):
    """The last maximum of each window."""
    require(not ceil_mode and x.numel(), "whole windows over some elements")
    kernel, stride, padding, dilation = map(spatial, (kernel, stride or kernel, padding, dilation))

    def windows(image, fill):
        image = functional.pad(image, [padding[1], padding[1], padding[0], padding[0]], value=fill)
        for taps, step, gap in zip(kernel, stride, dilation, strict=True):
            image = image.unfold(-2, (taps - 1) * gap + 1, step)
            image = image[..., ::gap]
        return image.flatten(-2)

    candidates = windows(x, -inf if x.is_floating_point() else 0)
    places = windows(torch.arange(x.shape[-2] * x.shape[-1]).view(x.shape[-2:]).expand(x.shape), -1)
    require((places >= 0).any(-1).all(), "windows that are not all padding")
    if not x.is_floating_point():
        candidates = candidates.masked_fill(places < 0, torch.iinfo(x.dtype).min)
    best = _last_maximum(candidates, places >= 0)
    return candidates.gather(-1, best)[..., 0], places.gather(-1, best)[..., 0]
