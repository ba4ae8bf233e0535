"""Reads the operators, dtypes, layouts and corpora that users name, for the strategies, `check` and campaigns."""

import os
from collections.abc import Iterable, Sequence

import torch

from difftest import corpus as corpora
from difftest.core import dtypes as all_dtypes
from difftest.core.errors import UsageError, unknown
from difftest.core.text import spellings
from difftest.semantics import names as operator_names
from difftest.strategies.draw import Scope
from difftest.strategies.tensor import layouts as all_layouts

Dtypes = Iterable[torch.dtype | str] | torch.dtype | str | None
Names = Iterable[str] | str | None
Paths = Sequence[str | os.PathLike[str]] | str | os.PathLike[str]


def scope(dtypes: Dtypes = None, layouts: Names = None, gradients: bool = False) -> Scope:
    """The scope for the dtypes and layouts that a user wrote."""
    given = [dtypes] if isinstance(dtypes, str | torch.dtype) else dtypes
    if not (given is None or isinstance(given, Iterable)):
        raise UsageError(f"dtypes= takes a dtype, its name, or a list of these, not {dtypes!r}")
    named = all_dtypes.ALL if given is None else spellings.split(map(str, given))
    chosen = tuple(dict.fromkeys(map(all_dtypes.parse, named)))
    allowed = frozenset(known_names("layout", layouts, sorted(all_layouts.ANY)))
    return Scope(chosen, all_layouts.DEFAULT if layouts is None else allowed, gradients)


def operator_name(op: object) -> str:
    """The name of an operator that a user gave as an object or as text."""
    return operator_names.operator(op)


def load_corpus(paths: Paths) -> corpora.Corpus:
    return corpora.load([os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)])


def known_names(what: str, given: Names, known: Sequence[str]) -> list[str]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given or ""]
    if not all(isinstance(name, str) for name in listed):
        raise UsageError(f"{given!r} is not the name of a {what}, nor a list of them. Choose from {', '.join(known)}.")
    names = spellings.words(filter(None, listed))
    for name in names:
        if name not in known:
            raise unknown(what, name, known, f"Choose from {', '.join(known)}.")
    return names
