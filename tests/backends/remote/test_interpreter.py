"""Tensors reach another interpreter whole, and its death or hang is a finding that leaves no process behind."""

import contextlib
import sys
import time
import venv

import psutil
import pytest
import torch

import difftest
from difftest.backends import Eager, Python, Traits
from difftest.backends.remote import interpreter
from difftest.backends.remote.parcel import Storages
from difftest.core.case import Call, Case, InputRef
from difftest.core.finding import Sample
from difftest.core.runtime import tensors
from difftest.core.tolerances import Tolerances
from difftest.engine.execution.trials import Trial
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Limits, Sandbox
from difftest.strategies.generators import Drawn

aten, CPU = torch.ops.aten, torch.device("cpu")
# The script records its own process, and one that it starts as a compiler would.
RECORD = """
import os, subprocess, sys, time
helper = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
with open(__file__ + ".new", "w") as file:
    print(os.getpid(), helper.pid, file=file)
os.rename(__file__ + ".new", __file__ + ".pids")
"""


class Scripted(Eager):
    """Runs a script in another interpreter at each call."""

    name, traits = "scripted", Traits()

    def __init__(self, script):
        self.path = script

    def build_one(self, job, device):
        guest = interpreter.running(sys.executable, "script")
        return lambda *args: guest.ask("run", str(self.path)) or job.function(device)(*args)


def recorded(script):
    return [int(pid) for pid in script.with_name(script.name + ".pids").read_text().split()]


def soon(condition):
    patience = time.monotonic() + 60
    while not condition() and time.monotonic() < patience:
        time.sleep(0.02)
    return condition()


def gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "timeout", "kind", "message"),
    [
        ("os.kill(os.getpid(), 11)", 60, "crash", "SIGSEGV"),
        ("os._exit(0)", 60, "crash", "exited with status 0"),
        ("time.sleep(600)", 2, "hang", "no answer after 2 seconds"),
    ],
)
def test_under_supervision_its_end_is_a_finding(ending, timeout, kind, message, tmp_path):
    (script := tmp_path / "script.py").write_text(RECORD + ending)
    inputs, values = tensors.describe([("x", torch.ones(2))])
    case = Case.single(Call("aten.neg.default", (InputRef(0),)), inputs)
    executors = {"scripted": Executor(Scripted(script), CPU, Tolerances())}
    with contextlib.closing(Sandbox(lambda: executors, CPU, tmp_path / "scratch", Limits(timeout), fork=True)) as host:
        verdict = ExecutorClient(host, "scripted").run(Trial.of(Drawn(case.ops[0], case), [Sample(values)])).last
    assert verdict.kind == kind and message in verdict.message
    assert soon(lambda: all(map(gone, recorded(script))))


def test_without_supervision_a_crash_spares_the_caller_and_the_next_call(tmp_path):
    (script := tmp_path / "script.py").write_text("import os; os.kill(os.getpid(), 11)")
    verdict = difftest.compare(aten.neg.default, torch.ones(2), backend=Scripted(script))
    assert verdict.status == "fail" and "signal 11" in verdict.message
    script.write_text("print('what it prints is not taken for an answer')")
    assert difftest.compare(aten.neg.default, torch.ones(2), backend=Scripted(script)).status == "pass"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals a parent's death")
def test_a_hung_one_ends_with_a_parent_that_is_killed(tmp_path):
    (script := tmp_path / "script.py").write_text(RECORD + "helper.kill(); helper.wait(); time.sleep(600)")
    starter = torch.multiprocessing.get_context("fork")
    (parent := starter.Process(target=interpreter.run_script, args=(sys.executable, script))).start()
    started = soon(script.with_name("script.py.pids").exists)
    parent.kill()
    parent.join()
    assert started and soon(lambda: gone(recorded(script)[0]))


def test_a_script_runs_without_difftests_sources_and_its_error_keeps_its_name(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (script := tmp_path / "script.py").write_text("import difftest")
    with pytest.raises(interpreter.Foreign, match="No module named 'difftest'") as raised:
        interpreter.run_script(interpreter.find(str(tmp_path / "bare")), script)
    assert raised.typename == "ModuleNotFoundError"
    with pytest.raises(difftest.UsageError, match=r"No module named 'torch'.*bare/bin/python -m pip install 'torch"):
        Python(tmp_path / "bare").available(CPU)


def test_a_parcel_carries_strides_sharing_gaps_and_what_a_call_wrote():
    memory = torch.arange(24.0)
    ours = [memory[1::2].view(3, 4).t(), memory[:1].expand(5), torch.ones(0, 2, dtype=torch.bfloat16), 7]
    here, there = Storages(CPU), Storages(CPU)
    theirs = there.unpack(here.pack(ours))
    for a, b in zip(ours[:3], theirs[:3], strict=True):
        assert torch.equal(a, b) and (a.stride(), a.storage_offset()) == (b.stride(), b.storage_offset())
    theirs[1].as_strided((24,), (1,))[2] = -1  # in a gap of the first, through the second
    view, new = here.unpack(there.pack([theirs[0][1], theirs[0] * 2]))
    assert theirs[3] == 7 and memory[2] == -1
    assert view.data_ptr() == ours[0][1].data_ptr() and torch.equal(new, ours[0] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("op", ["add_.Tensor", "transpose_.default", "resize_.default", "split.Tensor", "sym_size.int"])
def test_the_same_torch_elsewhere_raises_no_alarm(op):
    assert difftest.check(f"aten.{op}", backend=f"python:{sys.executable}", cases=8, known=[]).judged >= 8


@pytest.mark.slow
def test_a_users_module_is_sent_and_a_closure_is_declined():
    backend, x = f"python:{sys.executable}", torch.ones(2, 3, requires_grad=True)
    assert difftest.compare(torch.nn.Linear(3, 4), x, backend=backend).status == "pass"
    verdict = difftest.compare(lambda x: x + 1, x, backend=backend)
    assert verdict.status == "unsupported" and "cannot be sent" in verdict.message


def test_a_parcel_carries_a_gradient_of_zeros_that_has_no_storage():
    (found,) = Storages(CPU).unpack(Storages(CPU).pack([torch._efficientzerotensor(3)]))
    assert found.tolist() == [0, 0, 0]
