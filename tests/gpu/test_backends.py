"""Inductor with Triton, and ONNX Runtime's CUDA provider."""

import onnxruntime
import pytest
import torch

import difftest

pytestmark = pytest.mark.gpu
OPS = ("aten.add.Tensor", "aten.mm.default", "aten._softmax.default")
HAS_PROVIDER = "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@pytest.mark.parametrize(
    "backend",
    ["compiled", pytest.param("onnx", marks=pytest.mark.skipif(not HAS_PROVIDER, reason="needs onnxruntime-gpu"))],
)
def test_a_campaign_judges_on_the_gpu(campaign, backend):
    """Findings are allowed: they would be the backend's bugs, not ours."""
    ops = [option for op in OPS for option in ("--op", op)]
    _, report = campaign("--backend", backend, *ops, "--dtype", "float32", "--cases", 6, "--time", "90s")
    assert {row["op"] for row in report["operators"] if row["passed"]} == set(OPS)
    assert report["environment"]["gpu"] == torch.cuda.get_device_name()
    assert "allow_tf32" in report["environment"]["switched_off"]


@pytest.mark.skipif(HAS_PROVIDER, reason="needs an onnxruntime without the CUDA provider")
def test_onnx_does_not_fall_back_to_the_cpu():
    with pytest.raises(difftest.UsageError, match=r"CUDA|onnxruntime-gpu"):
        difftest.compare("aten.neg.default", torch.ones(3, device="cuda"), backend="onnx")


def test_tf32_is_off_while_judging_and_restored_afterwards(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    a, b = torch.randn(2, 256, 256, device="cuda")
    assert difftest.compare("aten.mm.default", a, b, backend="eager").status == "pass"
    assert torch.backends.cuda.matmul.allow_tf32
