"""Each backend on the device, in a short campaign. Findings are allowed, since they would be the backends' bugs."""

import runpy

import onnxruntime
import pytest
import torch

import difftest
from difftest.backends import Compiled, registry

OPS = ("aten.add.Tensor", "aten.mm.default", "aten._softmax.default")
HAS_PROVIDER = "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@pytest.mark.parametrize("backend", ["eager", "compiled", "compiled-dynamic", "onnx", "onnx-dynamic"])
def test_a_campaign_judges_on(backend, device, campaign, python, tmp_path, record_property):
    try:
        registry.load(backend).available(torch.device(device))
    except difftest.UsageError as error:
        pytest.skip(str(error).partition(".")[0])
    chosen = ("--op", ",".join(OPS), "--dtype", "float32,float16", "--max-calls", 2)
    _, report = campaign("--backend", backend, *chosen, "--cases", 2)
    passed = {row["op"]: row["passed"] for row in report["operators"] if row["passed"]}
    record_property("note", f"{sum(passed.values())} checks passed, {len(report['findings'])} findings")
    assert set(passed) >= set(OPS)
    assert report["environment"]["gpu"] == torch.get_device_module(device).get_device_name()
    for script in sorted(tmp_path.glob("out/findings/*/repro.py"))[:1]:
        assert python(script).returncode != 0, script.read_text()


def test_the_suite_runs_on_the_device(device, imports, capsys):
    chosen = ["--difftest-op=aten.gelu.default", "--difftest-cases=2", "--difftest-backend=eager"]
    where = [f"--difftest-device={device}", *(f"--difftest-import={name}" for name in imports)]
    status = pytest.main(["--pyargs", "difftest.suite", "-s", "--difftest-no-known", *chosen, *where])
    assert status == 0 and "eager: 1 of 1 operators judged" in capsys.readouterr().out


def coarse_exp(x):
    return x.exp() * 1.001


def test_check_finds_a_wrong_value_and_its_reproducer_fails(device):
    with pytest.raises(difftest.Mismatch) as caught:
        difftest.check(coarse_exp, like=torch.exp, inputs=[(torch.ones(2, device=device),)])
    assert f"device={device!r}"[:-1] in caught.value.reproducer.read_text()
    with pytest.raises(AssertionError, match="not close"):
        runpy.run_path(str(caught.value.reproducer))


@pytest.mark.skipif(HAS_PROVIDER, reason="needs an onnxruntime without the CUDA provider")
def test_onnx_does_not_fall_back_to_the_cpu(device):
    with pytest.raises(difftest.UsageError, match=r"has no .*ExecutionProvider"):
        difftest.compare("aten.neg.default", torch.ones(3, device=device), backend="onnx")


def test_tf32_is_off_while_judging_and_restored_afterwards(cuda, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    a, b = torch.randn(2, 256, 256, device="cuda")
    assert difftest.compare("aten.mm.default", a, b, backend="eager").status == "pass"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_cuda_graphs_are_judged(cuda):
    x = torch.randn(64, device="cuda")
    verdict = difftest.compare("aten.sin.default", x, backend=Compiled(mode="reduce-overhead"))
    assert verdict.status == "pass", verdict


def test_attention_has_a_float64_reference(device):
    def exact(q, k, v):
        q, k, v = (x.cpu().double() for x in (q, k, v))
        return ((q @ k.mT / 8).softmax(-1) @ v).half().to(device)

    def attention(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)

    given = torch.randn(3, 1, 2, 16, 64, generator=torch.Generator().manual_seed(0)).half().to(device)
    verdict = difftest.compare(exact, *given, like=attention)
    assert verdict.status == "pass" and not any("float64" in note for note in verdict.notes), verdict


def test_dropout_is_not_judged_against_other_random_numbers(device):
    def dropped(x):
        return torch.nn.functional.dropout(x, 0.5)

    module = torch.get_device_module(device)
    before = module.get_rng_state()
    verdict = difftest.compare(lambda x: x * 1e3, torch.ones(64, device=device), like=dropped)
    assert verdict.status == "undecided" and "random" in verdict.message
    assert torch.equal(module.get_rng_state(), before)
