"""An excuse covers the elements that its reason reaches: the honest result passes, and a wrong one beside it fails."""

import math

import pytest
import torch
import torch.nn.functional as F

import difftest

aten, inf, nan = torch.ops.aten, math.inf, math.nan
attention = F.scaled_dot_product_attention


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def put(tensor, at, value):
    tensor = tensor.clone()
    tensor[at] = value
    return tensor


def judged(kernel, like, *args, **options):
    return difftest.compare(kernel, *args, like=like, search=False, **options)


def with_element(function, at, value):
    return lambda *args: put(function(*args), at, value)


def enlarge(x):
    return F.interpolate(x, scale_factor=2, mode="bilinear")


def sample(x, grid):
    return F.grid_sample(x, grid, align_corners=False)


def shrink(upstream):
    return aten.upsample_bilinear2d_backward(upstream, [16, 16], [1, 1, 8, 8], False)


def causal(q, k, v):
    return attention(q, k, v, is_causal=True)


def partly_random(x):
    draw = torch.rand(1)
    return torch.cat([x[:1] * ((draw > 0.3) & (draw < 0.6)), x[1:] * 2])


Q, K, V = (normal(1, 3, 4, 8, seed=seed) for seed in range(3))
# The function, its arguments, an element that is open, and one nearby that is not.
OPEN_AND_NOT = {
    "a NaN in an interpolation": (enlarge, [put(normal(1, 1, 8, 8), (0, 0, 0, 0), nan)], (0, 0, 3, 3), (0, 0, 9, 0)),
    "and in its backward": (shrink, [put(normal(1, 1, 16, 16), (0, 0, 0, 0), inf)], (0, 0, 1, 1), (0, 0, 5, 0)),
    "a sampled plane": (
        sample,
        [put(normal(1, 3, 4, 4), (0, 0, 0, 0), inf), normal(1, 2, 2, 2)],
        (0, 0, 1, 1),
        (0, 1, 1, 1),
    ),
    "a masked value": (causal, [Q, K, put(V, (0, 0, 3, 2), nan)], (0, 0, 0, 2), (0, 0, 0, 3)),
    "a masked key": (causal, [Q, put(K, (0, 0, 3, 2), inf), V], (0, 0, 0, 0), (0, 1, 0, 0)),
    "a query": (causal, [put(Q, (0, 0, 1, 2), inf), K, V], (0, 0, 1, 0), (0, 0, 2, 0)),
    "a weight times the padding": (
        lambda x, w: F.conv1d(x, w, padding=1),
        [normal(1, 2, 5), put(normal(3, 2, 3), (0, 0, 0), inf)],
        (0, 0, 0),
        (0, 1, 0),
    ),
    "a transform": (lambda x: torch.fft.rfft(x).real, [put(normal(3, 8), (0, 1), inf)], (0, 2), (1, 2)),
    "a complex sum": (lambda z: z.sum(1), [put(normal(3, 4).cfloat(), (0, 0), inf)], 0, 1),
    "an overflow times an alpha of zero": (
        lambda x: x[:, 0].addmv(x, torch.ones(2), alpha=0),
        [put(normal(3, 2), (0, 1), 3e38)],
        0,
        1,
    ),
    "a dtype too narrow": (lambda x: x.sum(1, dtype=torch.float16), [put(normal(3, 2), (0, 1), 1e9)], 0, 1),
    "random numbers": (partly_random, [normal(4)], 0, 1),
    "a tie that picks a row": (lambda x, t: t[x.argmax(1)], [put(normal(3, 4), 0, 1.0), normal(4)], 0, 1),
    "an index into open values": (
        lambda x: enlarge(x).flatten(1).argmax(1),
        [put(normal(3, 1, 4, 4), (0, 0, 0, 0), -inf)],
        0,
        1,
    ),
    "a dropped NaN": (aten.dropout.default, [put(normal(4), 0, nan), 1.0, True], 0, 1),
}


@pytest.mark.parametrize("name", OPEN_AND_NOT)
def test_only_the_elements_that_a_reason_reaches_are_excused(name):
    function, args, open_, fixed = OPEN_AND_NOT[name]
    honest = judged(with_element(function, open_, 63), function, *args)
    assert honest.status == "pass", str(honest)
    assert 0 < honest.excused < 0.5 and "excused: " in str(honest)
    assert judged(with_element(function, fixed, 63), function, *args).status == "fail"


@pytest.mark.parametrize("rank", [3, 4], ids=["in steps", "in one kernel"])
def test_a_row_that_is_masked_whole_is_zeros(rank):
    args = [tensor[0] if rank == 3 else tensor for tensor in (Q, K, V)]
    mask = put(torch.ones(4, 4, dtype=torch.bool), 2, False)
    assert judged(attention, attention, *args, mask).status == "pass"
    for value in (nan, 0.5):
        assert judged(with_element(attention, (..., 2, 0), value), attention, *args, mask).status == "fail"


def test_a_mask_of_the_least_float_excuses_no_row_that_has_a_key():
    mask = torch.full((4, 4), torch.finfo().min).triu(1)
    assert judged(lambda q, k, v, _: causal(q, k, v), attention, Q, K, V, mask).status == "pass"
    assert judged(with_element(attention, (0, 0, 1, 0), 63), attention, Q, K, V, mask).status == "fail"
