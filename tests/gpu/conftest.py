import json
import subprocess
import sys

import pytest
import torch


@pytest.fixture(autouse=True)
def needs_a_gpu(tmp_path, monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def campaign(tmp_path):
    """Runs `difftest run --device cuda` with one worker, and gives its output and its report."""

    def run(*options):
        out = tmp_path / "out"
        command = [sys.executable, "-P", "-m", "difftest", "run", "--device", "cuda", "--jobs", "1", "--seed", "0"]
        done = subprocess.run([*command, "--out", out, *map(str, options)], capture_output=True, text=True, timeout=400)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return done.stdout, json.loads((out / "report.json").read_text())

    return run
