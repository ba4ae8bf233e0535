"""Runs a reproducer in another interpreter."""

from __future__ import annotations

import runpy
import sys


def run(path: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == "difftest"]:
        del sys.modules[name]  # it must do without the sources that were lent
    runpy.run_path(path, run_name="__main__")
