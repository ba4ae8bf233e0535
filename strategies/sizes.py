"""How sizes are drawn."""

from difftest.strategies.choices import Choices

# The product of a case's drawn sizes stays near this, so that a check takes about a millisecond.
MOST_ELEMENTS = 4500
SMALL = (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7)
# Vector, warp and tile widths with their neighbours, where loops have tails.
WIDTHS = (7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 127, 128, 129, 255, 256, 257)
LONG = (513, 1000, 1024, 1025, 2049, 3000, 4096, 4097, 5003)
# More than a CUDA grid's second dimension, or a 16-bit counter, can hold. Only on request.
ROWS_PAST_GRID = (65_536, 65_537, 70_001)
_POOLS = (*[SMALL] * 29, *[WIDTHS] * 8, *[LONG] * 3, (0,), (0,))
_ALWAYS_ROOM = 3


class Sizes:
    """Draws the sizes of one case. Each uses up room, so that one long axis leaves the others small."""

    def __init__(self, choices: Choices, far: bool = False) -> None:
        self._choices = choices
        self._pools = (*_POOLS, *[ROWS_PAST_GRID] * 4) if far else _POOLS
        self._room = float(MOST_ELEMENTS * (50 if far else 1))
        self._symbols: dict[int, int] = {}

    def draw(self, low: int, high: int, recorded: int | None = None) -> int:
        """A recorded size is a symbol: equal ones stay equal, and 0 and 1 stay as they are."""
        if recorded is None:
            size = self._fresh(low, high)
        elif recorded < 2 or self._choices.faithful:
            size = recorded
        else:
            if recorded not in self._symbols:
                keep = recorded <= self._room and self._choices.chance(25)
                self._symbols[recorded] = recorded if keep else self._fresh(max(low, 2), high)
            size = self._symbols[recorded]
            if size > self._room * _ALWAYS_ROOM:
                size = self._fresh(max(low, 2), high)
        return self.take(min(max(size, low), high))

    def take(self, size: int) -> int:
        """Make room for a size that was not drawn."""
        self._room /= max(size, 1)
        return size

    def scale_room(self, factor: float) -> None:
        self._room *= factor

    def _fresh(self, low: int, high: int) -> int:
        for pool in (self._choices.one_of(self._pools), SMALL):
            # A long axis may overdraw the room, or it could stand only beside sizes of 1.
            room = self._room * (_ALWAYS_ROOM if pool is LONG else 1)
            most = min(high, max(int(room), _ALWAYS_ROOM if room > 0.7 else 1))
            if fitting := [size for size in pool if low <= size <= most]:
                return self._choices.one_of(fitting)
        return low
