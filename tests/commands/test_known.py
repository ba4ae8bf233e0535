"""New, known and fixed findings, and baselines."""

import json
import shutil

import pytest

from difftest.engine.storage import finding_files

pytestmark = pytest.mark.slow


def _edit(folder, **changes):
    (path,) = folder.rglob("finding.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def accepted(shell, undisturbed):
    assert shell("accept", undisturbed.folder / "out", "--known", "known", "--link", "https://a.example/1").status == 0
    return undisturbed.report()["findings"][0]["id"]


def test_an_accepted_finding_is_known_while_it_stands(shell, accepted):
    kept = {path.name for path in (shell.folder / "known" / accepted).iterdir()}
    assert kept == {"finding.json", "repro.py", "repro_everyday.py"}
    assert shell(*shell.options("ONE_BUG", cases=4), "--known", "known", "--out", "out").status == 0
    assert [(row["id"], row["known"], row["link"]) for row in shell.report()["findings"]] == [
        (accepted, True, "https://a.example/1")
    ]


def test_a_known_case_that_passes_is_fixed(shell, accepted):
    (shell.folder / "mended").touch()
    ran = shell(*shell.options("ONE_BUG", cases=2), "--known", "known", "--out", "out")
    assert ran.status == 0 and f"fixed {accepted}" in ran.out
    assert (shell.report()["fixed"], shell.report()["findings"]) == ([accepted], [])


def test_a_pass_on_other_hardware_is_not_a_fix(shell, accepted):
    (shell.folder / "mended").touch()
    _edit(shell.folder / "known", environment={"device": "cuda"})
    assert shell(*shell.options("ONE_BUG", cases=2), "--known", "known", "--out", "out").status == 0
    assert shell.report()["fixed"] == []


def test_a_known_case_that_fails_in_another_way_is_new(shell, accepted):
    (shell.folder / "broken-anew").touch()
    assert shell(*shell.options("ONE_BUG", cases=2), "--known", "known", "--out", "out").status == 1
    assert [(row["kind"], row["known"]) for row in shell.report()["findings"]] == [("error", False)]


def test_accepting_again_keeps_the_link_and_never_replaces_another_cause(shell, undisturbed, accepted):
    before = (shell.folder / "known" / accepted / "finding.json").read_bytes()
    assert "already known" in shell("accept", undisturbed.folder / "out", "--known", "known").out
    shutil.copytree(undisturbed.folder / "out", shell.folder / "other")
    _edit(shell.folder / "other", triggers=[["a NaN", "in", [True]]])
    assert shell("accept", f"other/findings/{accepted}", "--known", "known").status == 0
    assert {finding.id for finding in finding_files.load_all(shell.folder / "known")} == {accepted, f"{accepted}-2"}
    assert (shell.folder / "known" / accepted / "finding.json").read_bytes() == before


def test_accepting_a_campaign_passes_over_findings_without_triggers(shell, mixed):
    shutil.copytree(mixed.folder / "out", shell.folder / "out")
    unlearnt, learnt = sorted((shell.folder / "out" / "findings").iterdir())
    _edit(unlearnt, triggers=None)
    ran = shell("accept", "out")
    assert ran.status == 0 and f"{unlearnt.name} cannot be accepted: its triggers are not learnt" in ran.out
    assert [path.name for path in (shell.folder / "difftest-known").iterdir()] == [learnt.name]


def test_a_dtype_that_is_no_longer_judged_fails_the_run(shell):
    options = [*shell.options("RIGHT", cases=12), "--dtype", "float16"]
    assert shell(*options, "--out", "before").status == 0
    assert shell(*options, "--baseline", "before/report.json", "--out", "same").status == 0
    (shell.folder / "no-float16").touch()
    ran = shell(*options, "--baseline", "before", "--out", "out")
    assert ran.status == 1 and "No longer judged: aten.neg.default in float16" in ran.out
    (row,) = shell.report()["no_longer_judged"]
    assert "float16 was dropped" in row["why"]
    for name in ("report.html", "junit.xml", "summary.md"):
        assert "float16 was dropped" in (shell.folder / "out" / name).read_text()


def test_a_baseline_tells_a_dropped_operator_from_a_dtype_that_was_not_drawn(shell):
    options = [*shell.options("RIGHT", cases=1), "--dtype", "float16"]
    assert shell(*options, "--out", "before").status == 0
    report = shell.report("before")
    report["operators"].append(report["operators"][0] | {"op": "aten.abs.default"})
    report["operators"][0]["dtypes"] = ["float16", "float32"]
    (shell.folder / "baseline.json").write_text(json.dumps(report))

    assert shell(*options, "--baseline", "baseline.json", "--out", "out").status == 1
    assert [row["op"] for row in shell.report()["no_longer_judged"]] == ["aten.abs.default"]
    assert [row["op"] for row in shell.report()["not_reached"]] == ["aten.neg.default"]
    assert shell(*options, "--op", "neg", "--baseline", "baseline.json", "--out", "narrowed").status == 0


def test_the_ledger_has_a_row_for_each_cause_that_is_not_intended(shell, undisturbed, accepted):
    shutil.copytree(shell.folder / "known" / accepted, shell.folder / "known" / "twin")
    _edit(shell.folder / "known" / "twin", id="twin", cause="floor rounds to zero", triggers=[["a NaN", "in", [True]]])
    assert "2 causes behind 2 findings" in shell("ledger", "--known", "known").out
    shell("accept", undisturbed.folder / "out", "--known", "known", "--cause", "floor rounds to zero")
    (row,) = (line for line in shell("ledger", "--known", "known").out.splitlines() if "floor rounds" in line)
    assert row.count("repro.py") == 2 and "(https://a.example/1)" in row
    shell("accept", undisturbed.folder / "out", "--known", "known", "--cause", "Intended: it is documented")
    assert "1 cause behind 1 finding" in shell("ledger", "--known", "known").out
