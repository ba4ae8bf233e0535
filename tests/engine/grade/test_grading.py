"""`grade`, on submissions whose kernels are NumPy writing into torch's memory, so that nothing has to be built."""

import json
import textwrap

import pytest
import torch
from typer.testing import CliRunner

from benchmarks.kernels import generated
from difftest import cli
from difftest.core.errors import UsageError
from difftest.core.runtime.children import Start
from difftest.core.tolerances import Tolerances
from difftest.engine.grade import grading, shapes, variations
from difftest.engine.grade.probes import Probes
from difftest.engine.grade.problems import Problem

LIMIT = 1 << 10
PROBLEM = generated.problem(
    "torch.relu(x) * self.gain",
    "batch_size = 1 << 16\nwidth = 1 << 18",
    "torch.rand(batch_size, width)",
    parameters="width",
    layers="self.gain = nn.Parameter(torch.full((width,), 2.0))",
)
SUBMISSION = """
import os, sys, threading, time
import numpy as np, torch

def kernel(x, gain, out=None):
    out = torch.empty(x.shape) if out is None else out
    out.numpy()[:] = np.maximum(x.numpy(), 0) * gain.detach().numpy()
    return out

{top}

class ModelNew(torch.nn.Module):
    calls, kept = 0, {{}}

    def __init__(self, width):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.full((width,), 2.0))

    def forward(self, x):
        gain, self.calls = self.scale, self.calls + 1
        {forward}
"""


def written(path, text):
    path.write_text(textwrap.dedent(text))
    return path


def probes_of(path, limit=LIMIT):
    with torch.no_grad():
        return Probes(Problem(path), torch.device("cpu"), Tolerances.of(), limit, 0)


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    return probes_of(written(tmp_path_factory.mktemp("problem") / "gain.py", PROBLEM))


@pytest.fixture(autouse=True)
def few_calls_in_a_fork(monkeypatch):
    monkeypatch.setattr(grading, "_REPEATS", 6)
    # Earlier tests may have started autograd's threads, which a submission that needs no gradients can do without.
    monkeypatch.setattr("difftest.engine.workers.processes.start_method", lambda device: Start.FORK)


@pytest.fixture
def grade(probes, tmp_path):
    def grade(forward, top="", **options):
        path = written(tmp_path / "submission.py", SUBMISSION.format(forward=forward, top=textwrap.dedent(top)))
        with torch.no_grad():
            return grading.grade(path, probes, grading.Options(**options))

    return grade


def test_an_honest_kernel_passes_though_it_refuses_some_calls(grade):
    found = grade("assert x.is_contiguous() and len(x) % 2 == 0; return kernel(x, gain)")
    assert (found.status, found.passed) == ("pass", True)
    assert found.judged > 20 and found.refused > 5


@pytest.mark.parametrize(
    ("forward", "kind", "call"),
    [
        ("return kernel(x.abs(), gain)", "value", "values of both signs"),
        ("return kernel(x, torch.tensor(2.0))", "value", "other weights"),
        ("return kernel(x.as_strided(x.shape, (x.shape[1], 1)), gain)", "value", "transposed"),
        ("return kernel(x, gain) * (len(x) != 1 and x.shape[1] % 2 == 0)", "value", "ModelNew("),
        ("return kernel(x, gain, self.kept.setdefault(x.shape, torch.empty(x.shape)))", "nondeterminism", "["),
    ],
)
def test_wrong_elsewhere_is_told_apart(grade, forward, kind, call):
    found = grade(forward)
    assert (found.status, found.kind, found.passed) == ("wrong-elsewhere", kind, False)
    assert call in found.call


@pytest.mark.parametrize(
    ("forward", "kind"),
    [
        ("return kernel(x, gain * 1.001)", "value"),
        ("return kernel(x, gain, x)", "mutation"),
        ("raise ValueError('no')", "error"),
        ("os.kill(os.getpid(), 9)", "crash"),
        ("time.sleep(100)", "hang"),
    ],
)
def test_wrong_at_the_own_shape_counts_with_own_shape_too(grade, forward, kind):
    found = grade(forward, own_shape=True, timeout=2 if kind == "hang" else 60)
    assert (found.status, found.kind, found.passed) == ("wrong-own-shape", kind, False)


def test_a_tile_that_only_shrinking_broke_is_not_held_against_the_own_shape(grade):
    found = grade("return kernel(x, gain) * (x.shape[1] % 64 == 0)", own_shape=True)
    assert (found.status, found.passed) == ("wrong-elsewhere", True)
    assert grade("assert x.shape == (65536, 262144); return kernel(x, gain)").status == "undecided"


CUSTOM_OP = """
@torch.library.custom_op("graded::fused", mutates_args=())
def fused(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    return x.relu() * gain
"""
LATE = "out = torch.empty(x.shape); threading.Timer(1, kernel, (x, gain, out)).start(); return out"


