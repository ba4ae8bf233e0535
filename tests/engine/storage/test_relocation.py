"""Stored findings reach the user's files after the project has moved."""

import json
import runpy
import shutil
import sys
from dataclasses import replace

import pytest

from difftest.engine.campaign import planning
from difftest.engine.storage import finding_files, relocation, store
from difftest.engine.storage.finding_format import WrittenIn


@pytest.fixture
def project(tmp_path, monkeypatch):
    """It holds one finding, whose script names two of its files."""
    (root := tmp_path / "it's here").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("k.py", "plugin.py", "judge.py", "m.onnx"):
        (root / name).touch()
    script = f"# A heading\nimport sys\nsys.path[:0] = [{str(root)!r}]\nmodel = {str(root / 'm.onnx')!r}\n"
    finding = replace(planning.shipped_findings()[0], id="it").with_observed(setup=setup(root))
    finding = finding.with_analysis(files={"repro.py": script.encode()})
    folder = store.write_finding(root / "out" / "findings", finding)
    assert finding_files.load(folder).analysis.files == finding.analysis.files
    return root


def setup(root):
    return {
        "spec": f"{root}/k.py:K",
        "imports": [f"{root}/plugin.py", "json"],
        "leeway": {"oracle": f"{root}/judge.py:same"},
        "kernel": {"path": str(root), "name": "f", "module": "k"},
    }


def leads_to(folder, root):
    names = runpy.run_path(str(folder / "repro.py"))
    searched = next(path for path in sys.path if (root / "k.py").exists() and path == str(root))
    return finding_files.load(folder).observed.setup == setup(root) and names["model"] == f"{searched}/m.onnx"


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_uses_its_own_files(project, move):
    finding_files.copy(project / "out/findings/it" / finding_files.FILE, project / "known" / "it")
    move(project, there := project.parent / "deeper" / "there")
    assert leads_to(there / "out/findings/it", there) and leads_to(there / "known/it", there)
    assert sys.path[0] == str(there)


def test_a_finding_that_is_copied_out_of_its_project_still_reaches_it(project):
    shutil.copytree(project / "out", elsewhere := project.parent / "a" / "out")
    assert leads_to(elsewhere / "findings/it", project)


def test_a_finding_that_does_not_say_where_it_was_written_finds_its_renamed_project(project):
    file = project / "out/findings/it" / finding_files.FILE
    file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "written_in"}))
    there = project.rename(project.parent / "there")
    assert finding_files.load(there / "out/findings/it").observed.setup == setup(there)


def test_a_deleted_file_is_not_taken_for_another_of_its_name(project):
    gone = str(project / "old" / "k.py")
    for written_in in (None, WrittenIn(str(project / "out/findings/it"), str(project))):
        assert relocation.Move(project / "out/findings/it", written_in).path(gone) == gone
