"""The bundled kernels and the examples, on the device."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from difftest.backends import check_protocol, cuda_ext
from difftest.backends.extension import toolchain

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.usefixtures("cuda")
needs_nvcc = pytest.mark.skipif(toolchain.cuda_home() is None, reason="needs nvcc")


@pytest.fixture
def bundled(cuda):
    return cuda_ext.bundled()


@needs_nvcc
def test_a_campaign_judges_every_kernel_and_finds_nothing(campaign, bundled):
    output, report = campaign("--backend", "cuda-ext", "--cases", 40)
    assert report["findings"] == []
    assert {row["op"] for row in report["operators"] if row["passed"] >= 100} == set(bundled.operators())
    assert "ran on the host" not in output


@needs_nvcc
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_grouped_convolution_at_a_real_size(bundled, dtype):
    """Whole numbers this small sum exactly in float32, so only the last rounding is left."""
    shapes = (128, 128, 32, 32), (128, 32, 1, 1), (128,)
    x, weight, bias = (torch.randint(-9, 10, shape, dtype=torch.float32) for shape in shapes)
    moved = (tensor.to("cuda", dtype) for tensor in (x, weight, bias))
    actual = bundled.convolution(*moved, [1, 1], [0, 0], [1, 1], False, [0, 0], 4)
    assert torch.equal(actual.cpu(), functional.conv2d(x, weight, bias, groups=4).to(dtype))


@pytest.mark.parametrize("name", [pytest.param("cuda-ext", marks=needs_nvcc), "python"])
def test_the_backend_protocol_is_kept_by(name):
    assert "strides" in check_protocol(name.replace("python", f"python:{sys.executable}"), device="cuda")


@needs_nvcc
def test_many_rows_and_far_offsets(bundled):
    x = torch.randn(70_001, 3, device="cuda")
    torch.testing.assert_close(bundled.softmax(x, 1, False), x.softmax(1))
    near = torch.randn(2, 40, device="cuda").half()
    far = near.new_empty(2**31 + 80).as_strided(near.shape, (2**31 + 40, 1)).copy_(near)
    assert torch.equal(bundled.softmax(far, 1, False), bundled.softmax(near, 1, False))


@needs_nvcc
def test_kernels_launch_on_the_current_stream(bundled):
    """A graph captures only what is launched on its own stream."""
    x, graph = torch.zeros(4, 64, device="cuda"), torch.cuda.CUDAGraph()
    bundled.softmax(x, 1, False)
    with torch.cuda.graph(graph):
        out = bundled.softmax(x, 1, False)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(out, x.softmax(1))


@pytest.mark.parametrize("name", [pytest.param("cuda_extension", marks=needs_nvcc), "triton_softmax"])
def test_an_example_clears_its_fix_and_catches_its_bug(name):
    done = subprocess.run([sys.executable, "-P", EXAMPLES / f"{name}.py"], capture_output=True, text=True, timeout=120)
    assert "The fixed kernel passes." in done.stdout, done.stderr
    assert "difftest.Mismatch" in done.stderr
