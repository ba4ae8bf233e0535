"""The code for accelerators, with none: the parts that need no device here, and the rest on the stand-in."""

import contextlib
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest
import torch

from difftest.backends import Compiled, Onnx, OnnxFile
from difftest.backends.errors import DidNotRun
from difftest.backends.inductor import compiled
from difftest.backends.onnx import attachments, runtime
from difftest.core.case import Call, Case, Input, InputRef
from difftest.core.errors import UsageError
from difftest.core.finding import Finding, Observation, Sample
from difftest.core.summary import Summary
from difftest.core.verdict import Evidence, fail
from difftest.engine.campaign import planning
from difftest.engine.execution import errors
from difftest.engine.triage.index import FindingIndex
from difftest.repro import reproducer
from difftest.repro.sides import Facts, Style

ROOT = Path(__file__).parents[1]
CUDA, PROVIDER = torch.device("cuda"), "CUDAExecutionProvider"
FLOOR = Case.single(Call("aten.floor.default", (InputRef(0),)), [Input("x", torch.float32, (1,), (1,), 0, 0)])
MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 20]>
    model (float[1] x) => (float[1] y) {
        [shape] size = Shape(x)
        [shape_sum] twice = Add(size, size)
        [work] sum = Add(x, x)
        [more] y = Expand(sum, twice)
    }
""")


def gpu_tests(device, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-P", "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests" / "gpu"]
    environment |= {"DIFFTEST_TEST_DEVICE": device, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_gpu_tests_pass_on_the_stand_in(tmp_path):
    done = gpu_tests("standin", DIFFTEST_TEST_SUMMARY=str(tmp_path / "summary.md"))
    assert done.returncode == 0, done.stdout + done.stderr
    summary = (tmp_path / "summary.md").read_text()
    assert "the stand-in, which is no GPU" in summary and "| a campaign judges on[eager] | passed |" in summary
    assert "| cuda graphs are judged | skipped | 0 | needs CUDA |" in summary


@pytest.mark.exhaustive
def test_the_gpu_tests_do_not_pass_without_their_device():
    done = gpu_tests("cuda", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "cuda is not available" in done.stdout + done.stderr


def finding_on(device, kind="value", case=FLOOR):
    verdict, sample = fail(kind, "wrong", question="call"), Sample((torch.ones(1),))
    return Finding("id", "compiled", Observation(case.ops, "floor", verdict, {}, case, sample, 1, {"device": device}))


def test_a_finding_from_the_cpu_neither_explains_nor_steers_on_a_gpu():
    known = planning.shipped_findings()
    for device, applies in (("cpu", True), ("cuda:1", False)):
        index = FindingIndex(Summary({"device": device}), known, print)
        for finding in known:
            index.replayed(finding, "compiled", stands=True)
        assert bool([*index.fingerprints("compiled")]) == bool(index.stale("compiled")) == applies


@pytest.mark.parametrize(("layer", "option"), compiled.TRITON_SHORTCUTS.items())
def test_tritons_shortcuts_are_intended_only_for_numbers_from_triton(layer, option):
    backend = Compiled()
    names = [name for name, _ in backend.layers()]
    assert layer in backend.deliberate and names.index(layer) < names.index("Inductor")
    assert dict(backend.layers())[layer].options == {option: True} and option in torch._inductor.list_options()
    suspected = [backend.suspects(layer, finding_on(*given)) for given in (["cuda"], ["cpu"], ["cuda", "error"])]
    assert suspected == [True, False, False]


def test_a_reproducer_sets_its_flags_before_its_first_build():
    facts, case = Facts("cuda", earlier=[(torch.ones(1),)]), replace(FLOOR, steps=FLOOR.steps * 2)
    files = reproducer.write(finding_on("cuda", "crash", case), facts, Style(), [], ["tested = torch.compile(fn)"])
    text = files[reproducer.SCRIPT].decode()
    assert text.rindex("torch.backends") < text.index("torch.compile") < text.index("waits for the device")


def test_onnx_reproducers_switch_tf32_off_as_the_sessions_do(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    scripts = [str(b.script(FLOOR, CUDA, single=True).lines) for b in (Onnx(), OnnxFile(tmp_path / "model.onnx"))]
    scripts.append(attachments.write(MODEL, [], [], Evidence("call"), [PROVIDER])["repro_onnx.py"].decode())
    assert all("provider_options=[{'use_tf32': '0'}]" in script for script in scripts)


@pytest.fixture
def placing(monkeypatch):
    """Opens `MODEL` on an ONNX Runtime that has the CUDA provider, and that leaves the named nodes to the CPU."""

    def open_leaving(*names):
        def part(provider):
            nodes = [node for node in MODEL.graph.node if (node.name in names) == (provider == runtime.CPU)]
            return SimpleNamespace(ep_name=provider, get_nodes=lambda: nodes)

        class Session:
            def __init__(self, model, options, providers, settings, **rest):
                self.settings = settings
                with contextlib.suppress(RuntimeError):  # which says that it is not set
                    assert options.get_session_config_entry("session.disable_cpu_ep_fallback") != "1"

            disable_fallback = get_inputs = get_outputs = staticmethod(list)
            get_providers = staticmethod(lambda: [PROVIDER, runtime.CPU])
            get_provider_graph_assignment_info = staticmethod(lambda: [part(PROVIDER), part(runtime.CPU)])

        monkeypatch.setattr(runtime.module(), "InferenceSession", Session)
        return runtime.Session(MODEL.SerializeToString(), [PROVIDER], CUDA)

    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 3)
    return open_leaving


def test_an_onnx_session_goes_to_its_workers_gpu(placing):
    assert placing()._session.settings[0]["device_id"] == "3"


def test_only_shapes_may_be_worked_out_on_the_cpu(placing):
    assert placing("shape", "shape_sum").notes == []
    with pytest.raises(DidNotRun, match="left Add to the CPU"):
        placing("shape", "work")


def test_a_batch_holds_fewer_sessions_on_a_gpu(monkeypatch):
    monkeypatch.setattr(runtime.module(), "get_available_providers", lambda: [PROVIDER])
    (backend := Onnx()).available(CUDA)
    assert backend.traits.batch <= Onnx().traits.batch / 3


def test_the_advice_for_cuda_is_to_uninstall_first(monkeypatch):
    monkeypatch.setattr(runtime.module(), "get_available_providers", lambda: [runtime.CPU])
    with pytest.raises(UsageError, match=r"pip uninstall -y onnxruntime .* pip install onnxruntime-gpu"):
        Onnx().available(CUDA)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 512", "undecided"),
        ("CUDA failure 2: out of memory ; GPU=0", "undecided"),
        ("CUDA failure 700: an illegal memory access was encountered", "fail"),
    ],
)
def test_a_runtime_that_is_out_of_memory_has_no_bug(text, status):
    assert errors.verdict(Onnx(), RuntimeError(text)).status == status
