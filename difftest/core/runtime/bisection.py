"""Divides a batch that failed as a whole, so that trying the parts again finds the members at fault."""

import logging
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

_log = logging.getLogger(__name__)
T = TypeVar("T")


def split(
    batch: Sequence[T], why: object, suspects: Iterable[int] = (), kind: Callable[[T], Hashable] | None = None
) -> list[list[T]]:
    """The parts to try next, in order. None is empty. `why` is the error, for the log.

    `suspects` are the positions that the error points at. Each gets a part of its own, ahead of the rest; with no
    suspect, the batch is halved. Members of one `kind` tend to fail alike, so they are parted last.
    """
    kinds: Sequence[Hashable] = [kind(member) for member in batch] if kind else ()
    if len(set(kinds)) < 2:
        kinds = range(len(batch))
    distinct = list(dict.fromkeys(kinds))
    suspected = dict.fromkeys(kinds[position] for position in suspects if position < len(batch))
    groups = [{name} for name in suspected] or [set(distinct[: len(distinct) // 2])]
    groups.append(set(distinct).difference(*groups))
    parts = [[member for member, name in zip(batch, kinds, strict=True) if name in group] for group in groups if group]
    _log.info("split a batch of %d into %s: %.200s", len(batch), [len(part) for part in parts], why)
    return parts
