"""The package as users get it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_help_and_the_pytest_plugin_do_not_import_torch():
    code = (
        "import sys, difftest.pytest_plugin, difftest.cli\n"
        "try: difftest.cli.app(['run', '--help'])\n"
        "finally: assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    assert "--backend" in run(sys.executable, "-P", "-c", code)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def test_an_installed_copy_runs_a_campaign_outside_the_checkout(way, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("difftest", "corpus", "oracles", "strategies"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if way == "wheel":
        run(sys.executable, "-P", "-m", "build", "--wheel", "--outdir", tmp_path, source)
        (what,) = tmp_path.glob("*.whl")
    else:
        run("git", "init", "-q", cwd=source)
        run("git", "add", ".", cwd=source)
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "All", cwd=source)
        what = f"git+file://{source}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, what)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}

    wanted = files(source / "difftest") | {
        name / path for name in ("corpus", "oracles", "strategies") for path in files(source / name)
    }
    assert files(site / "difftest") == wanted
    shutil.rmtree(source)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-P", "-c", "import difftest.oracles as it; print(it.__file__)", **outside)
    assert where.startswith(str(site))
    run(
        site / "bin" / "difftest",
        "run",
        "--backend",
        "eager",
        "--op",
        "add.Tensor",
        "--cases",
        "5",
        "--seed",
        "0",
        "--out",
        "out",
        **outside,
    )
    assert json.loads((tmp_path / "out" / "report.json").read_text())["totals"]["signatures"] == 5
