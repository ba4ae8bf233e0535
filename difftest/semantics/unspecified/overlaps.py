"""Writes that have no one meaning, because two of them meet or one meets a read of the same call."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from difftest.core.runtime import internals, tensors
from difftest.semantics import declarations, operators


def addresses(tensor: torch.Tensor) -> NDArray[np.int64]:
    """The place in its storage of each byte of each element."""
    size = tensor.element_size()
    found = np.array([int(tensor.storage_offset()) * size])
    for length, step in (*zip(tensor.shape, (n * size for n in tensor.stride()), strict=True), (size, 1)):
        found = (found[:, None] + np.arange(length) * step).ravel()
    return found


def meet(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two tensors have a byte in common."""
    return internals.storage_id(a) == internals.storage_id(b) and bool(np.isin(addresses(a), addresses(b)).any())


def overlaps_itself(tensor: torch.Tensor) -> bool:
    return not tensor.is_contiguous() and len(np.unique(places := addresses(tensor))) < len(places)


def written(op: str, named: Mapping[str, Any]) -> list[torch.Tensor]:
    """The tensors whose elements a call writes, by its schema."""
    if operators.reshapes_in_place(op):
        return []
    return tensors.among([named[item.name] for item in operators.parameters(op) if item.written])


def collision(op: str, named: Mapping[str, Any]) -> str:
    """Why what a call writes depends on the order of its elements, or an empty string. It runs nothing in place."""
    targets, every = written(op, named), tensors.among([*named.values()])
    declared = declarations.of(op)
    elementwise = declarations.is_pointwise(op) or declared.overwrites
    for target in targets:
        if overlaps_itself(target):
            return "it writes to a tensor whose elements overlap"
        others = [*every]
        del others[next(place for place, other in enumerate(others) if other is target)]
        # Each element of an elementwise call may read its own place.
        if any(meet(target, other) and not (elementwise and _same_view(target, other)) for other in others):
            return "it reads what it writes at another index"
    return race(op, named)


def race(op: str, named: Mapping[str, Any]) -> str:
    """Indices may repeat where they bring the same value, since it then does not matter which write comes last."""
    declared = declarations.of(op)
    if not declared.read_back_by or named.get("accumulate") or named.get("reduce") or "value" in named:
        return ""
    target, source = named["self"], next(named[name] for name in ("values", "source", "src") if name in named)
    place = [named["indices"]] if "indices" in named else [named["dim"], named["index"]]
    # After a write in either order, every value is found at its index only if no other took its place.
    stored = target.clone()
    operators.resolve(declared.read_back_by[0])(stored, *place, source)
    found = operators.resolve(declared.read_back_by[1])(stored, *place)
    if "src" in named and source.dim() == found.dim():
        source = source[tuple(map(slice, found.shape))]
    source = source.reshape(found.shape) if source.numel() == found.numel() else source
    kept = (found == source) | (found.isnan() & source.isnan())
    return "" if bool(kept.all()) else "it writes different values to one place, in no fixed order"


def _same_view(a: torch.Tensor, b: torch.Tensor) -> bool:
    return (a.dtype, a.shape, a.stride(), a.storage_offset()) == (b.dtype, b.shape, b.stride(), b.storage_offset())
