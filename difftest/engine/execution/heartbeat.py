"""What a sandbox is doing just now, written where its supervisor can read it after a crash or a hang."""

import enum
import time
from typing import Any, NamedTuple


class Stage(enum.IntEnum):
    """Whose code is running, which decides whom a death is blamed on."""

    OURS = 0  # difftest's own code, and the reference
    EAGER = 1
    BUILD = 2
    BACKEND = 3


class Reading(NamedTuple):
    """The latest thing written to a heartbeat."""

    stage: Stage
    slot: int  # which trial; -1 when several run at once
    check: int
    since: float


class Heartbeat:
    """Four numbers. A sandbox's are in shared memory; with no `cells`, no other process can read them."""

    def __init__(self, cells: Any = None) -> None:
        self.cells = [0.0] * 4 if cells is None else cells

    def write(self, stage: Stage, slot: int = -1, check: int = 0) -> None:
        self.cells[:] = (stage, slot, check, time.monotonic())

    def read(self) -> Reading:
        stage, slot, check, since = self.cells[:]
        return Reading(Stage(int(stage)), int(slot), int(check), since)
