"""`report.json`."""

from difftest.report import data


def test_totals_add_up_the_rows(report):
    counts = {"passed": 1204, "failed": 3, "unsupported": 4, "invalid": 0, "undecided": 0}
    assert report()["totals"] == {"checks": 1211, "signatures": 8, **counts}
    assert report()["budget_used"] == [4, 0, 1200]


def test_new_findings_come_first_and_describe_their_case(report):
    new, known = report()["findings"]
    assert (new["id"], new["known"], known["known"]) == ("compiled-cos", False, True)
    assert (new["call"], new["inputs"]) == (["aten.cos.default(x)"], ["x: float32[2] = [1.0, 2.0]"])
    assert (new["triggers"], new["reproducer"]) == ("float32 only", "findings/compiled-cos/repro.py")


def test_a_report_gives_its_summary_back_without_the_findings(summary, report):
    summary.cursors, summary.unfinished = {"compiled": 8}, [("compiled", "aten.cos.default", 3, "static")]
    read = data.to_summary(report())
    summary.findings = {}
    assert read == summary
