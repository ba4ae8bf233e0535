"""Every command works on what the first release wrote, in a project that has moved since."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[1] / "engine" / "storage" / "release_0.1.0"
FLOOR, COS = "KERNELS-floor-value-2e66f9", "compiled-dynamic-stale_size-cos-value-3c4073"
RUN = (
    "run --backend kernels.py:KERNELS --corpus corpus --dtype float32 --layout contiguous --cases 12 --seed 1 --jobs 1"
)


@pytest.fixture(autouse=True)
def project(shell):
    shutil.copytree(PROJECT, shell.folder, dirs_exist_ok=True)


def _findings(report):
    return [(row["id"], row["known"]) for row in report["findings"]]


def test_a_campaign_resumes(shell):
    assert shell("run", "--resume", "--out", "campaign", "--cases", "14").status == 1
    report = shell.report("campaign")
    assert report["totals"]["signatures"] == 28 and _findings(report) == [(FLOOR, False)]


def test_a_campaign_merges_with_a_new_one(shell):
    assert shell(*RUN.split(), "--slack", "gradients=2", "--op", "neg", "--out", "new").status == 0
    assert shell("merge", "campaign", "new", "--out", "out").status == 1
    assert shell.report()["totals"]["checks"] == 195 + shell.report("new")["totals"]["checks"]
    assert _findings(shell.report()) == [(FLOOR, False)]


def test_findings_replay_on_the_projects_own_files(shell):
    for name in (f"campaign/findings/{FLOOR}", f"known/{COS}"):
        ran = shell("replay", name)
        assert ran.status == 1 and "still fails" in ran.out, ran
    (shell.folder / "kernels.py").write_text("import torch\nKERNELS = {'aten.floor.default': torch.floor}\n")
    assert shell("replay", f"known/{FLOOR}").status == 0


def test_findings_are_accepted(shell):
    assert shell("accept", "campaign", "dynamic", "--known", "known").out.count("already known") == 2
    assert f"accepted {FLOOR}" in shell("accept", "campaign", "--known", "other").out
    assert shell("replay", f"other/{FLOOR}").status == 1


def test_known_findings_a_baseline_and_a_corpus_serve_a_new_campaign(shell):
    options = [*RUN.split(), "--known", "known", "--baseline", "campaign"]
    assert shell(*options, "--out", "out").status == 0
    assert _findings(shell.report()) == [(FLOOR, True)]
    with (shell.folder / "kernels.py").open("a") as file:
        file.write("del KERNELS['aten.neg.default']\n")
    assert shell(*options, "--out", "fewer").status == 1
    assert [row["op"] for row in shell.report("fewer")["no_longer_judged"]] == ["aten.neg.default"]
