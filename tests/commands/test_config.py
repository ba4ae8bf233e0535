"""`[tool.difftest]`."""

import shutil
from pathlib import Path

import pytest

from difftest.commands import config, options


def test_values_are_read_as_options_and_paths_start_at_the_file(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.difftest]\nbackend = ["k.py:K", "compiled:max-autotune"]\nexclude_op = "aten.add.*"\ntime = "1h30m"\n'
        'timeout = 5\nknown = "known"\nrtol = 0\nslack = { gradients = 4, all = 1.5 }\nfull-size = true\n'
    )
    (tmp_path / "below").mkdir()
    (tmp_path / "below" / "pyproject.toml").write_text("[tool.other]\n")
    monkeypatch.chdir(tmp_path / "below")
    assert options.settings(config.load()) == {
        "backends": ("../k.py:K", "compiled:max-autotune"),
        "excluded_ops": ("aten.add.*",),
        "time": 5400,
        "timeout": 5,
        "known": ("../known",),
        "full_size": True,
        "tolerances": {"rtol": 0, "slack": {"gradients": "4", "all": "1.5"}},
    }


def test_what_is_typed_replaces_what_it_conflicts_with():
    defaults = {"known": ["known"], "time": "8h", "op": ["a"], "jobs": 2}
    typed = {"no-known": True, "cases": 3, "op": ["b"]}
    assert options.combine(defaults, typed) == typed | {"jobs": 2}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('backnd = "eager"', "unknown key 'backnd'. Did you mean backend?"),
        ('jobs = "2"', 'jobs must be a whole number, not "2"'),
        ("jobs = true", "jobs must be a whole number, not true"),
        ("jobs = 0", "jobs must be 1 or more"),
        ("op = [1]", "op must be a string or a list of strings"),
        ('time = "soon"', "such as 90s, 10m or 8h"),
        ('out = "here"', "give --out on the command line"),
        ("time = 8h", "line 2"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(shell, text, words):
    (shell.folder / "pyproject.toml").write_text(f"[tool.difftest]\n{text}\n")
    ran = shell("run")
    assert ran.status == 2 and words in ran.err and "pyproject.toml" in ran.err


@pytest.mark.slow
def test_a_run_takes_its_defaults_from_the_file(shell):
    shutil.copy(Path(__file__).with_name("campaign_kernels.py"), shell.folder / "configured.py")
    (shell.folder / "pyproject.toml").write_text(
        '[tool.difftest]\nbackend = "configured.py:RIGHT"\ncases = 2\njobs = 1\nseed = 5\ndtype = ["int8"]\n'
    )
    assert shell("run", "--seed", "0", "--out", "out").status == 0
    report = shell.report()
    assert (report["settings"]["seed"], report["totals"]["signatures"]) == (0, 2)
    assert report["operators"][0]["dtypes"] == ["int8"]
    assert shell("run", "--resume", "--out", "out").status == 0
