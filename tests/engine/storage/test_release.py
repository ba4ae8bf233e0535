"""Campaigns, known findings and a corpus that the first release wrote are read whole, wherever they now lie."""

import json
from pathlib import Path

import pytest
import torch

from difftest import corpus
from difftest.engine.storage import finding_files, report_file, store
from difftest.report import data

PROJECT = Path(__file__).with_name("release_0.1.0")
FINDINGS = sorted(PROJECT.rglob("finding.json"))


def _within(old, new):
    """Whether `new` holds all of `old`. A later version may add keys."""
    if isinstance(old, dict):
        return all(key in new and _within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(_within, old, new))
    return old == new and type(old) is type(new)


@pytest.mark.parametrize("file", FINDINGS, ids=lambda file: str(file.parent.relative_to(PROJECT)))
def test_every_field_of_a_finding_survives_reading_and_writing(file, tmp_path):
    old = json.loads(file.read_text().replace("/home/someone/project", str(PROJECT.resolve())))
    folder = store.write_finding(tmp_path, finding_files.load(file))
    assert _within(old, json.loads((folder / "finding.json").read_text()))
    assert {path.name for path in file.parent.iterdir()} <= {path.name for path in folder.iterdir()}


def test_findings_have_their_cases_and_values():
    kernel, dynamic = sorted(finding_files.load_all(PROJECT / "known"), key=lambda finding: -finding.observed.elements)
    assert torch.equal(kernel.observed.sample.values[0], torch.load(PROJECT / "known" / kernel.id / "x-0.pt"))
    assert [step.inputs[0].sizes for step in dynamic.observed.case.steps] == [(1, 1, 2), (1, 1, 3)]
    assert dynamic.observed.sample.values[0].tolist() == [[[1, 2, 3]]]


@pytest.mark.parametrize("name", ["campaign", "dynamic"])
def test_every_field_of_a_report_survives_reading_and_writing(name):
    summary = report_file.with_findings(report_file.read(PROJECT / name), PROJECT / name)
    new = json.loads(json.dumps(data.of_summary(summary)))
    assert _within(json.loads((PROJECT / name / "report.json").read_text()), new)


def test_the_corpus_has_its_records_and_subgraphs():
    recorded = corpus.load([str(PROJECT / "corpus")])
    floors = recorded.records("aten.floor.default")
    assert {(record.model, record.args[0].sizes, record.args[0].dynamic) for record in floors} == {
        ("tiny", (20, 16), (0,)),
        ("tiny", (24, 16), (0,)),
    }
    assert max(len(subgraph.case.calls) for subgraph in recorded.subgraphs()) == 4
