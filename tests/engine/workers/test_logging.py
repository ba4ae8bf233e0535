"""What workers and sandboxes log reaches the main process's handlers, once, and only at its level."""

import contextlib
import logging
import os

import pytest
import torch

from difftest.backends import Kernels
from difftest.core.runtime import children, tensors
from difftest.core.tolerances import Tolerances
from difftest.engine.campaign.tasks import Explore
from difftest.engine.sampling.sampler import CaseKey
from difftest.engine.workers import pools, processes
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Limits, Sandbox
from difftest.engine.workers.tasks import Worker

NEG = "aten.neg.default"
# A spawned process cannot import this file, so its main function comes from a module of its own.
TALKER = """
import logging
def main(parent):
    log = logging.getLogger("difftest.talker")
    log.debug("not wanted")
    log.info("unpicklable %s", type("Local", (), {"__str__": lambda self: "argument"})(), exc_info=KeyError("lost"))
    parent.send("answer")
"""


@pytest.mark.parametrize("start", children.Start)
@pytest.mark.parametrize("level", [logging.INFO, logging.WARNING])
def test_records_cross_the_pipe_only_at_the_parents_level(start, level, tmp_path, monkeypatch, caplog):
    (tmp_path / "talker.py").write_text(TALKER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with caplog.at_level(level, "difftest"):
        server, messages = children.Server(start, __import__("talker").main), 1
        while server.receive() is None:
            messages += 1
    server.kill()
    if level == logging.WARNING:
        assert messages == 1 and not caplog.records
    else:
        (record,) = caplog.records
        assert messages == 2 and (record.name, record.process) == ("difftest.talker", server.pid)
        assert record.getMessage() == "unpicklable argument\nKeyError: 'lost'"


def test_the_log_says_why_a_sandbox_and_a_worker_were_replaced(tmp_path, monkeypatch):
    def kernel(x):
        logging.getLogger("difftest.kernel").info("about to crash")
        os.abort()

    def make(number):
        if not (tmp_path / "started").exists():
            (tmp_path / "started").touch()
            os._exit(7)
        executors = {"k": Executor(Kernels({NEG: kernel}, name="k"), tensors.CPU, Tolerances())}
        return Worker(Sandbox(lambda: executors, torch.device("cpu"), tmp_path, Limits(), fork=True))

    monkeypatch.setattr(processes, "start_method", lambda device: children.Start.FORK)
    logger, handler = logging.getLogger("difftest"), logging.FileHandler(tmp_path / "log")
    monkeypatch.setattr(logger, "handlers", [handler])  # forks inherit it, and must not write to it
    with contextlib.ExitStack() as stack:
        stack.callback(handler.close)
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.INFO)
        pool = stack.enter_context(contextlib.closing(pools.Processes(make, 1, tensors.CPU)))
        for _ in range(2):
            pool.submit(Explore("k", [CaseKey(NEG, 0)]))
            (task,) = pool.collect(300)
    log = (tmp_path / "log").read_text()
    assert task.results[0].last.kind == "crash"
    assert "replacing worker 0, which exited with status 7 in Explore on k" in log
    assert log.count("about to crash") == 1
    assert "the process was killed by SIGABRT, in examine on k, at stage BACKEND" in log
