import json
import os
import subprocess
import sys

import pytest


@pytest.fixture
def command(tmp_path):
    """Runs the command line in a folder of the test's own, with these environment variables."""

    def run(*arguments, **variables):
        line = [sys.executable, "-P", "-m", "difftest", *map(str, arguments)]
        return subprocess.run(line, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)

    return run


@pytest.fixture
def findings_of(command, tmp_path):
    """Runs a campaign with one worker, and gives each finding's entry in the report, with its folder."""

    def run(*options):
        done = command("run", "--jobs", 1, "--seed", 0, "--no-known", "--out", "out", *options)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        found = json.loads((tmp_path / "out" / "report.json").read_text())["findings"]
        return [one | {"folder": tmp_path / "out" / "findings" / one["id"]} for one in found]

    return run
