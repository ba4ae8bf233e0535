"""The ledger of known findings."""

from pathlib import Path

from difftest.core.finding import INTENDED
from difftest.report import ledger


def test_findings_of_one_cause_share_a_row_and_intended_ones_have_none(finding):
    findings = [
        finding("abs", cause="a | b"),
        finding("cos", cause="a | b", link="https://github.com/pytorch/pytorch/issues/1"),
        finding("neg", "error", "it raised"),
        finding("sin", cause=INTENDED + "it flushes subnormals"),
    ]
    text = ledger.render(findings, Path("known"))
    assert text.startswith("2 causes behind 3 findings. 1 give a wrong result without a word, and 1 have a report")
    shared, alone = (line.split(" | ") for line in text.splitlines() if "repro.py" in line)
    assert shared[0] == "| a \\| b" and shared[5].startswith("[pytorch/pytorch#1](")
    assert shared[4] == "[`abs`](known/compiled-abs/repro.py), [`cos`](known/compiled-cos/repro.py)"
    assert (alone[0], alone[3], alone[5]) == ("| `it raised`", "loud, on ordinary inputs", "no report found |")
    assert "subnormals" not in text
