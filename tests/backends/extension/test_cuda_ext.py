"""The bundled kernels, on the host."""

import json
import shutil

import pytest
import torch
from torch.nn import functional

import difftest
from difftest.backends import cuda_ext
from difftest.backends.extension import toolchain
from difftest.semantics.own_operators import rotary_embedding

pytestmark = pytest.mark.slow

# For each operator: the file, a correct piece of it, what replaces that, and the most elements once reduced.
FAULTS = {
    # Every group reads the first one's channels.
    "aten.convolution.default": ("convolution.cuh", " + group * channels * input_channel_stride", "", 4),
    # The right operand's strides are ignored.
    "aten.logaddexp.default": ("logaddexp.cuh", "right[at.of[1]]", "right[at.of[1] < element ? at.of[1] : element]", 8),
    # The sum drops what is left after the last whole warp. 33 elements show it slightly, but the failure that is met
    # first is gross, and the reducer does not let an error fade.
    "aten._softmax.default": (
        "softmax.cuh",
        "block.sum(length,",
        "block.sum(length < kWarp ? length : length / kWarp * kWarp,",
        127,
    ),
}


@pytest.fixture(scope="module")
def bundled():
    return cuda_ext.bundled()


def campaign(python, out, *options):
    done = python("-m", "difftest", "run", *options, "--jobs", 1, "--seed", 0, "--no-known", "--out", out)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done, json.loads((out / "report.json").read_text())


def test_a_campaign_judges_every_kernel_and_finds_nothing(python, tmp_path, bundled):
    done, report = campaign(python, tmp_path / "out", "--backend", "cuda-ext", "--cases", 12)
    assert (done.returncode, report["findings"]) == (0, [])
    assert {row["op"] for row in report["operators"]} == set(bundled.operators())
    assert all(row["passed"] >= 30 and not row["failed"] for row in report["operators"]), report["operators"]
    assert "ran on the host" in done.stdout


@pytest.mark.exhaustive
def test_planted_faults_are_found_reduced_and_reproduced(python, reproduce, tmp_path):
    sources = shutil.copytree(cuda_ext.SOURCES, tmp_path / "csrc")
    for name, right, wrong, _ in FAULTS.values():
        text = (sources / name).read_text()
        assert text.count(right) == 1
        (sources / name).write_text(text.replace(right, wrong))
    (tmp_path / "faulty.py").write_text(
        "from pathlib import Path\nfrom difftest.backends import cuda_ext\n"
        f"backend = cuda_ext.bundled(Path({str(sources)!r}))\n"
    )
    ops = [option for op in FAULTS for option in ("--op", op)]
    out = tmp_path / "out"
    done, report = campaign(python, out, "--backend", "faulty.py:backend", *ops, "--dtype", "float32", "--cases", 24)
    assert done.returncode == 1
    scripts = []
    for op, (*_, most) in FAULTS.items():
        found = [entry for entry in report["findings"] if entry["ops"] == [op]]
        assert found, f"the fault in {op} was not found"
        smallest = min(found, key=lambda entry: entry["elements"])
        assert smallest["reduced"] and smallest["elements"] <= most, smallest
        scripts.append(out / smallest["reproducer"])
    assert reproduce(*scripts) == ["AssertionError"] * len(FAULTS)


@pytest.mark.exhaustive
def test_the_device_code_compiles(bundled, monkeypatch):
    if not (torch.version.cuda and toolchain.cuda_home()):
        pytest.skip("needs nvcc and a CUDA build of torch")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    library = bundled.compile("cuda").read_bytes()
    assert b".nv_fatbin" in library
    assert b"cudaLaunchKernel" in library


def test_the_grouped_convolution_at_a_real_size(bundled):
    """N=128, C=128, H=W=32, M=128, G=4, as in pytorch/pytorch#9671. Small whole numbers make it exact."""
    generator = torch.Generator().manual_seed(0)
    shapes = (128, 128, 32, 32), (128, 32, 1, 1), (128,)
    x, weight, bias = (torch.randint(-9, 10, shape, generator=generator, dtype=torch.float32) for shape in shapes)
    actual = bundled.convolution(x, weight, bias, [1, 1], [0, 0], [1, 1], False, [0, 0], 4)
    assert torch.equal(actual, functional.conv2d(x, weight, bias, groups=4))


def test_more_rows_than_a_grid_has_blocks(bundled):
    x = torch.randn(70_001, 3)
    torch.testing.assert_close(bundled.softmax(x, 1, False), x.softmax(1))
    torch.testing.assert_close(bundled.rms_norm(x, [3], None, None), functional.rms_norm(x, [3]))
    long = torch.randn(1_100_000)
    torch.testing.assert_close(bundled.logaddexp(long, x[0, 0]), torch.logaddexp(long, x[0, 0]))


def test_offsets_past_32_bits(bundled):
    """Two rows, in a storage of 4 GiB that is never touched between them."""
    near = torch.randn(2, 2, 3, 4).half()
    far = torch.empty(2**31 + 48, dtype=torch.float16).as_strided(near.shape, (2**31 + 24, 12, 4, 1)).copy_(near)
    weight, table = torch.randn(4, 2, 1, 1).half(), torch.randn(3, 2)
    for kernel, arguments in [
        (bundled.convolution, (weight, None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1)),
        (bundled.logaddexp, (near.flip(0),)),
        (bundled.softmax, (0, False)),
        (bundled.layer_norm, ([4], None, None, 1e-5, True)),
        (bundled.rotary_embedding, (table, table, None, False, 0, None)),
    ]:
        assert torch.equal(kernel(far, *arguments), kernel(near, *arguments)), kernel


@pytest.mark.parametrize(
    ("kernel", "padding", "transposed", "dtype"),
    [
        (3, 0, False, torch.float32),
        (1, 1, False, torch.float32),
        (1, 0, True, torch.float32),
        (1, 0, False, torch.float64),
    ],
)
def test_other_convolutions_are_declined(bundled, kernel, padding, transposed, dtype):
    x, weight = torch.ones(1, 2, 4, 4, dtype=dtype), torch.ones(2, 2, kernel, kernel, dtype=dtype)
    arguments = x, weight, None, [1, 1], [padding] * 2, [1, 1], transposed, [0, 0], 1
    assert difftest.compare("aten.convolution.default", *arguments, backend=bundled).status == "unsupported"


def test_rotary_positions_are_checked(bundled):
    x, table = torch.randn(1, 2, 2, 4), torch.randn(3, 2)
    arguments = x, table, table, torch.tensor([-1, 2]), False, 0, None
    torch.testing.assert_close(bundled.rotary_embedding(*arguments), rotary_embedding(*arguments))
    with pytest.raises(IndexError, match="position 3 is outside"):
        bundled.rotary_embedding(x, table, table, torch.tensor([0, 3]), False, 0, None)
