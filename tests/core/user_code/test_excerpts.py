"""Of a script, a reproducer and a replay take what the kernel needs, and never the user's own check."""

import ast
import shutil
import subprocess
import sys
import textwrap

import pytest
import torch

import difftest
from difftest.commands import replay
from difftest.core.user_code import excerpts, loading
from difftest.engine.storage import finding_files

SCRIPT = """
from __future__ import annotations

import pathlib
import torch, difftest
from offsets import OFFSET

class Refusal(Exception):
    pass

def fn(x):
    return {formula}

def my_neg(x: Tensor):
    return fn(x)

def main():
    pathlib.Path(__file__).with_name("ran").touch()
    difftest.check(my_neg, like=torch.ops.aten.neg.default, dtypes="fp32", refuses=Refusal)

main()
"""


def excerpt(text, name="k", checks_before=None):
    source = excerpts.Source(ast.parse(textwrap.dedent(text)), main=True)
    return [ast.unparse(node).splitlines()[0] for node in source.excerpt(name, checks_before)]


def test_what_builds_the_kernels_state_is_kept_and_other_work_is_not():
    text = """
        import torch, json
        from difftest import check as verify
        TABLE = {}
        TABLE["a"] = 1
        TABLE.update(b=2)
        x = torch.load("large.pt")
        def configure():
            global SCALE
            SCALE = 2
        def k(x):
            return x * TABLE["a"] * SCALE
        configure()
        print(json.dumps(k(x)))
        if __name__ == "__main__":
            with torch.no_grad():
                TABLE["c"] = 3
                verify(k)
    """
    kept = ["TABLE = {}", "TABLE['a'] = 1", "TABLE.update(b=2)", "def configure():", "def k(x):", "configure()"]
    assert excerpt(text) == [*kept, "TABLE['c'] = 3"]


def test_a_later_definition_does_not_replace_the_one_that_was_checked():
    text = "import difftest\nk = abs\ndifftest.check(k)\nk = min\ndifftest.check(k)"
    assert excerpt(text, checks_before=0) == ["k = abs"] and excerpt(text, checks_before=1)[-1] == "k = min"


def test_a_kernel_that_reads_the_variable_of_a_loop_of_checks_has_no_excerpt():
    with pytest.raises(excerpts.Entangled, match="depends on scale"):
        excerpt("import difftest\nk = lambda x: x * scale\nfor scale in (1, 2):\n    difftest.check(k)")


def test_a_backends_file_is_loaded_without_the_check_at_its_top_level(tmp_path):
    (file := tmp_path / "checked.py").write_text("import difftest\nK = {'neg': abs}\ndifftest.check(None)")
    assert loading.Location.parse(f"{file}:K").load() == {"neg": abs}


@pytest.mark.parametrize("file", ["<stdin>", None])
def test_a_kernel_from_no_file_says_that_there_is_no_reproducer(file, tmp_path, monkeypatch):
    module = type(sys)("typed_in")
    module.__file__ = file
    monkeypatch.setitem(sys.modules, "typed_in", module)
    exec("def k(x): return 1 - x", vars(module))
    with pytest.raises(difftest.Mismatch, match="no reproducer, because k is not defined in a file") as caught:
        difftest.check(module.k, like=torch.ops.aten.neg.default, dtypes="float32", out=tmp_path)
    assert caught.value.reproducer is None


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_scripts_finding_stands_alone_and_is_replayed_after_a_move(tmp_path, run_alone):
    (old := tmp_path / "old").mkdir()
    (old / "offsets.py").write_text("OFFSET = 1")
    (old / "script.py").write_text(SCRIPT.format(formula="OFFSET - x"))
    done = subprocess.run([sys.executable, "-B", "script.py"], cwd=old, capture_output=True, text=True)
    assert "Mismatch" in done.stderr, done.stderr
    (old / "ran").unlink()
    new = shutil.move(old, tmp_path / "new")
    (script,) = new.glob("difftest-out/check/findings/*/repro.py")
    assert "AssertionError" in (errors := run_alone(script).stderr), errors + script.read_text()
    assert replay.judge(finding_files.load(script.parent, with_code=True), None, None, 60).status == "fail"
    (new / "script.py").write_text(SCRIPT.format(formula="-x"))
    assert replay.judge(finding_files.load(script.parent, with_code=True), None, None, 60).status == "pass"
    assert not (new / "ran").exists()
