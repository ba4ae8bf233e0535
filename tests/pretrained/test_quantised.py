"""`compare` on pretrained models that ONNX Runtime's tools or torchao have quantised."""

import pytest

from benchmarks import quantised

pytestmark = pytest.mark.timeout(1800)


@pytest.mark.parametrize("name", quantised.HEALTHY)
def test_honest_loss_passes(name, tmp_path):
    verdict = quantised.HEALTHY[name](tmp_path)
    assert verdict.status == "pass" and "explains the noise of every layer" in verdict.message, verdict


@pytest.mark.parametrize("name", quantised.PLANTED)
def test_a_planted_mistake_is_caught_and_placed(name, tmp_path):
    run, module = quantised.PLANTED[name]
    verdict = run(tmp_path)
    assert verdict.status == "fail" and verdict.cause.module.startswith(module), verdict
