"""The reports that a real campaign writes. tests/report tests each format by itself."""

import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from difftest.report import page

pytestmark = pytest.mark.slow
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# The report allows no script but its own, so this page drives it from outside, in a frame.
DRIVER = """<!doctype html><pre id="result"></pre><iframe src="report.html" width="1200" height="800"></iframe>
<script>
document.querySelector("iframe").onload = ({ target }) => {
  const report = target.contentDocument;
  const all = (selector) => [...report.querySelectorAll(selector)];
  const shown = (selector) => all(selector).filter((item) => item.checkVisibility());
  const kinds = () => shown(".finding").map((item) => item.dataset.kind).sort();
  const set = (selector, value) => {
    report.querySelector(selector).value = value;
    report.querySelector(selector).dispatchEvent(new Event("input", { bubbles: true }));
  };
  const seen = { first: kinds(), closed: shown(".script pre").length };
  set("#findings [name=standing]", "");
  seen.every = kinds();
  set("#findings [name=text]", "ONERROR cos");
  seen.searched = kinds();
  set("#findings [name=text]", "");
  set("#findings [name=kind]", "value");
  seen.chosen = kinds();
  set("#operators [name=text]", "neg");
  all("summary").forEach((summary) => summary.click());
  seen.operators = shown(".operator").map((row) => row.innerText);
  seen.scripts = shown(".script pre").map((script) => script.textContent);
  seen.red = shown(".heat .s4").length;
  seen.title = report.title;
  seen.foreign = all("img, [src], link, a[href^=javascript]").length;
  seen.message = report.querySelector("[data-kind=error] .message").textContent;
  seen.gaps = report.querySelector("#gaps").innerText;
  seen.tolerances = report.querySelector("#tolerances").innerText;
  seen.fits = report.documentElement.scrollWidth <= 1200;
  document.querySelector("#result").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_the_page_in_a_browser(mixed, tmp_path):
    report = mixed.report()
    value, error = (next(row for row in report["findings"] if row["kind"] == kind) for kind in ("value", "error"))
    error |= {"known": True, "link": "javascript:alert(1)"}
    (tmp_path / "report.html").write_text(page.render(report, mixed.folder / "out"))
    (tmp_path / "driver.html").write_text(DRIVER)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    if os.geteuid() == 0:
        flags += " no-sandbox"
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    ran = subprocess.run([*command, (tmp_path / "driver.html").as_uri()], capture_output=True, text=True, timeout=300)
    result = re.search('<pre id="result">(.+?)</pre>', ran.stdout, re.DOTALL)
    assert result, ran.stderr
    seen = json.loads(html.unescape(result[1]))

    assert (seen["first"], seen["every"]) == (["value"], ["error", "value"])
    assert (seen["searched"], seen["chosen"]) == (["error"], ["value"])
    assert (seen["closed"], seen["scripts"]) == (0, [(mixed.folder / "out" / value["reproducer"]).read_text()])
    (row,) = seen["operators"]
    assert all(word in row for word in ("aten.neg.default", "float32", "contiguous", "ordinary"))
    assert seen["red"] and seen["fits"]
    assert (seen["title"], seen["foreign"]) == ("difftest: 1 new finding", 0)
    assert seen["message"] == error["message"] and "<img src=x" in seen["message"]
    assert "aten.sin.default" in seen["gaps"] and "unsupported" in seen["gaps"]
    assert seen["tolerances"] == "Tolerances: slack 2 for gradients"


def test_junit_has_a_test_for_each_operator(mixed):
    root = ElementTree.parse(mixed.folder / "out" / "junit.xml").getroot()
    assert {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")} == {
        "aten.cos.default": ["failure"],
        "aten.floor.default": ["failure"],
        "aten.neg.default": [],
        "aten.sin.default": ["skipped"],
    }
    assert [root.get(key) for key in ("tests", "failures", "skipped", "errors")] == ["4", "2", "1", "0"]
    assert "<img src=x" in root.find(".//failure").get("message")


def test_the_markdown_summary_is_written(mixed):
    assert (mixed.folder / "out" / "summary.md").read_text().startswith("## difftest: 2 new findings")


def test_a_finding_keeps_its_errors_from_before_it_was_reduced(mixed):
    row = next(row for row in mixed.report()["findings"] if row["kind"] == "value")
    *right, last = row["unreduced_errors"]
    assert right and max(right) <= 1 < last and len(row["errors"]) == 1
