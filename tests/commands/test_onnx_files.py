"""The files that come with a fault of ONNX Runtime."""

import dataclasses
import subprocess
import sys

import onnx
import pytest
import torch

from difftest.backends import Onnx
from difftest.backends.onnx import attachments as onnx_files
from difftest.core.verdict import fail
from difftest.engine.storage import finding_files, store
from difftest.repro import selection

WITHOUT_TORCH = "import runpy, sys; sys.modules['torch'] = sys.modules['difftest'] = None; runpy.run_path(sys.argv[1])"


@pytest.mark.slow
def test_a_fault_of_the_runtime_comes_as_a_model_that_needs_no_torch(undisturbed, tmp_path):
    (finding,) = finding_files.load_all(undisturbed.folder / "out")
    right = finding.observed.verdict.evidence.expected

    def attachments(blame, expected):
        """The runtime is right here, so a wrong expectation stands in for a fault of its own."""
        verdict = fail("value", "", **dataclasses.asdict(finding.observed.verdict.evidence) | {"expected": expected})
        return selection.attachments(
            finding.with_analysis(blame=blame).with_observed(verdict=verdict), Onnx(), torch.device("cpu")
        )

    assert attachments("the exporter's translation", right + 1) == {}
    assert set(attachments("ONNX Runtime", right)) == {
        "model.onnx",
        "test_data_set_0/input_0.pb",
        "test_data_set_0/output_0.pb",
    }
    finding.analysis.files.update(attachments("ONNX Runtime", right + 1))
    folder = store.write_finding(tmp_path, finding)
    assert finding_files.load(folder).analysis.files == finding.analysis.files
    assert "model.onnx" in (folder / "issue.md").read_text()
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    command = [sys.executable, "-c", WITHOUT_TORCH, folder / "repro_onnx.py"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 1 and "Not equal to tolerance" in ran.stderr, ran.stderr


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.bool, torch.int64], ids=str)
@pytest.mark.parametrize("sizes", [(), (0, 2), (2, 3)], ids=str)
def test_test_data_keeps_dtype_shape_and_values(dtype, sizes):
    value = torch.arange(torch.Size(sizes).numel()).reshape(sizes).to(dtype)
    array = onnx.numpy_helper.to_array(onnx.load_tensor_from_string(onnx_files._tensor("x", value)))
    assert (f"torch.{array.dtype}", array.shape) == (str(dtype), sizes)
    assert array.astype("float64").tolist() == value.double().tolist()
