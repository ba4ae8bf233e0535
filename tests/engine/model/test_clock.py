"""`time=` bounds all of `compare`, and a long one says what it is doing."""

import signal
import time

import pytest
import torch
from torch import nn

import difftest
from difftest.backends import Backend, Script
from difftest.engine.model import clock


class Stuck(Backend):
    """Gives wrong results, and never finishes a build after the first `builds`."""

    name = "stuck"

    def __init__(self, builds):
        self.builds = builds

    def build_one(self, job, device):
        self.builds -= 1
        while self.builds < 0:
            time.sleep(0.01)
        return lambda *arguments: job.function(device)(*arguments) + 1

    def script(self, case, device, single):
        return Script(["tested = fn"])


@pytest.mark.parametrize(("builds", "seconds", "status"), [(0, 0.1, "undecided"), (1, 3, "fail")])
def test_a_build_that_is_under_way_is_interrupted(builds, seconds, status, monkeypatch):
    monkeypatch.setattr(clock, "LEAST_SECONDS", 0.0)
    handler, model = signal.getsignal(signal.SIGALRM), nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    with torch.no_grad():
        verdict = difftest.compare(model, torch.randn(2), backend=Stuck(builds), time=seconds)
        assert not torch.is_grad_enabled()
    assert verdict.status == status and "ran out of time" in str(verdict)
    # pytest-timeout's own alarm is still set.
    assert signal.getsignal(signal.SIGALRM) is handler and signal.getitimer(signal.ITIMER_REAL)[0] > 10


def test_only_a_large_model_shows_progress_at_once(capsys):
    for words, said in ((10, False), (200_000, True)):
        assert difftest.compare(nn.Embedding(words, 5).requires_grad_(False), torch.arange(4), backend="eager")
        assert ("running it on eager" in capsys.readouterr().err) == said
