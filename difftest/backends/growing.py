"""A dynamic build that may build again in the middle of a run."""

from collections.abc import Callable

from difftest.backends.base import Build


class Growing(Build):
    """It calls `growing` just before it does, so that the wait is not taken for a hang, nor the sizes for served."""

    growing: Callable[[], None] = staticmethod(lambda: None)
