"""`summary.md`."""

import re

from difftest.report import markdown


def test_it_opens_with_the_result_and_what_was_tested(report):
    title, _, scope, *_ = markdown.render(report()).splitlines()
    assert title == "## difftest: 1 new finding"
    assert scope == "1,207 judged checks of 8 signatures, in 3 of 5 operators, in 1m 5s. 1 known, 0 fixed."


def test_a_title_stays_inside_its_cell(summary, finding, report):
    summary.findings = {"cos": finding("cos", "error", "<img src=x> a|b `tick`")}
    (row,) = (line for line in markdown.render(report()).splitlines() if "<img" in line)
    cells = re.split(r"(?<!\\)\|", row)[1:-1]
    assert len(cells) == 5 and cells[1].endswith(r"<img src=x> a\|b `tick` `` ")


def test_a_long_table_is_cut_short(summary, report):
    summary.fixed = [f"fixed-{number}" for number in range(32)]
    text = markdown.render(report())
    assert "fixed-29" in text and "fixed-30" not in text and "And 2 more, in report.html." in text


def test_an_incomplete_campaign_never_reads_as_clean(summary, report):
    summary.findings = {}
    assert markdown.render(report()).startswith("## difftest: Nothing new\n")
    summary.stopped = "interrupted by SIGTERM"
    text = markdown.render(report())
    assert "Nothing new, but incomplete" in text and "interrupted by SIGTERM" in text
