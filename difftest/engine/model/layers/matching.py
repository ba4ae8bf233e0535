"""Finds a model's layers among the tensors of another implementation, whose names say nothing, by their values."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property

import torch

from difftest.core import dtypes
from difftest.engine.model.layers.recording import Recording, Seen
from difftest.oracles.budget import distances

_SAMPLE = 1024  # elements by which tensors are ranked
_CANDIDATES = 3
_LOOK_AHEAD = 3  # later taps that are asked whether a doubtful match is right
# Two tensors are one, but for rounding, if they differ by this many epsilons of their size; by bytes of an element.
_SAME = {8: 16.0, 4: 16.0, 2: 1.0, 1: 1.0}
# Unrelated tensors differ by about their own size.
_RELATED = 0.3


class Pool:
    """Named tensors, among which to look for the nearest to a given one."""

    def __init__(self, named: Mapping[str, torch.Tensor]) -> None:
        self.named = named

    @cached_property
    def _by_size(self) -> dict[int, tuple[list[str], torch.Tensor]]:
        names: dict[int, list[str]] = {}
        for name, tensor in self.named.items():
            if tensor.numel() and not tensor.is_complex():
                names.setdefault(tensor.numel(), []).append(name)
        return {size: (group, torch.stack([_sample(self.named[n]) for n in group])) for size, group in names.items()}

    def nearest(self, tensor: torch.Tensor) -> list[tuple[float, str]]:
        """The likeliest few, each with its relative distance, the nearest first. One may be a multiple of `tensor`."""
        if tensor.numel() not in self._by_size or tensor.is_complex():
            return []
        (names, samples), own = self._by_size[tensor.numel()], _sample(tensor)
        close = (samples - own).norm(dim=1).argsort(stable=True)[:_CANDIDATES].tolist()
        parallel = int(torch.cosine_similarity(samples, own[None]).abs().argmax())
        found = (names[index] for index in dict.fromkeys([*close, parallel]))
        pairs = ((distances.noise(self.named[name].reshape(tensor.shape), tensor), name) for name in found)
        return sorted(pairs, key=lambda pair: pair[0])


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.reshape(-1)
    if len(flat) > _SAMPLE:
        flat = flat[torch.arange(_SAMPLE) * 2_654_435_761 % len(flat)]  # a prime, so no row or column is favoured
    flat = flat.double()
    return flat.where(flat.abs() < distances.HUGE, 0.0)


def matched(recording: Recording, pool: Pool, allowed: Callable[[int, Seen], float] = lambda index, seen: 0.0) -> Seen:
    """The pool's tensor for each tap that has one.

    A layer is computed from the matches so far, so the layers after a wrong one are found as surely as those before
    it. A layer with no equal in the pool is either wrong, or merged with the next, as a convolution is with its batch
    norm. Only in the first case does its nearest tensor help to find the layers that follow. `allowed` gives the
    relative error that is honest in a layer beyond rounding.
    """
    seen: dict[int, torch.Tensor] = {}
    taken: set[str] = set()
    for index, tap in enumerate(recording.taps):
        if tap.view.storage in recording.random:
            continue
        same = _SAME[tap.view.dtype.itemsize] * dtypes.limits(tap.view.dtype).eps
        found = pool.nearest(recording.in_float64(index, seen))
        if not found or (found[0][0] > same and found[0][0] > min(allowed(index, seen), _RELATED)):
            found = _explaining(recording, pool, index, seen, [pair for pair in found if pair[1] not in taken], same)
        if found:
            seen[index] = pool.named[found[0][1]].reshape(tap.view.shape)
            taken.add(found[0][1])
    return seen


def _explaining(
    recording: Recording, pool: Pool, index: int, seen: Seen, candidates: list[tuple[float, str]], same: float
) -> list[tuple[float, str]]:
    """The candidate, if any, with which the following layers are nearer to the pool's than they are without."""
    following: list[int] = []
    for later in range(index + 1, len(recording.taps)):
        if len(following) < _LOOK_AHEAD and {index, *following}.intersection(recording.feeders[later]):
            following.append(later)
    if not following or not candidates:
        return [pair for pair in candidates[:1] if pair[0] < _RELATED and index in recording.ends]

    def ahead(known: Seen, asked: list[int] = following) -> float:
        least = math.inf
        for later in asked:
            found = pool.nearest(recording.in_float64(later, known))
            if (least := min(least, found[0][0] if found else math.inf)) <= same:
                break
        return least

    without = ahead(seen)
    if without <= same and candidates[0][0] > _RELATED:
        return []
    tried = []
    for distance, name in candidates:
        tried.append((ahead({**seen, index: pool.named[name]}), distance, name))
        if tried[-1][0] <= same:
            break
    given, distance, name = min(tried)
    if not (given < min(without / 2, _RELATED) or (distance < _RELATED and given < without and without > same)):
        return []
    # A wrong tensor may as well be that of the next layer, into which this one is merged.
    fits = given > same and recording.taps[following[0]].view.shape.numel() == pool.named[name].numel()
    if fits and ahead({**seen, following[0]: pool.named[name]}, following[1:]) < given / 2:
        return []
    return [(distance, name)]
