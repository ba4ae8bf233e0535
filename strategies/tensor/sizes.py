"""How sizes are drawn."""

from difftest.strategies.choices import Choices

# The product of a case's drawn sizes stays near this, so that a check takes about a millisecond.
MOST_ELEMENTS = 4500
SMALL = (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7)
# Vector, warp and tile widths with their neighbours, where loops have tails.
WIDTHS = (7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 127, 128, 129, 255, 256, 257)
LONG = (513, 1000, 1024, 1025, 2049, 3000, 4096, 4097, 5003)
# More than a CUDA grid's second dimension, or a 16-bit counter, can hold. They are drawn only with the layout `far`.
ROWS_PAST_GRID = (65_536, 65_537, 70_001)
_POOLS = (*[SMALL] * 29, *[WIDTHS] * 8, *[LONG] * 3, (0,), (0,))
_ALWAYS_ROOM = 3
# The sizes of real models, which a `Lean` asks for: whole and partial tiles, hidden sizes, and vocabularies.
_TILES = (32, 64, 64, 96, 128, 128, 256, 512, 17, 33, 50, 65, 67, 72, 100, 127, 129, 130, 136, 150, 197, 257, 300, 515)
_HIDDEN = (768, 1024, 2048, 4096, 4096, 5120, 8192, 11_008, 16_384, 1025, 1500, 2050, 3001, 4097, 4100, 8193, 12_289)
# Widths of real models and their shards that are whole in small blocks, and not in large ones.
_ODD_MULTIPLES = (1120, 1376, 1600, 1760, 2736, 2880, 3424, 4304, 4544)
# Axes of more tiles than a group of a launch grid holds.
_MANY_TILES = (577, 640, 729, 768, 1030, 1152, 1370, 1500)
_VOCABULARIES = (32_000, 65_536, 128_256, 151_936, 30_522, 32_769, 50_257, 50_257, 65_537, 70_001, 100_277, 131_073)
# For each scale, the room and the pools.
_SCALES = {
    "small": (MOST_ELEMENTS, _POOLS),
    "tiles": (50_000, (*[_TILES] * 14, SMALL, (1,))),
    "grid": (4_000_000, (*[_MANY_TILES] * 3, *[_TILES] * 4, SMALL)),
    "wide": (70_000, (*[_HIDDEN] * 4, *[_ODD_MULTIPLES] * 2, SMALL, SMALL, _TILES, _TILES)),
    "one token": (70_000, (*[_HIDDEN] * 5, *[_ODD_MULTIPLES] * 2, (1,), SMALL, _TILES)),
    "vocabulary": (160_000, (*[_VOCABULARIES] * 7, SMALL, (1,))),
}


class Sizes:
    """Draws the sizes of one case. Each uses up room, so that one long axis leaves the others small."""

    def __init__(self, choices: Choices, far: bool = False, max_elements: int | None = None) -> None:
        self._choices = choices
        room, self._pools = _SCALES[choices.lean.scale]
        if far:
            room, self._pools = MOST_ELEMENTS * 50, (*_POOLS, *[ROWS_PAST_GRID] * 4)
        self._room = float(min(room, max_elements or room))
        self._symbols: dict[int, int] = {}

    def draw(self, low: int, high: int, recorded: int | None = None) -> int:
        """Draws a size. Sizes that were equal in the record stay equal, and a recorded 0 or 1 is kept."""
        if recorded is None:
            size = self._fresh(low, high)
        elif recorded < 2 or self._choices.faithful:
            size = recorded
        else:
            if recorded not in self._symbols:
                keep = recorded <= self._room and self._choices.chance(25)
                self._symbols[recorded] = recorded if keep else self._fresh(max(low, 2), high)
            size = self._symbols[recorded]
            if size > self._room * (_ALWAYS_ROOM if self._choices.lean.scale == "small" else 1):
                size = self._fresh(max(low, 2), high)
        return self.take(min(max(size, low), high))

    def take(self, size: int) -> int:
        """Make room for a size that was not drawn."""
        self._room /= max(size, 1)
        return size

    def scale_room(self, factor: float) -> None:
        self._room *= factor

    def _fresh(self, low: int, high: int) -> int:
        beside = (1,) if self._choices.lean.scale == "one token" else SMALL
        for pool in (self._choices.one_of(self._pools), beside):
            # A long axis may overdraw the room, or it could stand only beside sizes of 1.
            room = self._room * (_ALWAYS_ROOM if pool is LONG else 1)
            most = min(high, max(int(room), _ALWAYS_ROOM if room > 0.7 else 1))
            if fitting := [size for size in pool if low <= size <= most]:
                return self._choices.one_of(fitting)
        return low
