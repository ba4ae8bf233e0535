"""Wrong usage or input: status 2, one message that says what to do, and nothing written."""

import json
import shutil
import subprocess
import sys

import pytest


def _refused(shell, arguments, words):
    def contents():
        paths = (path for path in shell.folder.rglob("*") if "__pycache__" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in paths}

    before, ran = contents(), shell(*arguments)
    assert ran.status == 2 and words in ran.err, ran
    assert ran.err.startswith("difftest: error: ") and len(ran.err.splitlines()) == 1
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run --backend eager --op aten.addd.Tensor", "Did you mean aten.add.Tensor"),
        ("run --backend compield", "Did you mean compiled"),
        ("run --backend eager --dtype flaot32", "float32"),
        ("run --backend eager --device gpu", "unknown device 'gpu'"),
        ("run --backend eager --corpus trace.text", "Did you mean trace.txt"),
        ("run --backend eager --corpus trace.txt", "trace.txt:2"),
        ("run --backend raises.py:K", "raises.py:2: importing it raised ModuleNotFoundError"),
        ("run --backend unparsable.py:K", "unparsable.py:1: importing it raised SyntaxError"),
        ("run --backend raise.py:K", "Did you mean"),
        ("run --backend eager --op neg --out trace.txt", "--out takes a folder"),
        ("run --backend eager --op neg --out notes", "notes already has summary.md"),
        ("run --backend eager --op neg --known nowhere", "`difftest accept` makes one"),
        ("run --backend eager --baseline nowhere", "nowhere: No such file"),
        ("run --known notes --no-known", "not both"),
        ("run --time soon", "such as 90s"),
        ("run --memory 1M", "512M or more"),
        ("run --jobs 0", "1 or more"),
        ("run --shard 4/4 --seed 1", "0/4 to 3/4"),
        ("run --shard 0/4", "--shard needs --seed"),
        ("run --resume --out notes", "the folder of an earlier campaign"),
        ("accept nowhere", "unknown finding"),
        ("accept notes", "holds no finding"),
        ("replay notes", "finding.json: No such file"),
        ("merge notes --out out", "report.json: No such file"),
    ],
)
def test_a_wrong_command(shell, command, words):
    (shell.folder / "trace.txt").write_text("Operator: aten.neg.default\ncnt: 1, ((T([2, 3], f32,), {})\n")
    (shell.folder / "raises.py").write_text("import torch\nimport a_module_that_is_missing\n")
    (shell.folder / "unparsable.py").write_text("def K(:\n")
    (shell.folder / "notes").mkdir()
    (shell.folder / "notes" / "summary.md").write_text("mine")
    _refused(shell, command.split(), words)


@pytest.fixture
def out(shell, undisturbed):
    return shutil.copytree(undisturbed.folder / "out", shell.folder / "out")


def _damage(path, damage):
    changed = damage if isinstance(damage, bytes) else json.dumps(json.loads(path.read_text()) | damage).encode()
    path.write_bytes(changed)


_ANY_FILE = [
    (b'{\n "format_version": 1,\n', ".json:3: not JSON"),
    (b"\x80\x81\x82\x83", "not JSON in UTF-8"),
    (b'{"format_version": NaN}', "NaN is not a number"),
    (b"[]", "Expected `object`, got `array`"),
    (b'{"format_version": 1}', "missing required field"),
    ({"format_version": 2}, "format version 2; this difftest reads up to 1. Upgrade it."),
]


@pytest.mark.slow
def test_a_folder_that_holds_another_run(shell, out):
    _refused(shell, [*shell.options("RIGHT"), "--out", "out"], "Add --resume")
    _refused(shell, ["run", "--resume", "--out", "out", "--seed", "2"], "ran with seed 1")
    _refused(shell, ["merge", "out", "--out", "out"], "holds another run")
    _refused(shell, ["accept", "out", "--known", "out"], "a folder of their own")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        *_ANY_FILE,
        ({"hits": "many"}, "Expected `int`, got `str` - at `$.hits`"),
        ({"id": "../elsewhere"}, "not a folder's name"),
        ({"files": ["../../report.json"]}, "not a file in the finding's folder"),
        ({"kind": "odd"}, "no kind 'odd'"),
        ({"triggers": [["length", ">=", ["long"]]]}, "the trigger on 'length'"),
        ({"values": [{"dtype": "float32", "sizes": [9], "bytes": "00"}]}, "is not a finding"),
        ({"values": []}, "do not fit"),
    ],
)
def test_a_damaged_finding(shell, out, damage, words):
    (path,) = out.glob("findings/*/finding.json")
    _damage(path, damage)
    for arguments in (["replay", path], ["accept", "out"], ["merge", "out", "--out", "new"]):
        _refused(shell, arguments, words)
    _refused(shell, [*shell.options("ONE_BUG"), "--known", "out"], words)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        *_ANY_FILE,
        ({"settings": {}}, "the setting 'backends' is missing"),
        ({"cursors": {"eager": "3"}}, "$.cursors"),
        ({"operators": [{}]}, "operators[0]"),
    ],
)
def test_a_damaged_report(shell, out, damage, words):
    _damage(out / "report.json", damage)
    for command in ("run --resume --out out", "merge out --out new", "run --baseline out"):
        _refused(shell, command.split(), words)


@pytest.mark.slow
def test_help_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from difftest.cli import main; main()"
    ran = subprocess.run([sys.executable, "-P", "-c", code, "run", "--help"], capture_output=True, text=True)
    assert ran.returncode == 0 and "--scheduler" in ran.stdout, ran.stderr
