"""Kernels with faults. Tests steer them with files in the working folder, which every worker can see."""

import ctypes
import mmap
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import torch

MARKUP = "<img src=x onerror=\"document.title='owned'\"></pre></script> | `tick` \x07 ]]>"


def _log(name, line):
    with open(name, "a") as file:
        file.write(f"{line}\n")


def _leave_a_process():
    _log("pids", subprocess.Popen(["sleep", "300"]).pid)


def aborts(x):
    if x.numel() > 1:
        _leave_a_process()
        os.abort()
    return x.abs()


def segfaults(x):
    return ctypes.string_at(0) if x.numel() > 1 else x.neg()


def hangs(x):
    if x.numel() > 1:
        time.sleep(300)
    return x.relu()


def hoards(x):
    if x.numel() > 1:
        # One file mapped over and over is 3 GiB of resident memory that costs the machine 32 MiB.
        with tempfile.TemporaryFile() as file:
            file.write(bytes(32 << 20))
            file.flush()
            held = [mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ) for _ in range(96)]
            time.sleep(len(held))
    return x.ceil()


def _gate():
    """While `hold` exists, stops as soon as a path matches the glob that it holds."""
    if Path("hold").exists() and any(Path().glob(Path("hold").read_text())):
        _leave_a_process()
        _log("held", os.getpid())
        while Path("hold").exists():
            time.sleep(0.02)


def wrong_tail(x):
    _gate()
    if Path("mended").exists():
        return x.floor()
    if Path("broken-anew").exists():
        raise RuntimeError("another fault")
    flat = x.floor().flatten()
    flat[-1:] = torch.where(flat[-1:] == 100, 200, 100)
    return flat.reshape(x.shape)


def right(x):
    _gate()
    if Path("stop-the-worker").exists():
        Path("stop-the-worker").unlink()
        os.kill(os.getppid(), signal.SIGSTOP)
    if Path("no-float16").exists() and x.dtype is torch.float16:
        raise NotImplementedError("float16 was dropped")
    return x.neg()


def logs(x):
    _log("calls", (x.dtype, x.shape, x.stride(), x.storage_offset()))
    return x.neg()


def fails_once(x):
    if x.numel() > 1 and not Path("failed").exists():
        Path("failed").touch()
        raise RuntimeError("only this once")
    return x.abs()


def shouts(x):
    raise RuntimeError(MARKUP)


def declines(x):
    raise NotImplementedError(MARKUP)


FATAL = {
    "aten.abs.default": aborts,
    "aten.neg.default": segfaults,
    "aten.ceil.default": hoards,
    "aten.floor.default": torch.floor,
}
HANGING = {"aten.relu.default": hangs, "aten.floor.default": torch.floor}
ONE_BUG = {"aten.floor.default": wrong_tail, "aten.neg.default": right}
RIGHT = {"aten.neg.default": right}
LOGGING = {"aten.neg.default": logs, "aten.abs.default": torch.abs}
FLAKY = {"aten.abs.default": fails_once, "aten.neg.default": right}
MIXED = ONE_BUG | {"aten.cos.default": shouts, "aten.sin.default": declines}
