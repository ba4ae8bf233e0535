"""`report.html` and its charts. tests/commands/test_reports.py drives the page in a browser."""

import base64
import hashlib
import re

import pytest

from difftest.report import charts, page


def test_messages_and_reproducers_are_escaped(report, tmp_path):
    (script := tmp_path / "findings/compiled-cos/repro.py").parent.mkdir(parents=True)
    script.write_text("assert 1 < 2")
    text = page.render(report(), tmp_path)
    assert "<img" not in text and "&lt;img src=x&gt;" in text and "<pre>assert 1 &lt; 2</pre>" in text


def test_the_security_policy_admits_the_pages_own_script(report, tmp_path):
    text = page.render(report(), tmp_path)
    (script,) = re.findall("<script>(.*?)</script>", text, re.DOTALL)
    assert f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" in text


def test_operators_are_listed_by_their_most_pressing_cell(report, tmp_path):
    rows = re.findall(r'data-text="aten\.(\w+)\.default">.*?<td class="(\w+)"', page.render(report(), tmp_path), re.S)
    assert rows == [("cos", "new"), ("abs", "known"), ("sin", "unjudged"), ("tan", "unreached"), ("neg", "pass")]


def test_an_incomplete_campaign_never_reads_as_clean(summary, report, tmp_path):
    summary.findings = {}
    assert '<h1 class="good">Nothing new</h1>' in page.render(report(), tmp_path)
    summary.stopped = "interrupted by SIGTERM"
    text = page.render(report(), tmp_path)
    assert '<h1 class="unsure">Nothing new, but incomplete</h1>' in text and "interrupted by SIGTERM" in text


@pytest.mark.parametrize(("site", "shown"), [("", "Inductor"), ("a cache", "Inductor: a cache")])
def test_the_site_is_given_with_the_blame(summary, report, tmp_path, site, shown):
    summary.findings = {name: finding.with_analysis(site=site) for name, finding in summary.findings.items()}
    assert f"<dt>blame</dt><dd>{shown}</dd>" in page.render(report(), tmp_path)


def test_the_heat_map_puts_each_error_where_it_lies():
    small = charts.heat([0, 0, 0.5, 0, 0, 200], [2, 3])
    assert small.columns == 3 and [shade for shade, _ in small.cells] == [0, 0, 1, 0, 0, 4]
    assert small.cells[5][1].startswith("[1, 2]:")
    assert charts.heat([0, 0, 0, 2], [10, 40]).cells[3] == (2, "[7, 20] to [9, 39]: 2 times the budget")


def test_the_histogram_runs_from_the_least_error_to_the_failures(report):
    bars = [(bar.label, bar.checks) for bar in charts.budget(report())]
    assert bars == [("1/4", 1200), ("1/2", 0), ("1", 4), ("fail", 3)]
    assert [charts.abbreviated(count) for count in (9999, 20_000, 3_000_000)] == ["9999", "20k", "3.0M"]
