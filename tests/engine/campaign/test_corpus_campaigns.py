"""Campaigns that start from a corpus that the user names."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
TRACE = """\
Operator: aten.mm.default
cnt: 1, ((T([37, 41], f32, stride=(0, 1)), T([41, 3], f32)), {})
cnt: 1, ((T([90000, 90000], f32), T([90000, 3], f32)), {})
Operator: aten.embedding.default
cnt: 1, ((T([5, 2], f32), T([300], i64)), {})
"""
TEXT_MODEL = """\
Operator: aten.embedding.default
cnt: 1, ((T([500, 24], f16), T([2, 9], i64)), {})
Operator: aten.native_layer_norm_backward.default
cnt: 2, ((T([9, 8], f32, stride=(0, 0)), T([9, 8], f32), [8], T([9, 1], f32), T([9, 1], f32), None, None, \
[True, False, False]), {})
Operator: aten.mul.Tensor
cnt: 4, ((T([2, 9, 24], f16, stride=(0, 0, 0)), T([2, 9, 24], f16)), {})
"""
IMAGE_MODEL = """\
Operator: aten.convolution.default
cnt: 1, ((T([2, 3, 8, 8], f16), T([4, 3, 3, 3], f16), None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1), {})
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


@pytest.mark.exhaustive
def test_a_model_in_a_folder_of_traces_gives_its_own_operators(tmp_path):
    for name, trace in (("hf_train/Text_training.txt", TEXT_MODEL), ("timm_train/image_training.txt", IMAGE_MODEL)):
        path = tmp_path / "traces" / name
        path.parent.mkdir(parents=True)
        path.write_text(trace)
    _, report = run(tmp_path, "--backend", "eager", "--corpus", "traces", "--model", "Text*", "--cases", "30")
    judged = {row["op"] for row in report["operators"] if row["passed"]}
    assert {"aten.native_layer_norm_backward.default", "aten.embedding.default"} <= judged
    assert "aten.convolution.default" not in judged
    assert any("zero-stride" in row["layouts"] and row["dtypes"] and row["values"] for row in report["operators"])
