"""`difftest reduce FILE.onnx`."""

from pathlib import Path

import pytest

FAULTY = Path(__file__).parents[2] / "corpus/known/onnx-matmul-transpose-program-value-8560fb/model.onnx"


@pytest.mark.slow
def test_a_file_is_reduced_with_no_model(shell):
    ran = shell("reduce", FAULTY)
    assert ran.status == 1 and "ONNX Runtime's optimiser" in ran.out, ran
    assert len([*shell.folder.glob("difftest-out/compare/*/repro_onnx.py")]) == 1
    for arguments, said in (
        ((FAULTY, "--autocast", "bf16"), "--autocast is for a PyTorch model"),
        (("gone.onnx",), "there is no file gone.onnx"),
        (("model.py:call", "--inputs", "x.npz"), "--inputs is for an ONNX file"),
    ):
        ran = shell("reduce", *arguments)
        assert ran.status == 2 and said in ran.err, ran
