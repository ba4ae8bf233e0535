"""The manual's examples run, and its links lead somewhere."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest
import torch

from difftest.engine.storage import finding_files
from difftest.report import ledger

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(examples_of, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_turn(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The files and the model that the examples take to be the reader's own.
    for name in ("swiglu.cu", "bindings.cpp", "kernels.cu"):
        shutil.copy(ROOT / "examples" / "swiglu.cu", name)
    scope = {"__name__": "__main__", "__file__": str(tmp_path / "example.py"), "net": torch.nn.Embedding(1000, 4)}
    for code in examples_of(page):
        if code.startswith("@rule"):  # a rule cannot be entered twice
            assert any(code in file.read_text() for file in (ROOT / "strategies" / "ops").glob("*.py"))
        elif "tested = torch.compile" in code:  # a reproducer, which passes once upstream mends the bug
            with contextlib.suppress(AssertionError):
                exec(code, scope)
            assert scope["actual"].shape == scope["expected"].shape
        else:
            if "@triton.jit" in code:
                pytest.importorskip("triton")
            if "@triton.jit" in code or "def convert" in code:  # whose source is read
                Path(scope["__file__"]).write_text(code)
            exec(compile(code, scope["__file__"], "exec"), scope)
            for name in re.findall(r"(?m)^def (test_\w+)", code):
                scope[name]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if heading else []
        assert not heading or heading in [re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings]


def test_the_ledger_is_that_of_the_shipped_findings():
    findings = finding_files.load_all(ROOT / "corpus" / "known")
    assert all(finding.cause for finding in findings)
    assert (ROOT / "docs" / "ledger.md").read_text().endswith(ledger.render(findings, Path("../corpus/known")) + "\n")


def test_shipped_findings_hold_no_path_of_the_machine_that_made_them():
    files = (ROOT / "corpus" / "known").glob("*/finding.json")
    assert not [file.parent.name for file in files if re.search(r'File \\"/|site-packages', file.read_text())]
