"""Stored findings, of which the shipped ones are the samples of format version 1."""

import json
from dataclasses import replace

import pytest

from difftest.core.case import Dimension, Formula, SizeRef
from difftest.core.errors import UsageError
from difftest.core.fingerprint import kin
from difftest.core.runtime import tensors
from difftest.engine.campaign import planning
from difftest.engine.storage import finding_files, store


def test_every_shipped_finding_loads_whole_and_is_written_back_the_same(tmp_path):
    shipped = planning.shipped_findings()
    assert len(shipped) > 100
    for finding in shipped[::5]:
        again = finding_files.load(store.write_finding(tmp_path, finding))
        assert (again.observed.case, again.analysis.triggers, again.analysis.files) == (
            finding.observed.case,
            finding.analysis.triggers,
            finding.analysis.files,
        )
        assert all(map(tensors.same_bits, again.observed.sample.values, finding.observed.sample.values))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data["setup"].update(imports="plugin"), r"in its setup: .* at `\$.imports`"),
        (lambda data: data["case"]["steps"][0]["inputs"][0].update(offset="0"), r"steps\[0\].inputs\[0\].offset"),
        (lambda data: data["values"][0].update(dtype="itn8"), r"unknown dtype .* at `\$.values\[0\].dtype`"),
        (lambda data: data["values"][0].update(bytes=""), "an input has no values"),
        (lambda data: data["values"][0].pop("bytes"), "an input has no values"),
        (lambda data: data["values"][0].update(bytes="00"), "invalid for input of size 1"),
        (lambda data: data["values"][0].update(file="gone.npy"), "No such file"),
        (lambda data: data["features"].pop("dtype"), "no 'dtype'"),
        (lambda data: data.update(triggers=[["length", ">=", []]]), r"\$.triggers\[0\]\[2\]"),
    ],
)
def test_damage_deep_in_a_finding_is_refused_by_field(tmp_path, damage, words):
    data = json.loads(next(planning.shipped_folder().glob("compiled-max-value*/finding.json")).read_text())
    damage(data)
    (tmp_path / "finding.json").write_text(json.dumps(data))
    with pytest.raises(UsageError, match=rf"finding\.json is not a finding.*{words}"):
        finding_files.load(tmp_path)


def test_a_copy_keeps_keys_that_this_version_does_not_know(tmp_path):
    file = store.write_finding(tmp_path, planning.shipped_findings()[0]) / "finding.json"
    file.write_text(json.dumps(data := json.loads(file.read_text()) | {"owner": "me"}))
    finding_files.copy(file, tmp_path / "copy", link="new")
    assert json.loads((tmp_path / "copy" / "finding.json").read_text()) == data | {"link": "new"}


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
    assert all(len(item) == 1 for item in kins) and len(set.union(*kins)) == len(families)


def test_formulas_and_dimensions_are_stored_and_a_formula_cannot_hold_code(tmp_path):
    (finding,) = (item for item in planning.shipped_findings() if item.id.startswith("compiled-max-value"))
    call = replace(finding.observed.case.calls[0], kwargs=(("dim", Formula("-", SizeRef(0, 0), Formula("*", 2, 0.5))),))
    case = replace(finding.observed.case, calls=(call,), dimensions=(Dimension(0, 0, "s0"),))
    folder = store.write_finding(tmp_path, finding.with_observed(case=case))
    assert finding_files.load(folder).observed.case == case
    file = folder / finding_files.FILE
    file.write_text(file.read_text().replace('["-",', f"[{json.dumps('; print() -')},"))
    with pytest.raises(UsageError, match="not a finding"):
        finding_files.load(folder)
