"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from difftest.engine import stored
from difftest.report import ledger

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WHOLE_EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{index}")
    for page in PAGES
    if page.stem in ("README", "architecture", "backends", "models", "reference")
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    if "import difftest" in code
]


@pytest.mark.slow
@pytest.mark.parametrize("code", WHOLE_EXAMPLES)
def test_an_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(code, "example.py", "exec"), {"__name__": "example"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if heading else []
        assert not heading or heading in [re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings]


def test_the_ledger_is_that_of_the_shipped_findings():
    findings = stored.load_all(ROOT / "corpus" / "known")
    assert all(finding.cause for finding in findings)
    assert (ROOT / "docs" / "ledger.md").read_text().endswith(ledger.render(findings, Path("../corpus/known")) + "\n")
