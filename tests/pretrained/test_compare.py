"""`compare` on pretrained models, called as their owners call them."""

import pytest

from benchmarks import pretrained

pytestmark = pytest.mark.timeout(1800)


@pytest.mark.parametrize("name", pretrained.HEALTHY)
def test_a_healthy_model_gets_a_true_verdict(name, tmp_path):
    make, backend = pretrained.HEALTHY[name]
    verdict = pretrained.healthy(make, backend, tmp_path)
    if name in pretrained.REALLY_WRONG:
        assert (verdict.status, pretrained.placed(verdict)) == ("fail", pretrained.REALLY_WRONG[name]), verdict
        assert verdict.cause.reproducer.is_file()
        return
    assert verdict.status == "pass" and verdict.excused < 0.05, verdict
    labels = " ".join(row.label for row in verdict.accuracy)
    assert ("gradient of" in labels) == ("training" in name and backend == "compiled")
    assert ("layers[0].keys" in labels) == name.startswith(("gpt2", "t5", "whisper"))
    assert ("no such output: pooler_output" in str(verdict)) == (backend == "file")


@pytest.mark.parametrize("name", pretrained.PLANTED)
def test_a_planted_mistake_is_caught_and_placed(name, tmp_path):
    run, module = pretrained.PLANTED[name]
    verdict = run(tmp_path)
    assert (verdict.status, pretrained.placed(verdict)) == ("fail", module), verdict
