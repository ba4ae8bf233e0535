"""Backends by name: torch.compile's own names, other interpreters, and other packages' backends."""

import io
import sys

import pytest
import torch
from rich.console import Console

import difftest
from difftest.backends import Compiled, MegEngine, Python, registry
from difftest.commands import listing
from difftest.engine.storage import setups

PACKAGE = """
from difftest.backends import Backend, Script

class Offset(Backend):
    packages = ("acme-backend",)

    def __init__(self, offset=0):
        self.offset = offset

    @classmethod
    def named(cls, name, variant=""):
        return cls(int(variant or 0))

    def build_one(self, job, device):
        function = job.function(device)
        return lambda *args: function(*args) + self.offset

    def script(self, case, device, single):
        return Script([f"tested = lambda *args: fn(*args) + {self.offset}"])

KERNELS = {"aten.neg.default": lambda x: -x}
"""


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A distribution as pip leaves it."""
    (record := tmp_path / "site" / "acme_backend-1.2.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-backend\nVersion: 1.2\n")
    entries = "acme = acme_backend:Offset\nacme-kernels = acme_backend:KERNELS\nacme-broken = acme_backend:Gone\n"
    (record / "entry_points.txt").write_text(f"[{registry.ENTRY_POINTS}]\n{entries}")
    (record.parent / "acme_backend.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.chdir(tmp_path)
    yield record.parent
    registry._by_name.cache_clear()
    sys.modules.pop("acme_backend", None)


def test_a_published_backend_is_found_with_its_variants(published):
    neg, x = torch.ops.aten.neg.default, torch.ones(2)
    statuses = [difftest.compare(neg, x, backend=name).status for name in ("acme", "acme:1", "acme-kernels")]
    assert statuses == ["pass", "fail", "pass"]
    with pytest.raises(difftest.UsageError, match="has no variants"):
        registry.load("acme-kernels:1")


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_published_backend_runs_a_campaign_and_is_replayed(published, findings_of, command):
    (finding,) = findings_of("--backend", "acme:1", "--op", "neg", "--dtype", "int32", "--cases", 2)
    done = command("replay", finding["folder"], "--backend", "acme:1", "--backend", "acme")
    stands, passes = done.stdout.splitlines()[-2:]
    assert done.returncode == 1 and "acme-backend 1.2" in stands and "still fails" in stands and "passes" in passes


def test_the_listing_gives_each_version_or_what_is_wrong(published, monkeypatch):
    monkeypatch.setenv("MEGENGINE_PYTHON", sys.executable)
    registry._by_name.cache_clear()
    listing.backends("cpu", Console(file=(text := io.StringIO()), width=1000))
    rows = dict(line.strip().split(None, 1) for line in text.getvalue().splitlines() if " " in line.strip())
    assert set(registry.names()) <= set(rows)
    assert torch.__version__ in rows["eager"] and "onnxruntime" in rows["onnx"] and "acme-backend 1.2" in rows["acme"]
    assert "of acme-backend failed to load: AttributeError" in rows["acme-broken"]
    assert "No module named 'megengine'" in rows["megengine"] and "pip install megengine" in rows["megengine"]
    assert "iree-base-compiler" in rows["iree"] and "max-autotune" in rows["compiled:NAME"]


@pytest.mark.parametrize("mode", registry.compile_modes())
def test_each_mode_of_torch_compile_is_a_name(mode):
    assert registry.load(f"compiled:{mode}").settings() == {"mode": mode}


def test_a_backend_registered_with_torch_compile_is_a_name():
    @torch._dynamo.register_backend
    def off_by_one(graph, examples):
        return lambda *args: [out + 1 for out in graph(*args)]

    assert difftest.compare(torch.ops.aten.neg.default, torch.ones(2), backend="compiled:off_by_one").status == "fail"
    with pytest.raises(difftest.UsageError, match="Did you mean off_by_one"):
        registry.load("compiled:off_by_on").available(torch.device("cpu"))


@pytest.mark.parametrize(
    ("spec", "settings"),
    [
        ("python:/home/.pyenv/bin/python", "Python(path='/home/.pyenv/bin/python')"),
        ("python:old:compiled-dynamic:aot_eager", "backend=Compiled(backend='aot_eager', dynamic=True))"),
        ("python:old:onnx", "backend=Onnx())"),
        ("python:old:megengine:symbolic", "MegEngine(mode='symbolic', python='old')"),
        ("megengine:trace", "MegEngine(mode='trace')"),
    ],
)
def test_a_name_for_another_interpreter_is_read(spec, settings):
    assert repr(registry.load(spec)).endswith(settings) and registry.load(spec).name == spec


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("python", "say which interpreter"),
        ("python:nowhere/python", "no such program"),
        ("python:true", "not a Python interpreter that difftest can use"),
        ("python:old:compield", "Did you mean compiled"),
        ("megengine:traced", "Did you mean trace"),
        ("eager:fast", "has no variants"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(spec, message):
    with pytest.raises(difftest.UsageError, match=message):
        registry.load(spec).available(torch.device("cpu"))


def test_a_finding_names_its_interpreter_so_that_any_folder_finds_it(tmp_path, monkeypatch):
    (tmp_path / ".pyenv" / "bin").mkdir(parents=True)
    (python := tmp_path / ".pyenv" / "bin" / "python").symlink_to(sys.executable)
    monkeypatch.chdir(tmp_path)
    assert registry.portable("python:.pyenv:onnx") == f"python:{python}:onnx"
    for backend in (Python(python, Compiled(mode="default")), MegEngine("trace", python=python)):
        assert repr(setups.backend(setups.of(backend, "aten.neg.default"), None)) == repr(backend)
