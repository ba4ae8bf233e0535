"""Campaigns that start from a corpus that the user names."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
TRACES = Path(__file__).parents[3] / "shared" / "traces"
TRACE = """\
Operator: aten.mm.default
cnt: 1, ((T([37, 41], f32, stride=(0, 1)), T([41, 3], f32)), {})
cnt: 1, ((T([90000, 90000], f32), T([90000, 3], f32)), {})
Operator: aten.embedding.default
cnt: 1, ((T([5, 2], f32), T([300], i64)), {})
"""
KERNELS = """
import torch

def mm(a, b):
    return a @ b + (a.shape == (37, 41) and a.stride() == (0, 1))

kernels = {"aten.mm.default": mm, "aten.embedding.default": torch.embedding, "aten.neg.default": torch.neg}
"""


def run(folder, *options):
    command = [sys.executable, "-P", "-m", "difftest", "run", "--jobs", "1", "--seed", "0", "--out", "out", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout, json.loads((folder / "out" / "report.json").read_text())


def test_full_size_replays_records_as_they_were_and_says_which_it_left_out(tmp_path):
    (tmp_path / "tiny_training.txt").write_text(TRACE)
    (tmp_path / "mine.py").write_text(KERNELS)
    printed, report = run(tmp_path, "--backend", "mine.py:kernels", "--corpus", "tiny_training.txt", "--full-size")
    rows = {row["op"]: (row["passed"], row["failed"]) for row in report["operators"]}
    assert rows == {"aten.mm.default": (0, 1), "aten.embedding.default": (1, 0)}
    assert "Left out: 1 of 2 records of aten.mm.default" in printed


@pytest.mark.skipif(not TRACES.exists(), reason="the public traces are absent")
def test_a_model_of_the_public_traces_gives_its_own_operators(tmp_path):
    _, report = run(tmp_path, "--backend", "eager", "--corpus", str(TRACES), "--model", "Bert*", "--cases", "4")
    judged = {row["op"] for row in report["operators"] if row["passed"]}
    assert {"aten.native_layer_norm_backward.default", "aten.embedding.default"} <= judged
    assert "aten.convolution.default" not in judged
    assert any("zero-stride" in row["layouts"] and row["dtypes"] and row["values"] for row in report["operators"])
