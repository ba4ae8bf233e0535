"""Operators whose usual algorithm rounds something larger than their result, and has no formula that shows it."""

import torch

from difftest.core import dtypes
from difftest.semantics.replay import Replay
from difftest.semantics.tape import Entry, View


def resamples(stem: str) -> bool:
    return "grid_sampler" in stem or ("upsample" in stem and "nearest" not in stem)


def passed_zero(clean: torch.Tensor, moved: torch.Tensor) -> torch.Tensor:
    """An infinity changes sign where its factor passes zero, and there it is NaN."""
    return clean.isinf() & (moved == -clean)


def reach(replay: Replay, entry: Entry, results: list[torch.Tensor]) -> list[torch.Tensor]:
    """For the leading results, how far one such rounding moves each element."""
    dtype = entry.produces[0].dtype
    if entry.stem == "lerp":  # from either end, by way of their difference
        start, end, weight = (replay.read(v).abs() if isinstance(v, View) else abs(v) for v in entry.args)
        return [dtypes.unit(dtype) * (start + end) * (1 + weight) * (1 + 1j if dtype.is_complex else 1)]
    if entry.stem.startswith("_fft_") and results[0].numel() and entry.named["dim"]:
        # Every butterfly mixes the whole signal, so a small bin carries the roundings of the largest.
        top = results[0].abs().nan_to_num(0.0, 0.0).amax(entry.named["dim"], keepdim=True)
        return [dtypes.unit(dtype) * top * (1 + 1j if dtype.is_complex else 1)]
    if entry.stem == "logcumsumexp" and dtype.is_floating_point and results[0].numel():
        # The largest of the whole row may be taken out first, and added back last.
        top = replay.read(entry.reads[0]).nan_to_num(0.0, 0.0, 0.0).abs().amax(entry.named["dim"], keepdim=True)
        return [dtypes.unit(dtypes.accumulator(dtype)) * (1 + top)]
    if not dtype.is_floating_point or not (
        resamples(entry.stem) or entry.stem in ("_cdist_forward", "_euclidean_dist")
    ):
        return []
    unit = dtypes.unit(dtypes.accumulator(dtype))
    operands = [replay.read(view) for view in entry.reads]
    if not all(tensor.numel() for tensor in (*operands, *results)):
        return []
    if resamples(entry.stem):
        # A weight is the fraction of a coordinate, so it is off by a rounding of the whole coordinate, and by
        # one of its own where it is kept in 16 bits.
        longest = max(size for tensor in (*operands, *results) for size in tensor.shape[2:])
        largest = [tensor.nan_to_num(0.0, 0.0, 0.0).abs().max() for tensor in operands]
        overlap = (max(operands[0].numel() / results[0].numel(), 1) ** 0.5) if "backward" in entry.stem else 1
        first = (unit * longest + dtypes.unit(dtype)) * overlap * largest[0]
        # The gradient of a grid is a difference of neighbouring inputs, scaled by the size.
        return (
            [first, first * longest * largest[1]][-len(results) :]
            if "grid_sampler" in entry.stem and len(operands) > 2
            else [first]
        )
    if entry.named.get("p", 2) != 2 or entry.named.get("compute_mode") == 2:
        return []
    # Euclidean distances may come from |x|^2 + |y|^2 - 2xy, as the documentation says.
    squares = operands[0].square().sum(-1).unsqueeze(-1) + operands[1].square().sum(-1).unsqueeze(-2)
    return [(results[0].square() + (dtypes.unit(dtype) + unit * operands[0].shape[-1]) * squares).sqrt() - results[0]]
