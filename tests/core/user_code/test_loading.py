"""Kernel files load as Python would load them, in a run and in a reproducer, and two of them stay two."""

import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import difftest
from difftest.backends import registry
from difftest.core.user_code import loading
from difftest.engine.campaign import planning

TABLE = "K = {'aten.neg.default': f}\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(textwrap.dedent(text))

    return write


def answer(spec):
    return registry.load(spec).kernel_for("aten.neg.default")()


def answer_in_a_script(spec, then=""):
    lines, table = loading.Location.parse(spec).script()
    code = "\n".join(["import random", *lines, f"print({table}['aten.neg.default']())", then])
    done = subprocess.run([sys.executable, "-B", "-P", "-c", code], cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, code + done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(
    "table",
    [
        "from helper import f",
        "def f():\n    import helper\n    return helper.f()",
        "import importlib\nf = lambda: importlib.import_module('helper').f()",
        "import parts.deep\nf = parts.deep.f",
        "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/parts')\nfrom deep import f",
    ],
)
def test_each_folder_has_its_own_siblings(write, table):
    for side in ("old", "new"):
        own = f"f = lambda: {side!r}"
        write({f"{side}/k.py": f"{table}\n{TABLE}", f"{side}/helper.py": own, f"{side}/parts/deep.py": own})
    loaded = registry.load_all(["old/k.py:K", "new/k.py:K"])
    found = {name: backend.kernel_for("aten.neg.default")() for name, (_, backend) in loaded.items()}
    assert found == {"old/k.py:K": "old", "new/k.py:K": "new"}
    assert [answer_in_a_script(spec) for spec in found] == ["old", "new"]


def test_a_name_changes_only_where_two_backends_share_it(write):
    same = "from difftest.backends import Kernels\n" + "".join(
        f"{name} = Kernels({{'neg': abs}}, name='eager')\n" for name in "AB"
    )
    write({"same.py": same, "deep/k.py": "f = abs\n" + TABLE})
    assert list(registry.load_all(["deep/k.py:K", "./deep/k.py:K", "compiled", "compiled:inductor"])) == [
        "k.py:K",
        "compiled",
    ]
    loaded = registry.load_all(["same.py:A", "eager", "same.py:B"])
    assert [backend.name for _, backend in loaded.values()] == list(loaded) == ["same.py:A", "eager", "same.py:B"]
    assert registry.load("same.py:A").name == "eager"
    assert list(registry.load_all(["a/m.onnx", "b/m.onnx"])) == ["a/m.onnx", "b/m.onnx"]


@pytest.mark.parametrize(
    ("path", "table", "inits"),
    [
        ("pack/sub/k.py", "from ..helper import f", True),
        ("pack/sub/k.py", "from ..helper import f", False),
        ("pack/sub/k.py", "from pack.helper import f", True),
        ("pack/sub/k.py", "from pack.helper import f", False),
        ("pack/k.py", "from helper import f", True),
        ("pack/__init__.py", "from .helper import f", True),
        ("pack/my-kernels.py", "from helper import f", False),
        ("pack/kernels.v2.py", "from helper import f", False),
        ("pack/inputs.py", "from helper import f", False),
        ("pack/json.py", "import json, helper\nf = lambda: json.loads(str(helper.f()))", False),
    ],
)
def test_a_file_loads_wherever_it_is_and_whatever_it_is_called(write, path, table, inits):
    write({"pack/__init__.py": "", "pack/sub/__init__.py": ""} if inits else {})
    write({"pack/helper.py": f"f = lambda: {os.getpid()}", path: f"{table}\n{TABLE}"})
    assert answer(f"{path}:K") == os.getpid() == int(answer_in_a_script(f"{path}:K"))


def test_a_sibling_hides_an_installed_module_from_its_own_folder_only(write):
    table = "def f():\n    import random, sched\n    return random.MINE + sched.MINE\n" + TABLE
    write({"k.py": table, "random.py": "MINE = 1", "sched.py": "MINE = 2"})
    assert answer("k.py:K") == 3
    assert answer_in_a_script("k.py:K", "import random, sched; random.seed, sched.scheduler") == "3"
    import random
    import sched

    assert not hasattr(random, "MINE") and not hasattr(sched, "MINE")


def test_dataclasses_and_pickling_work_in_both_of_two_files_of_one_name(write):
    text = """
        from __future__ import annotations
        import dataclasses

        @dataclasses.dataclass
        class Tile:
            size: int = 4
    """
    write({"a/tiles.py": text, "b/tiles.py": text})
    kinds = [loading.Location.parse(f"{side}/tiles.py:Tile").load() for side in "ab"]
    assert kinds[0] is not kinds[1]
    for kind in kinds:
        assert pickle.loads(pickle.dumps(kind(8))) == kind(8) and loading.Location.of(kind).load() is kind


def test_a_rewritten_file_or_sibling_is_read_again_and_an_unchanged_one_is_not(write):
    write({"k.py": "from factor import f\n" + TABLE, "factor.py": "f = lambda: 1", "other/old.py": "f = 1"})
    loading.Location.parse("other/old.py:f").load()
    write({"other/old.py": "f = 2"})
    wanted = planning.Settings(backends=("k.py:K",))
    first = planning.plan(wanted)
    assert answer("k.py:K") == 1 and planning.plan(wanted) is first
    write({"factor.py": "f = lambda: 2"})
    assert answer("k.py:K") == 2 == planning.plan(wanted).backends["k.py:K"].kernel_for("aten.neg.default")()
    write({"k.py": "f = lambda: 3\n" + TABLE})
    assert answer("k.py:K") == 3


def test_import_finds_a_module_of_the_working_folder_and_names_its_file(write):
    write({"my_plugin.py": ""})
    assert loading.import_modules(["my_plugin", "json"]) == [str(Path("my_plugin.py").resolve()), "json"]
    with pytest.raises(difftest.UsageError, match="--import no_plugin failed"):
        loading.import_modules(["no_plugin"])
