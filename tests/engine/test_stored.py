"""Stored findings, of which the shipped ones are the samples of format version 1."""

import json
from dataclasses import replace

import pytest
import torch

from difftest.core import tensors
from difftest.core.case import Dimension, Formula, SizeRef
from difftest.core.errors import UsageError
from difftest.core.finding import kin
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
        assert finding.explains(finding.backend, operators.joint_stem(finding.ops), finding.verdict, today), finding.id


def test_a_known_finding_masks_only_its_own_triggers():
    (finding,) = (one for one in settings.shipped_findings() if one.id.startswith("compiled-any-dtype"))
    assert finding.case.inputs[0].dtype is torch.uint8
    assert not finding.explains("compiled", "any", finding.verdict, {**finding.features, "dtype": "int8"})
    assert not finding.explains("onnx", "any", finding.verdict, finding.features)


def test_a_static_finding_explains_its_dynamic_form_and_not_the_reverse():
    (finding,) = (one for one in settings.shipped_findings() if one.id.startswith("compiled-any-dtype"))
    assert finding.explains("compiled-dynamic", "any", finding.verdict, finding.features)
    dynamic = replace(finding, backend="compiled-dynamic")
    assert not dynamic.explains("compiled", "any", finding.verdict, finding.features)


def test_ranks_and_layers_of_one_operator_are_kin_and_other_operators_are_not():
    families = [
        ["max_pool1d", "max_pool3d_with_indices"],
        ["batch_norm", "native_batch_norm", "_native_batch_norm_legit_no_training"],
        ["conv2d", "convolution"],
        ["avg_pool2d"],
        ["avg_pool2d_backward"],
        ["log1p"],
        ["log2"],
        ["log"],
    ]
    kins = [set(map(kin, family)) for family in families]
    assert all(len(one) == 1 for one in kins) and len(set.union(*kins)) == len(families)


def test_formulas_and_dimensions_are_stored_and_a_formula_cannot_hold_code(tmp_path):
    (finding,) = (one for one in settings.shipped_findings() if one.id.startswith("compiled-max-value"))
    call = replace(finding.case.calls[0], kwargs=(("dim", Formula("-", SizeRef(0, 0), Formula("*", 2, 0.5))),))
    case = replace(finding.case, calls=(call,), dimensions=(Dimension(0, 0, "s0"),))
    folder = store.write_finding(tmp_path, replace(finding, case=case))
    assert stored.load(folder).case == case
    file = folder / stored.FILE
    file.write_text(file.read_text().replace('["-",', f"[{json.dumps('; print() -')},"))
    with pytest.raises(UsageError, match="not a finding"):
        stored.load(folder)
