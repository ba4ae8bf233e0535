import json
import sys
from types import SimpleNamespace

import pytest

from difftest import cli


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command line in a folder of the test's own."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["difftest", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(returncode=exit.value.code, stdout=out, stderr=err)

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
