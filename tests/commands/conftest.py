"""Runs the command line as a user would, in a process and a folder of its own."""

import contextlib
import json
import multiprocessing
import multiprocessing.forkserver
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

KERNELS = Path(__file__).with_name("campaign_kernels.py")
# A user's command starts in a process that has run nothing. A fork of this server is one, without the imports.
SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(["difftest.cli", "difftest.commands.run", "torch.fx.experimental.symbolic_shapes"])
COMMAND = """
import os, sys
from difftest import cli
os.chdir(folder)
os.environ.update(environment)
for number, path in enumerate(streams, 1):
    os.dup2(os.open(path, os.O_WRONLY), number)
sys.argv = ["difftest", *arguments]
exec(first, {})
cli.main()
"""


@dataclass
class Ran:
    """How a command ended, and what it printed."""

    status: int
    out: str
    err: str


class Shell:
    """The command line, in a folder of the test's own."""

    def __init__(self, folder):
        self.folder, self.started = folder, []
        multiprocessing.forkserver.ensure_running()

    def __call__(self, *arguments, first=""):
        """`first` is Python to run in the command's process."""
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
            given = {"folder": self.folder, "environment": dict(os.environ), "streams": (out.name, err.name)}
            given |= {"arguments": [*map(str, arguments)], "first": first}
            process = SERVER.Process(target=exec, args=(COMMAND, given))
            process.start()
            try:
                process.join()
            finally:
                process.kill()
            return Ran(process.exitcode, out.read(), err.read())

    def options(self, kernels, cases=30, dtype="float32", jobs=1):
        chosen = ["--backend", f"{KERNELS}:{kernels}", "--dtype", dtype]
        return ["run", *chosen, "--cases", str(cases), "--jobs", str(jobs), "--seed", "1"]

    def start(self, *arguments):
        """As a process of its own, in a group of its own, as a terminal would start it."""
        command = [sys.executable, "-P", "-m", "difftest", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.started.append(subprocess.Popen(command, cwd=self.folder, start_new_session=True, **pipes))
        return self.started[-1]

    def report(self, out="out"):
        return json.loads((self.folder / out / "report.json").read_text())

    def pids(self, name):
        path = self.folder / name
        return [int(line) for line in path.read_text().split()] if path.exists() else []

    def wait_for(self, condition):
        patience = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < patience, "it never happened"
            time.sleep(0.05)

    def wait_until_gone(self, pids):
        def gone(pid):
            with contextlib.suppress(psutil.NoSuchProcess):
                return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
            return True

        self.wait_for(lambda: all(map(gone, pids)))


@pytest.fixture
def shell(tmp_path):
    yield (made := Shell(tmp_path))
    for process in made.started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A campaign with one bug, in `out`. Tests read it, and copy it before they change it."""
    made = Shell(tmp_path_factory.mktemp("undisturbed"))
    ran = made(*made.options("ONE_BUG"), "--out", "out")
    assert ran.status == 1, ran
    return made


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """A campaign with a wrong value, an error full of markup, an unsupported operator and some tolerances."""
    made = Shell(tmp_path_factory.mktemp("mixed"))
    ran = made(*made.options("MIXED", cases=6), "--slack", "gradients=2", "--out", "out")
    assert ran.status == 1, ran
    return made
