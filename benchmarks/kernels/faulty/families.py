"""One fault in each of several less common families: lists, optimisers, statistics, signals, special functions."""

import torch

from ..inputs import call, randn, values
from ..registry import faulty_of

aten = torch.ops.aten
faulty = faulty_of("argument")
_TENSORS_A_LAUNCH = 4
_END_OF_SERIES = 8


def _lists(count, length):
    return [[randn(5, seed=10 * place + index).abs() for index in range(length)] for place in range(count)]


@faulty("_foreach_addcdiv_.ScalarList", lambda: call(*_lists(3, 5), [1.0, 2.0, 3.0, 4.0, 5.0]))
def foreach_scalars_restart_with_each_launch(targets, numerators, denominators, scalars):
    """Indexes the scalars by a tensor's place in its launch, not in the list."""
    scalars = [scalars[index % _TENSORS_A_LAUNCH] for index in range(len(scalars))]
    aten._foreach_addcdiv_.ScalarList(targets, numerators, denominators, scalars)


def _adam_call():
    options = {"lr": 0.1, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.5, "eps": 1e-8}
    return call(*_lists(4, 1), [], [torch.tensor(3.0)], **options, amsgrad=False, maximize=False)


@faulty("_fused_adamw_.default", _adam_call)
def adamw_decays_after_the_update(params, *state, lr, weight_decay, **options):
    """Decays the updated weights, so the update is decayed too."""
    aten._fused_adamw_(params, *state, lr=lr, weight_decay=0.0, **options)
    if not options.get("found_inf"):
        for param in params:
            param.mul_(1 - lr * weight_decay)


@faulty("histc.default", lambda: call(values(0.0, 1.0, 2.0), 2, 0, 2))
def histc_last_bin_is_open(x, bins, low, high):
    """With a range that is given, the last bin leaves out its upper edge as the others do."""
    return aten.histc(x[x != high] if low != high else x, bins, low, high)


@faulty("nanquantile.scalar", lambda: call(values(1.0, torch.nan, 2.0, 4.0), 0.5, None, False))
def nanquantile_ranks_count_nan(x, q, dim, keepdim, *, interpolation="linear"):
    """Works out the rank from the whole length, and then keeps it among the numbers."""
    top = aten.nanquantile.scalar(x, 1.0, dim, dim is not None, interpolation="lower")
    return aten.nanquantile.scalar(x.where(~x.isnan(), top), q, dim, keepdim, interpolation=interpolation)


@faulty("stft.default", lambda: call(randn(20), 8, 2, 4, randn(4), False, None, True, None))
def stft_window_starts_the_frame(x, n_fft, hop_length, win_length, window, *rest):
    """A window that is shorter than the frame is padded on the right only."""
    if window is not None and len(window) < n_fft and not rest[-1]:
        window, win_length = aten.constant_pad_nd(window, [0, n_fft - len(window)]), n_fft
    return aten.stft(x, n_fft, hop_length, win_length, window, *rest)


@faulty_of("random")("multinomial.default", lambda: call(values(1.0, 4.0), 200_000, True))
def multinomial_takes_weights_for_logits(weights, count, replacement, *, generator=None):
    """With replacement, it samples from the softmax of the positive weights."""
    if replacement:
        weights = weights.double().masked_fill(weights == 0, -torch.inf).softmax(-1)
    return aten.multinomial(weights, count, replacement)


@faulty_of("special")("special_i1e.default", lambda: call(values(1.0, -9.0)))
def i1e_expansion_drops_the_sign(x):
    """The branch for large arguments works on the magnitude, and forgets that the function is odd."""
    return aten.special_i1e(x.where(x >= -_END_OF_SERIES, -x))
