"""An older torch beside this one. `make test-versions` installs it."""

import contextlib
import os
import subprocess
import sys

import psutil
import pytest
import torch

from difftest.backends import Python, check_protocol
from difftest.backends.remote import interpreter
from difftest.core.case import Call, Case, Function, InputRef
from difftest.core.finding import Sample
from difftest.core.runtime import tensors
from difftest.core.tolerances import Tolerances
from difftest.core.user_code.loading import load_file
from difftest.engine.execution.trials import Trial
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Limits, Sandbox
from difftest.strategies.generators import Drawn

OLDER = os.environ.get("OLDER_TORCH_PYTHON")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not OLDER, reason="needs another torch: make test-versions")]


def in_older(*arguments):
    return subprocess.run([interpreter.find(OLDER), "-I", *arguments], capture_output=True, text=True)


def test_it_has_another_torch_and_no_difftest():
    (backend := Python(OLDER)).available(tensors.CPU)
    assert backend.packages["torch"] != torch.__version__
    assert "No module named 'difftest'" in in_older("-c", "import difftest").stderr


@pytest.mark.parametrize(
    ("name", "traits"),
    [
        ("eager", ["gradients", "mutation", "aliasing", "strides"]),
        ("compiled", ["gradients", "mutation", "aliasing", "strides"]),
        ("compiled-dynamic:aot_eager", ["gradients", "mutation", "aliasing", "strides", "dynamic"]),
        ("onnx", []),
        ("onnx-dynamic", ["dynamic"]),
    ],
)
def test_each_backend_keeps_the_protocol_there(name, traits):
    assert check_protocol(f"python:{OLDER}:{name}") == traits


def test_a_search_finds_the_nan_that_only_the_newer_leaks(findings_of, command):
    newer, older = (f"python:{path}:compiled" for path in (sys.executable, OLDER))
    options = ("--op", "addmm.default", "--dtype", "float32", "--cases", 96, "--seed", 0)
    found = findings_of("--backend", newer, *options)
    (leak,) = (entry for entry in found if "beta=0" in (entry["folder"] / "repro.py").read_text())
    assert leak["kind"] == "nonfinite"
    done = command("replay", leak["folder"], "--backend", older, "--backend", newer)
    then, now = done.stdout.splitlines()[-2:]
    assert "torch 2.13.0" in then and "passes" in then
    assert f"torch {torch.__version__}" in now and "still fails" in now
    assert in_older(leak["folder"] / "repro.py").returncode == 0


@pytest.mark.parametrize(("ending", "timeout", "kind"), [("os.abort()", 60, "crash"), ("time.sleep(600)", 3, "hang")])
def test_its_end_is_a_finding(ending, timeout, kind, tmp_path):
    (file := tmp_path / f"{kind}ing.py").write_text(
        "import os, time, torch\n"
        "def function(x):\n"
        f"    if torch.__version__ != {str(torch.__version__)!r}:\n"
        "        with open(__file__ + '.pid', 'w') as file: print(os.getpid(), file=file)\n"
        f"        {ending}\n"
        "    return -x\n"
    )
    inputs, values = tensors.describe([("x", torch.ones(2))])
    case = Case.single(Call(Function.of(load_file(file).function), (InputRef(0),)), inputs)
    executors = {"older": Executor(Python(OLDER), tensors.CPU, Tolerances())}
    with contextlib.closing(
        Sandbox(lambda: executors, tensors.CPU, tmp_path / "scratch", Limits(timeout), fork=True)
    ) as host:
        assert ExecutorClient(host, "older").run(Trial.of(Drawn(case.ops[0], case), [Sample(values)])).last.kind == kind
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(file.with_suffix(".py.pid").read_text()))
        assert process.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([process], 30)[1]
