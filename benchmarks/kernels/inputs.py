"""Short ways to spell a witness."""

import math

import torch

from .registry import Call


def call(*args, **kwargs):
    """A sequence of one call; add them for a longer one."""
    return [Call(args, kwargs)]


def randn(*sizes, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(math.prod(sizes) + seed)
    return torch.randn(sizes, generator=generator).to(dtype)


def values(*items, dtype=None):
    return torch.tensor(items, dtype=dtype)


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


def conv_call(x, weight, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1):
    return call(x, weight, None, list(stride), list(padding), list(dilation), False, [0, 0], groups)


def attention_call(queries=5, keys=7, mask=None, causal=False, **kwargs):
    q, k, v = randn(1, 2, queries, 8), randn(1, 2, keys, 8, seed=1), randn(1, 2, keys, 8, seed=2)
    return call(q, k, v, mask, 0.0, causal, **kwargs)


def batch_norm_call(x, training=True):
    return call(x, None, None, torch.zeros(x.shape[1]), torch.ones(x.shape[1]), training, 0.1, 1e-5)
