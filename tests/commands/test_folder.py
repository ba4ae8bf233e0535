"""A campaign's folder: the user's files in it, findings that it lost, and a project that moved."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from difftest.core.errors import UsageError
from difftest.core.summary import Finished, Found, Merged
from difftest.engine.storage import finding_files, report_file, resuming, store
from difftest.engine.storage.settings import Settings
from difftest.report import findings

pytestmark = pytest.mark.slow


@pytest.fixture
def out(shell, undisturbed):
    return shutil.copytree(undisturbed.folder / "out", shell.folder / "out")


def _plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return [folder / name for name in names]


def _campaign(folder):
    return report_file.with_findings(report_file.read(folder), folder)


def _change_report(folder, **fields):
    (folder / "report.json").write_text(json.dumps(json.loads((folder / "report.json").read_text()) | fields))


def test_a_run_leaves_nothing_but_its_reports_beside_the_users_files(tmp_path):
    mine = _plant(tmp_path, ".scratch/0/log", ".lock", ".reserve", ".difftest-lock", ".difftest-scratch-x/notes")
    killed = store.Store(tmp_path)
    store.Store(tmp_path).close()
    assert not killed.scratch.exists()
    killed.close()
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == dict.fromkeys(mine, "mine")


@pytest.mark.parametrize("released", [False, True])
def test_rewriting_a_finding_keeps_what_the_user_put_in_its_folder(out, released):
    (finding,) = finding_files.load_all(out)
    folder = store.write_finding(
        out / "findings", finding.with_analysis(files=finding.analysis.files | {"old.pt": b"ours"})
    )
    if released:
        record = json.loads((folder / "finding.json").read_text())
        (folder / "finding.json").write_text(json.dumps({key: record[key] for key in record.keys() - {"digests"}}))
    store.write_finding(
        out / "findings", finding.with_analysis(files=finding.analysis.files | {"old.pt": b"ours"}, site="a site")
    )
    assert "a site" in (folder / "issue.md").read_text()

    mine = _plant(folder, "weights.pt", "values.npy", "issue.md", "repro.py")
    for _ in range(2):
        store.write_finding(out / "findings", finding)
    assert [path.read_text() for path in (*mine[:3], folder / "repro-kept.py")] == ["mine"] * 4
    assert "assert_close" in (folder / "repro.py").read_text() and not (folder / "old.pt").exists()


def test_merging_a_finding_keeps_the_users_duplicates(out):
    (finding,) = finding_files.load_all(out)
    twin = replace(finding, id="twin")
    (mine,) = _plant(out / "findings" / finding.id, "duplicates/twin/notes.txt")
    folder = store.Store(out, resume=True)
    folder(Found(twin, True))
    folder(Merged(twin, finding))
    folder.close()
    assert mine.exists() and len(list(mine.parent.parent.glob("*/finding.json"))) == 1


def test_resuming_overwrites_no_summary_of_the_users(out):
    _plant(out, "summary.md")
    with pytest.raises(UsageError, match=r"summary\.md is not difftest's"):
        store.Store(out, resume=True)


@pytest.mark.parametrize("lost", ["findings", "findings/*", "findings/*/finding.json"])
def test_a_campaign_that_lost_a_finding_neither_merges_nor_resumes(shell, out, lost):
    next(out.glob(lost)).rename(shell.folder / "elsewhere")
    for command in ("merge out --out merged", "run --resume --out out"):
        ran = shell(*command.split())
        assert ran.status == 2 and "has lost 1 of the findings" in ran.err


@pytest.mark.parametrize("unfinished", [False, True])
def test_failed_checks_with_no_finding_are_not_clean(shell, out, unfinished):
    shutil.rmtree(out / "findings")
    report = shell.report()
    case_keys = [[report["backends"][0]["name"], "aten.floor.default", 0, "counted"]] if unfinished else []
    _change_report(out, findings=[], unfinished=case_keys, settings=report["settings"] | {"time": 0.01})
    for command in ("merge out --out merged", "run --resume --out out"):
        ran = shell(*command.split())
        assert ran.status == 3 and ("still to look into" if unfinished else "no finding for that") in ran.out


def test_a_finding_that_is_deleted_during_the_run_is_stored_again(out):
    summary, folder = _campaign(out), store.Store(out, resume=True)
    shutil.rmtree(out / "findings")
    folder(Finished(summary))
    folder.close()
    assert len(_campaign(out).new) == 1


def test_details_are_shown_and_harmless_everywhere(out):
    summary, folder = _campaign(out), store.Store(out, resume=True)
    (finding,) = summary.new
    nasty = "größe \udc80 \x1b[2J\x00\r ``\x1b[0m`"
    details = "\n".join(["first", *["more"] * 500, f"{nasty} the real cause"])
    finding = finding.with_observed(
        verdict=replace(finding.observed.verdict, kind="error", message=nasty, details=details)
    )
    summary.findings[finding.id] = finding = finding.with_analysis(caveat=f"{nasty}\n<img>", example=None)
    folder(Found(finding, False))
    folder(Finished(summary))
    folder.close()
    files = [out / "report.html", out / "junit.xml", out / "findings" / finding.id / "issue.md"]
    texts = [findings.text(finding, None), *(path.read_bytes().decode() for path in files)]
    assert all("the real cause" in text for text in texts) and len(texts[0].splitlines()) < 30
    for text in (*texts, (out / "summary.md").read_bytes().decode()):
        assert "größe \\udc80 \\x1b[2J" in text and not set(text) & set("\x1b\x00\r")
    assert "\n````\n" in texts[3] and "\\<img>" in texts[3]
    assert ElementTree.parse(files[1]).find(".//failure") is not None


def test_a_dtype_that_was_never_judged_is_a_warning_until_it_is(shell):
    (shell.folder / "no-float16").touch()
    ran = shell(*shell.options("RIGHT", cases=6), "--dtype", "float16", "--out", "out")
    (line,) = shell.report()["left_out"]
    assert ran.status == 0 and f"Warning: {line}" in ran.out and line.startswith("float16 on ")
    (shell.folder / "no-float16").unlink()
    assert "Warning" not in shell("run", "--resume", "--out", "out", "--cases", "16").out
    assert not shell.report()["left_out"]


def test_a_baseline_of_other_backends_is_not_passed_in_silence(shell, out):
    assert "baseline, which judged nothing" in shell(*shell.options("RIGHT", cases=1), "--baseline", "out").out


def test_a_copied_project_resumes_on_its_own_kernels_from_any_folder(shell):
    (shell.folder / "here").mkdir()
    (shell.folder / "here" / "table.py").write_text("K = {'aten.neg.default': lambda x: -x}")
    arguments = ["run", "--backend", "table.py:K", "--dtype", "float32", "--cases", "1", "--jobs", "1", "--out", "out"]
    assert shell(*arguments, first="import os; os.chdir('here')").status == 0
    shutil.copytree(shell.folder / "here", shell.folder / "there")
    (shell.folder / "there" / "table.py").write_text("K = {'aten.neg.default': lambda x: 1 - x}")
    assert shell("run", "--resume", "--out", "there/out", "--cases", "4", "--backend", "./there/table.py:K").status == 1
    assert "ran the same cases" in shell("merge", "here/out", "there/out", "--out", "both").err


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("absolute", [False, True])
def test_every_path_of_a_moved_project_is_found(tmp_path, monkeypatch, recorded, absolute):
    def settings(root):
        paths = [str(root / name) for name in names]
        return Settings(
            backends=("eager", f"{paths[0]}:K", f"python:{paths[1]}:compiled"),
            imports=("json", paths[0]),
            corpus=(paths[2],),
            known=(paths[3],),
            baseline=paths[4],
            tolerances={"oracle": f"{paths[0]}:close"},
        )

    names = ["src/k.py", "env/python", "trace.txt", "known", "old/report.json"]
    _plant(tmp_path / "there", *names)
    monkeypatch.chdir(tmp_path)
    before = report_file.Folders(str(tmp_path / "here"), str(tmp_path / "here/runs/out")) if recorded else None
    old = settings(tmp_path / "here" if absolute else Path())
    new = settings(tmp_path / "there" if absolute else Path("there"))
    assert resuming.relocated(old, before, Path("there/runs/out")) == new
    assert resuming.with_field(old, "corpus", new.corpus).corpus == new.corpus
    with pytest.raises(UsageError, match="cannot resume"):
        resuming.with_field(new, "corpus", ("elsewhere/trace.txt",))


def test_a_campaign_resumes_with_its_operators_spelt_another_way():
    old = Settings(ops=("torch.ops.aten.neg.default",), dtypes=("torch.half",))
    assert resuming.with_field(old, "ops", ("aten.neg.default",)) == old
    assert resuming.with_field(old, "dtypes", ("float16",)) == old
    with pytest.raises(UsageError, match="cannot resume"):
        resuming.with_field(old, "ops", ("aten.abs.default",))
