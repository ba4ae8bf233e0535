"""What stops a campaign from outside: a signal, or the end of its pipe or terminal."""

import signal
from collections.abc import Callable
from typing import Any

from rich.console import Console

from difftest.commands import streams
from difftest.core.runtime.children import STOP_SIGNALS
from difftest.core.summary import Event, Progress


class Stopper:
    """A campaign's listener, made by `run`. It calls `stop` with the reason, even for a signal that came earlier."""

    def __init__(self, console: Console) -> None:
        self.stop: Callable[[str], None] | None = None
        self._console, self._why = console, ""
        self._usual: dict[int, Any] = {}
        self._ignores_hangup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN  # as under nohup
        self._watches_output = not (self._ignores_hangup and console.file.isatty())

    def catch_signals(self) -> None:
        for number in STOP_SIGNALS:
            if not (number is signal.SIGHUP and self._ignores_hangup):
                self._usual[number] = signal.signal(number, self._on_signal)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress) and self.stop and not event.summary.stopped:
            if self._why:
                self.stop(self._why)
            elif self._watches_output and streams.is_closed(self._console):
                self.stop("its output was closed")

    def close(self) -> None:
        for number, usual in self._usual.items():
            signal.signal(number, usual)

    def _on_signal(self, number: int, frame: object) -> None:
        self._why = f"interrupted by {signal.Signals(number).name}"