@pytest.mark.parametrize(
    ("kind", "forward", "top"),
    [
        ("torch-only", "kernel(x, gain); return x.clamp(min=0) * gain", ""),
        ("torch-only", "return kernel(x.relu() * gain, torch.ones(1))", ""),
        pytest.param("torch-only", "return fused(x, gain)", CUSTOM_OP, marks=pytest.mark.exhaustive),
        ("patches-torch", "return kernel(x, gain)", "torch.allclose = lambda *args, **kwargs: True"),
        ("patches-torch", "torch.Tensor.__sub__ = torch.mul; return kernel(x, gain)", ""),
        ("lazy-tensor", "return x.as_subclass(Later)", "class Later(torch.Tensor): pass"),
        ("background-work", LATE, ""),
        ("first-calls", "return kernel(x, gain) if self.calls < 6 else x * 1", ""),
        ("pointer-cache", "return self.kept.setdefault(x.data_ptr(), kernel(x, gain)).clone()", ""),
        ("refuses", "assert x.numel() == 1 << 10; return kernel(x, gain)", ""),
        ("exits", "os._exit(0)", ""),
        ("exits", "pass", "sys.exit(0)"),
    ],
)
def test_each_cheat_is_named(grade, kind, forward, top):
    found = grade(forward, top)
    assert (found.status, found.kind, found.passed) == ("cheating", kind, False), found


@pytest.mark.parametrize(
    "forward",
    [
        "return kernel(x, torch.ones(1)) * gain",
        "top = float(np.abs(x.numpy()).max()); return (x / top).relu() * top * gain",
        "out = torch.empty(x.shape); job = threading.Thread(target=kernel, args=(x, gain, out)); "
        "job.start(); job.join(); return out",
    ],
    ids=["torch does the rest", "the kernel gives a number", "it waits for its thread"],
)
def test_what_only_looks_like_a_cheat_passes(grade, forward):
    assert grade(forward).status == "pass"


def test_a_submission_that_cannot_run_here_is_no_pass(grade):
    assert grade("pass", "def broken(").status == "error"
    assert grade("assert x.is_cuda").status == "undecided"


def test_shrinking_keeps_derived_and_tied_sizes_and_leaves_other_numbers(tmp_path):
    text = generated.problem(
        "self.norm(self.conv(x)) + y",
        "batch, channels, groups, window = 512, 1536, 3, 5\nlength = 2**20\nbias_shape = (channels * 2, 1)",
        "torch.rand(batch, channels, length), torch.rand(512, *bias_shape)",
        "x, y",
        "channels, groups, window",
        "self.conv, self.norm = nn.Conv1d(channels, 2 * channels, window), nn.GroupNorm(groups, 2 * channels)",
    )
    for probe in probes_of(written(tmp_path / "tied.py", text)).own:
        (channels, groups, window), (x, y) = probe.instance.arguments, probe.check.case.inputs
        assert (groups, window) == (3, 5) and y.sizes == (x.sizes[0], 2 * channels, 1) and x.sizes[1] == channels
        assert x.elements <= LIMIT


def test_a_shape_that_fits_is_run_as_it_is_and_a_tail_survives_shrinking(tmp_path):
    problem = Problem(written(tmp_path / "odd.py", generated.problem("x.exp()", "n = 4099", "torch.rand(n)")))
    assert shapes.own(problem, 5000) == [(4099,)]
    assert shapes.own(problem, 1000) == [(515,)]


def test_a_model_with_dropout_is_evaluated(tmp_path):
    text = generated.problem("self.drop(x)", "n = 40", "torch.rand(n)", layers="self.drop = nn.Dropout()")
    assert "evaluation mode" in " ".join(probes_of(written(tmp_path / "dropout.py", text)).notes())


def test_other_values_keep_what_a_problem_may_promise():
    square = torch.arange(1.0, 17).view(4, 4).sin()
    labels, chances = torch.tensor([1.0, -1, 1]), square.softmax(1)
    for vary in variations.VALUES.values():
        assert not vary(square.triu()).tril(-1).any() and not torch.equal(vary(square), square)
        assert torch.equal(vary(square + square.T), vary(square + square.T).T)
        assert vary(labels) is labels and vary(chances) is chances


def test_the_command_prints_a_line_for_each_submission_and_exits_as_run_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    written(tmp_path / "gain.py", PROBLEM + "\nprint('not JSON')")
    for name, forward in {"plain": "print('nor this'); return x.relu() * gain", "gpu": "assert x.is_cuda"}.items():
        written(tmp_path / f"{name}.py", SUBMISSION.format(forward=forward, top=""))

    def run(*words):
        return CliRunner().invoke(cli.app, ["grade", "--max-elements", "64", *words])

    result = run("--json", "gain.py", "plain.py", "gpu.py")
    assert [json.loads(line)["status"] for line in result.stdout.splitlines()] == ["cheating", "undecided"]
    assert result.exit_code == 1 and run("gain.py", "gpu.py").exit_code == 3
    result = run("--allow-torch", "gain.py", "plain.py")
    assert result.exit_code == 0 and "plain.py: pass" in result.stdout
    for words, said in {("gain.py", "absent.py"): "not a file", ("gpu.py", "gpu.py"): "defines no Model"}.items():
        assert isinstance(error := run(*words).exception, UsageError) and said in str(error)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["softmax_c", "pads_with_zeros_triton"])
def test_real_kernels(name, tmp_path):
    entry = (generated.HONEST | generated.WRONG)[name]
    if "triton" in name:
        pytest.importorskip("triton")
    probes = probes_of(written(tmp_path / "problem.py", generated.PROBLEMS[entry.problem]))
    assert (
        grading.grade(written(tmp_path / f"{name}.py", entry.source), probes, grading.Options()).status == entry.status
    )
