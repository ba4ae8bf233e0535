"""Campaigns of programs and of sequences, on compilers with a planted fault."""

from pathlib import Path

import pytest

from difftest.engine.storage import finding_files

pytestmark = pytest.mark.slow

FAULTS = Path(__file__).with_name("program_backends.py")


def campaign(shell, fault, *options, dynamic=False):
    (shell.folder / f"{fault}.py").write_text(
        f"import sys; sys.path.append({str(FAULTS.parent)!r})\n"
        "import difftest, program_backends\n"
        f"BACKEND = difftest.backends.Compiled(backend=program_backends.{fault}, dynamic={dynamic})\n"
    )
    plain = ["--dtype", "float32", "--layout", "contiguous", "--jobs", "1", "--seed", "1", "--out", "out"]
    ran = shell("run", "--backend", f"{fault}.py:BACKEND", *plain, *options)
    assert ran.status == 1, ran
    return shell.report()


def test_a_fault_that_needs_two_calls_is_cut_down_to_them(shell, run_alone):
    report = campaign(shell, "bad_fusion", "--op=cos", "--op=exp.default", "--op=t", "--max-calls=5", "--cases=30")
    (finding,) = report["findings"]
    assert finding["ops"] == ["aten.exp.default", "aten.cos.default"] and finding["elements"] == 1
    assert not any(row["failed"] for row in report["operators"])
    assert [(row["signatures"], row["failed"] > 0) for row in report["programs"]] == [(30, True)]
    script = shell.folder / "out" / finding["reproducer"]
    assert "torch.cos(t0)" in script.read_text() and "AssertionError" in run_alone(script).stderr
    assert "programs" in (shell.folder / "out" / "report.html").read_text()


def test_a_program_with_one_wrong_call_is_that_operator_s_finding(shell):
    report = campaign(shell, "bad_cosine", "--op=cos", "--op=exp.default", "--max-calls=4", "--cases=5")
    assert report["programs"][0]["failed"]
    singles = sum(row["failed"] for row in report["operators"])
    assert [(row["ops"], row["hits"] > singles) for row in report["findings"]] == [(["aten.cos.default"], True)]


def test_programs_alone_still_lead_to_the_operator_at_fault(shell):
    calls = "--min-calls=3", "--max-calls=4"
    report = campaign(shell, "bad_cosine", "--op=cos", "--op=exp.default", *calls, "--cases=5")
    assert not report["operators"] and report["programs"][0]["signatures"] == 5
    assert [row["ops"] for row in report["findings"]] == [["aten.cos.default"]]
    refused = shell("run", "--min-calls=3", "--cases=5")
    assert refused.status == 2 and "needs a --max-calls of 3 or more" in refused.err


def test_a_fault_that_needs_a_sequence_keeps_the_shortest(shell, run_alone):
    report = campaign(shell, "stale_size", "--op=cos", "--cases=4", dynamic=True)
    (row,) = report["findings"]
    script = shell.folder / "out" / row["reproducer"]
    assert len(finding_files.load(script.parent).observed.case.steps) == 2 and row["elements"] <= 4
    assert "an earlier call" in row["triggers"] and "AssertionError" in run_alone(script).stderr
