"""Users' own Triton kernels, through `check` and `compare`, with no GPU and no set-up."""

import os
import subprocess
import sys

import pytest
import torch

import difftest
from difftest.backends.triton import launches

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def square_block(out, x, n, loaded):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    value = tl.load(x + at, at < loaded)
    tl.store(out + at, value * value, at < n)


def square(x, beyond=0):
    out = x.new_empty(x.shape)
    square_block[(triton.cdiv(x.numel(), 8),)](out, x.contiguous(), x.numel(), x.numel() + beyond)
    return out


def reads_too_far(x):
    return square(x, beyond=1)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return square(x)

    @staticmethod
    def backward(context, upstream):
        reads_too_far(upstream)
        return 2 * context.saved_tensors[0] * upstream


def test_a_pass_says_that_it_was_interpreted():
    verdict = difftest.compare(square, torch.arange(20, dtype=torch.bfloat16), like=torch.square)
    assert verdict and launches.INTERPRETED in verdict.notes
    assert launches.INTERPRETED not in difftest.compare(lambda x: x * x, torch.ones(3), like=torch.square).notes


def test_so_does_the_summary_of_a_search():
    summary = difftest.check(square, like=torch.square, inputs=[(torch.ones(9),)], cases=4)
    assert launches.INTERPRETED in str(summary)


def test_a_load_past_the_end_fails_though_its_value_is_never_used():
    verdict = difftest.compare(reads_too_far, torch.ones(5), like=torch.square)
    assert verdict.kind == "memory" and "loads x[5], past the end" in verdict.message


def test_a_stray_load_in_the_backward():
    verdict = difftest.compare(Square.apply, torch.ones(5, requires_grad=True), like=torch.square)
    assert verdict.kind == "memory" and verdict.message.startswith("in its backward")


@triton.jit
def doubled_in_turn(out, x, n):
    for at in range(n):
        tl.store(out + at, 2 * tl.load(x + at))


def test_a_search_declines_a_long_loop_that_an_example_may_have():
    x, out = torch.ones(8000), torch.empty(8000)
    with launches.interpreted(patient=False):
        doubled_in_turn[(1,)](out, x, 100)
        with pytest.raises(NotImplementedError, match="so many steps") as raised:
            doubled_in_turn[(1,)](out, x, 8000)
    demanding = difftest.backends.Kernels({"neg": torch.neg})
    demanding.needs_backward = True
    assert demanding.declines_backward(raised.value) and not demanding.declines_backward(NotImplementedError())
    assert difftest.compare(lambda x: (doubled_in_turn[(1,)](out, x, len(x)), out.clone())[1], x, like=lambda x: 2 * x)


@pytest.mark.skipif(torch.cuda.is_available(), reason="Triton has a driver here")
def test_launches_outside_a_check_are_left_to_triton():
    assert difftest.compare(square, torch.ones(3), like=torch.square)
    with pytest.raises(RuntimeError, match="active drivers"):
        square(torch.ones(3))


KERNEL = """
import triton
import triton.language as tl

@triton.jit
def squares(x):
    return (x * x).sum(0) + tl.max(x * 0, 0)

@triton.jit
def norm(out, x, n, LOADED: tl.constexpr):
    at = tl.arange(0, 8)
    tl.store(out, squares(tl.load(x + at, at < min(n, LOADED) + (n > 4), 0)))

def launch(x):
    norm[(1,)](out := x.new_empty(()), x, len(x), 8)
    return out
"""
USER = """
import os, sys, torch, difftest

def lazy(x):
    from kernel import launch
    return launch(x)

def reference(x):
    return (x * x).sum()

if __name__ == "__main__":
    if os.environ["TRITON_INTERPRET"] == "1":
        assert lazy(torch.ones(3)) == 3  # in Triton's own interpreter, which patches triton.language
    print(difftest.compare(lazy, torch.ones(3, dtype=torch.bfloat16), like=reference))
    difftest.check(lazy, like=reference, inputs=[(torch.ones(5),)], dtypes="float32", layouts="contiguous", cases=1)
"""


@pytest.mark.slow
@pytest.mark.parametrize("interpret", [pytest.param("0", marks=pytest.mark.exhaustive), "1"])
def test_a_script_that_imports_triton_late_or_asks_for_its_interpreter(tmp_path, interpret):
    def python(path):
        environment = os.environ | {"TRITON_INTERPRET": interpret}
        return subprocess.run([sys.executable, path], cwd=tmp_path, env=environment, capture_output=True, text=True)

    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "user.py").write_text(USER)
    done = python("user.py")
    assert done.stdout.startswith("pass") and launches.INTERPRETED in done.stdout, done.stdout + done.stderr
    assert "loads x[5], past the end" in done.stderr and launches.INTERPRETED in done.stderr
    if interpret == "0":
        (script,) = tmp_path.glob("difftest-out/check/findings/*/repro.py")
        assert "BadAccess" in python(script).stderr
