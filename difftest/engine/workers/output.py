"""What a sandbox prints. It goes down a pipe of which only the end is kept, so that no flood can fill a disk."""

import ctypes
import io
import multiprocessing
import os
import sys
from multiprocessing.connection import Connection

from difftest.core.runtime.children import logged

_KEPT_BYTES = 16 << 10
_READ_BYTES = 1 << 20  # no pipe holds more
_UNBUFFERED = 2  # C's _IONBF


class Output:
    """The supervisor's side. It hands `writer` to its sandbox, which waits whenever the pipe is full."""

    def __init__(self) -> None:
        self.reader, self.writer = multiprocessing.Pipe(duplex=False)
        self._tail = b""

    def drain(self) -> None:
        if self.reader.poll():
            self._tail = (self._tail + os.read(self.reader.fileno(), _READ_BYTES))[-_KEPT_BYTES:]

    def take(self) -> str:
        """The end of what has been printed since this was last called."""
        self.drain()
        tail, self._tail = self._tail, b""
        return tail.decode(errors="backslashreplace")

    def close(self) -> None:
        self.reader.close()
        self.writer.close()


def redirect(writer: Connection) -> None:
    """Send this process's output to an `Output`. None is buffered, since a crash would lose it."""
    os.dup2(writer.fileno(), 1)
    os.dup2(writer.fileno(), 2)
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        file = io.FileIO(descriptor, "w", closefd=False)
        setattr(sys, name, io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True))
    with logged(OSError, ValueError):  # a C library that has no symbol of this name
        libc = ctypes.CDLL(None)
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, ctypes.c_size_t(0))
