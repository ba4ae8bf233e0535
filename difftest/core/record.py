"""What was seen in a real model: a record is one call, and a subgraph a few that feed each other."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from difftest.core.case import Case


@dataclass(frozen=True, slots=True)
class TensorSpec:
    """A tensor without its values."""

    dtype: torch.dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dynamic: tuple[int, ...] = ()  # the dimensions whose size differed between two recordings

    @property
    def elements(self) -> int:
        return math.prod(self.sizes)


@dataclass(frozen=True, slots=True)
class Record:
    """One call in the corpus. Arguments are literals (see `core.text.literals`), `TensorSpec`s or tuples of either."""

    op: str
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...] = ()
    model: str = ""
    count: int = 1


@dataclass(frozen=True, slots=True)
class Subgraph:
    """A static, connected case of forward calls as the model's code made them, at the sizes that it ran at."""

    model: str
    case: Case
