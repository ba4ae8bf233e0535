"""Which findings a recorded model's own calls could meet."""

import pytest
import torch

import difftest
from difftest import corpus
from difftest.core.summary import BackendInfo, Finished, Summary
from difftest.engine.campaign import planning
from difftest.engine.campaign.exposure import Exposure
from difftest.report import data, markdown, overview

LAYER_NORM = "onnx-native_layer_norm-dtype-2c97c6"  # in every float dtype but float32
CLAMP = "onnx-clamp_max-nonfinite-5d4d3c"  # on an infinity
PRODUCT = "onnx-matmul-transpose-program-value-8560fb"
IN_PLACE = "onnx-transpose-error-8f6a1b"  # of `transpose_`
KNOWN = {finding.id: finding for finding in planning.shipped_findings()}


@pytest.fixture
def campaign(tmp_path):
    """The summary of a campaign on a recording of `model`, which has itself met the `seen` findings."""

    def run(model, dtype=torch.float32, backend="onnx", seen=(), fixed=()):
        folder = tmp_path / str(len([*tmp_path.iterdir()]))
        with difftest.record(folder, model="mine"):
            model(torch.ones(4, 4, dtype=dtype))
        summary = Summary({"device": "cpu", "leeway": {}}, backends=[BackendInfo(backend, [], "", [])], fixed=[*fixed])
        summary.findings = {finding.id: finding for finding in seen}
        Exposure(corpus.load([folder]), [KNOWN[name] for name in (LAYER_NORM, CLAMP, PRODUCT, IN_PLACE)])(
            Finished(summary)
        )
        return summary

    return run


def normed(x):
    return torch.nn.functional.layer_norm(x, (4,))


def test_a_finding_in_a_dtype_that_the_model_never_uses_is_left_out(campaign):
    assert campaign(normed).exposed == []
    (row,) = campaign(normed, torch.float16).exposed
    assert (row.id, row.models, row.needs) == (LAYER_NORM, ["mine"], [])
    assert "float16[4, 4]" in row.call and row.standing == "known, not seen in this run"


def test_so_is_one_of_another_backend_and_one_that_is_fixed(campaign):
    assert campaign(normed, torch.float16, backend="compiled").exposed == []
    assert campaign(normed, torch.float16, fixed=[LAYER_NORM]).exposed == []
    assert campaign(normed, torch.float16, backend="onnx-dynamic").exposed


def test_what_a_record_cannot_tell_is_passed_on(campaign):
    (row,) = campaign(lambda x: x.clamp_max(2)).exposed
    assert (row.id, row.needs) == (CLAMP, ["an infinity"])


def test_an_error_in_writing_needs_a_call_that_writes(campaign):
    assert campaign(lambda x: x[:2].transpose(1, 0)).exposed == []
    assert [row.id for row in campaign(lambda x: x[:2].clone().transpose_(1, 0)).exposed] == [IN_PLACE]


def test_a_program_needs_all_its_operators(campaign):
    assert campaign(lambda x: x.transpose(0, 1)).exposed == []
    (row,) = campaign(lambda x: torch.matmul(x.transpose(0, 1), x[0])).exposed
    assert row.id == PRODUCT and "matmul and transpose connected" in row.needs[0]


def test_reports_count_the_findings_of_the_run_and_keep_the_rows(campaign):
    summary = campaign(normed, torch.float16, seen=[KNOWN[LAYER_NORM], KNOWN[CLAMP]])
    report = data.of_summary(summary)
    assert [row["standing"] for row in overview.exposed(report["exposed"])] == ["new"]
    assert "The recorded calls could meet 1 of this run's 2 findings" in markdown.render(report)
    assert data.to_summary(report).exposed == summary.exposed
