"""The ledger of known findings."""

from pathlib import Path

from difftest.core.finding import INTENDED
from difftest.core.ranks import Rank
from difftest.report import ledger


def test_findings_of_one_cause_share_a_row_and_intended_ones_have_none(finding):
    findings = [
        finding("abs", cause="a | b"),
        finding("cos", cause="a | b", link="https://github.com/pytorch/pytorch/issues/1"),
        finding("neg", "error", "it raised"),
        finding("sin", cause=INTENDED + "it flushes subnormals"),
    ]
    text = ledger.render(findings, Path("known"))
    assert text.startswith("2 causes behind 3 findings. 1 have a report")
    shared, alone = (line.split(" | ") for line in text.splitlines() if "repro.py" in line)
    assert shared[0] == "| a \\| b" and shared[5].startswith("[pytorch/pytorch#1](")
    assert shared[4] == "[`abs`](known/compiled-abs/repro.py), [`cos`](known/compiled-cos/repro.py)"
    assert (alone[0], alone[5]) == ("| `it raised`", "no report found |")
    assert "subnormals" not in text


def test_causes_go_by_their_best_rank_with_errors_folded_and_fixed_ones_apart(finding):
    findings = [
        finding("abs", cause="slight"),
        finding("cos", cause="gross"),
        finding("sin", cause="gross").with_analysis(tested_rank=Rank.EVERYDAY),
        finding("neg", "error", cause="loud"),
        finding("tan", cause="old", fixed_in="torch 2.1").with_analysis(tested_rank=Rank.EVERYDAY),
    ]
    text = ledger.render(findings, Path("known"))
    marks = [
        "## Rank 1",
        "| gross",
        "## Rank 4",
        "| slight",
        "Errors in some dtypes: 1",
        "| loud",
        "## Fixed in torch 2.1",
        "| old",
    ]
    assert sorted(marks, key=text.index) == marks
    assert f"| 1: {Rank.EVERYDAY.words} | 1 | 1 |" in text
