import json
import sys
from types import SimpleNamespace

import pytest
import torch

from difftest import cli, corpus
from difftest.core.tolerances import Tolerances
from difftest.engine.sampling.sampler import CaseKey
from difftest.engine.workers.executor import Executor
from difftest.strategies import catalogue
from difftest.strategies.draw import Scope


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
        return [entry | {"folder": tmp_path / "out" / "findings" / entry["id"]} for entry in found]

    return run


@pytest.fixture(scope="session")
def explore():
    """Draws `count` float32 cases of each operator from the shipped corpus, runs them, and gives their results."""
    records, scope = corpus.load(), Scope(dtypes=(torch.float32,), gradients=False)

    def run(backend, ops, count):
        executor = Executor(
            backend, torch.device("cpu"), Tolerances(), lambda op: catalogue.generator(op, records, scope)
        )
        keys = [CaseKey(op, index) for op in ops for index in range(count)]
        return [result for _, result in executor.examine(keys, False, None)]

    return run
