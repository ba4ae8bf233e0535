"""`Context`: the part of a case that says how its calls are written, held and compiled."""

import enum
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import torch

from difftest.core.context import holders
from difftest.core.context.settings import FREEZING, SETTINGS

# Every feature that a context adds to a check starts with this, and no other does.
FEATURE_PREFIX = "with "


class Kind(enum.StrEnum):
    """The parts of a context that a backend may support. Its traits list them."""

    WEIGHTS = "weights"
    AUTOCAST = "autocast"
    SETTINGS = "settings"
    PYTHON = "python"
    BACKWARD = "backward"


_FIELDS = {
    Kind.WEIGHTS: ("parameters", "buffers"),
    Kind.AUTOCAST: ("autocast", "region"),
    Kind.SETTINGS: ("settings",),
    Kind.PYTHON: ("spellings", "breaks", "change"),
    Kind.BACKWARD: ("late_writes",),
}


@dataclass(frozen=True, slots=True)
class Region:
    """Calls from `start` up to `stop` inside a `with torch.autocast(...)`. Without a dtype it switches autocast off."""

    start: int
    stop: int
    dtype: torch.dtype | None


@dataclass(frozen=True, slots=True)
class Spelling:
    """A call written under a public name, such as `torch.add`, `Tensor.add` or `+`."""

    call: int
    name: str
    keywords: tuple[str, ...] = ()  # for its last positional arguments

    def __post_init__(self) -> None:
        if not all(keyword.isidentifier() for keyword in self.keywords):  # they become source code
            raise ValueError("a keyword is not a name")


@dataclass(frozen=True, slots=True)
class Change:
    """Something that a call reads from Python state, and that was different in earlier calls of the same build."""

    call: int
    argument: int | None  # among its positional arguments and then its keywords; None for the operator itself
    holder: str  # a key of `holders.HOLDERS`
    earlier: tuple[bool | int | float | str, ...]  # numbers, or the names of operators
    wrapper: str = holders.BARE  # for an operator, a key of `holders.WRAPPERS`

    def __post_init__(self) -> None:
        if self.holder not in holders.HOLDERS or self.wrapper not in holders.WRAPPERS or not self.earlier:
            raise ValueError(f"a change of {self.holder}, with {self.wrapper}, is not known")


@dataclass(frozen=True, slots=True)
class Context:
    """`strategies.context` draws it for a program, and `code` writes it as Python. The default adds nothing."""

    # The inputs that a module holds. A build may take them for constants, unless they are `written`.
    parameters: tuple[int, ...] = ()
    buffers: tuple[int, ...] = ()
    written: tuple[int, ...] = ()
    autocast: torch.dtype | None = None  # around the whole function, and not around its backward
    region: Region | None = None
    settings: tuple[str, ...] = ()  # keys of `SETTINGS`
    spellings: tuple[Spelling, ...] = ()
    breaks: tuple[int, ...] = ()  # the calls that a graph break follows
    change: Change | None = None
    late_writes: bool = False  # whether inputs and outputs are overwritten between the forward and the backward
    draws: tuple[int, ...] = ()  # the random calls. Their results are outputs, so that the rest can be judged
    masking: tuple[int, ...] = ()  # the calls that are there only to make and apply a random mask

    def __post_init__(self) -> None:
        if unknown := set(self.settings) - set(SETTINGS):
            raise ValueError(f"the setting {min(unknown)} is not known")

    def __bool__(self) -> bool:
        return self != PLAIN

    @property
    def weights(self) -> tuple[int, ...]:
        return tuple(sorted((*self.parameters, *self.buffers)))

    @property
    def constants(self) -> tuple[int, ...]:
        return tuple(index for index in self.weights if index not in self.written)

    @property
    def frozen(self) -> bool:
        return FREEZING in self.settings

    @property
    def casts(self) -> bool:
        return self.autocast is not None or self.region is not None

    @property
    def in_source(self) -> bool:
        """Whether the function's text is more than its plain calls."""
        return bool(self.region or self.spellings or self.breaks or self.change)

    @property
    def alone(self) -> bool:
        """Whether it needs a build of its own. In a batch, any guard that works would hide one that does not."""
        return bool(self.breaks or self.change)

    @property
    def of_build(self) -> tuple[object, ...]:
        """What cases must have in common to share a build."""
        return self.settings, self.autocast, bool(self.draws)

    def only(self, kinds: Collection[Kind]) -> "Context":
        """The context without what a backend does not support."""
        dropped = {name: getattr(PLAIN, name) for kind in Kind if kind not in kinds for name in _FIELDS[kind]}
        kept = replace(self, **dropped)
        return kept if kept.weights else replace(kept, written=())

    def features(self) -> dict[str, bool]:
        """What it adds, in the words of triggers. Stored findings hold these names, so they never change."""
        return {FEATURE_PREFIX + phrase: True for phrase in self._phrases()}

    def _phrases(self) -> Iterator[str]:
        yield from self.settings
        if self.weights:
            yield "weights in a module"
        if self.autocast:
            yield "autocast"
        if self.region:
            yield "a region of autocast" if self.region.dtype else "a region that switches autocast off"
        if self.spellings:
            yield "public names"
        if any(spelling.keywords for spelling in self.spellings):
            yield "keywords"
        if self.breaks:
            yield "a graph break"
        if self.change:
            yield f"a change of {self.change.holder} between calls"
        if self.change and self.change.wrapper != holders.BARE:
            yield f"{self.change.wrapper} that is replaced"
        if self.late_writes:
            yield "a write between forward and backward"
        if self.draws:
            yield "a random mask"


PLAIN = Context()
