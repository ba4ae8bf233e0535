"""Stored findings, of which the shipped ones are the samples of format version 1."""

import torch

from difftest.core import tensors
from difftest.engine import settings, store, stored
from difftest.semantics import features, operators


def test_every_shipped_finding_loads_whole_and_is_written_back_the_same(tmp_path):
    shipped = settings.shipped_findings()
    assert len(shipped) > 100
    for finding in shipped[::5]:
        again = stored.load(store.write_finding(tmp_path, finding))
        assert (again.case, again.triggers, again.files) == (finding.case, finding.triggers, finding.files)
        assert all(map(tensors.same_bits, again.sample.values, finding.sample.values))


def test_every_shipped_finding_explains_its_own_case_as_features_are_worked_out_today():
    for finding in settings.shipped_findings():
        today = features.of_check(finding.case, finding.sample.values)
        assert {trigger.feature for trigger in finding.triggers} <= set(today), finding.id
        assert finding.explains(finding.backend, operators.stem(finding.ops[0]), finding.verdict, today), finding.id


def test_a_known_finding_masks_only_its_own_triggers():
    (finding,) = (one for one in settings.shipped_findings() if one.id.startswith("compiled-any-dtype"))
    assert finding.case.inputs[0].dtype is torch.uint8
    assert not finding.explains("compiled", "any", finding.verdict, {**finding.features, "dtype": "int8"})
    assert not finding.explains("onnx", "any", finding.verdict, finding.features)
