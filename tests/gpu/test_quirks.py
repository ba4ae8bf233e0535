"""What only some devices do, or what no test can make a real one do. These need the stand-in."""

import contextlib
import random
import types

import psutil
import pytest
import torch

import difftest
from difftest import pytest_plugin
from difftest.backends import Compiled
from difftest.core.runtime import accelerators, children
from difftest.engine.campaign import planning
from difftest.engine.sampling.device_dtypes import scope_on
from difftest.engine.storage.settings import Settings
from difftest.engine.workers import processes
from difftest.semantics import baseline, declarations, relations, validity
from difftest.semantics.reference.replay import Replay
from difftest.semantics.rounding import atomics
from difftest.strategies import rules
from difftest.strategies.draw import Scope
from difftest.suite import test_operators as suite

pytestmark = pytest.mark.usefixtures("standin")
NEG = "aten.neg.default"


def ramp(*shape, dtype=torch.float32):
    return torch.linspace(1.1, 2.3, torch.Size(shape).numel()).view(shape).to(dtype).to("standin")


def test_a_first_night_on_a_device_whose_eager_asserts(standin, campaign, python, tmp_path):
    standin.switch_on("asserts", "no-float64", "several")
    narrowed = ("--dtype=float16,float64", "--layout=contiguous", "--cases=1")
    output, report = campaign("--op", "aten.neg.default,aten.abs.default", *narrowed)
    assert "Left out: compiled cannot run" in output and "Left out: onnx cannot run" in output
    assert [(f["backend"], f["ops"], f["kind"]) for f in report["findings"]] == [("eager", [NEG], "crash")]
    assert [row["op"] for row in report["operators"] if row["passed"]] == ["aten.abs.default"]
    assert not report["problems"] and "standin has no" not in str(report["operators"])
    (script,) = tmp_path.glob("out/findings/*/repro.py")
    assert "device-side assert" in python(script).stderr  # which only a later call reports


def test_check_names_the_call_at_which_eager_asserts(standin):
    standin.switch_on("asserts")
    difftest.check(NEG, backend="eager", device="standin", dtypes="float32", cases=2)
    with pytest.raises(difftest.Mismatch, match=r"float16\[") as caught:
        difftest.check(NEG, backend="eager", device="standin")
    assert caught.value.kind == "crash" and caught.value.reproducer.exists()


@pytest.mark.parametrize("inputs", [None, [(torch.ones(2).half(),)]])
def test_a_kernel_is_not_blamed_for_its_references_assertion(standin, inputs):
    standin.switch_on("asserts")
    with pytest.raises(difftest.UsageError, match=r"(?s)in eager, a fault on the device.*float16\["):
        difftest.check(lambda x: 0 - x, like=NEG, inputs=inputs, device="standin")


def test_compare_gives_a_verdict_for_an_assertion(standin):
    standin.switch_on("asserts")
    verdict = difftest.compare(lambda x: x.half().neg().float(), ramp(3), like=NEG)
    assert (verdict.status, verdict.kind) == ("fail", "crash") and "nothing more" in str(verdict)


def test_hypothesis_does_not_shrink_on_a_poisoned_device(standin):
    standin.switch_on("asserts")
    calls = difftest.strategies.tensors([3], dtypes="float32", values="ordinary").map(lambda x: (x,))
    with pytest.raises(difftest.Mismatch, match=r"float32\[3\]"):
        difftest.check(lambda x: x.half().neg().float(), like=NEG, inputs=calls, device="standin")


def test_a_worker_takes_its_own_device_and_spawns_if_a_fork_cannot_open_it(standin, tmp_path, monkeypatch):
    standin.switch_on("several", "no-fork")
    monkeypatch.setattr(processes, "start_method", lambda device: children.Start.FORK)
    worker = planning.worker(Settings(("eager",), (NEG,), device="standin", imports=(standin.file,)), tmp_path, 4)
    with contextlib.closing(worker.host):
        assert worker.client("eager").description.environment["gpu"] == "Stand-in 1"


def test_an_xdist_worker_takes_its_own_device(standin, monkeypatch):
    standin.switch_on("several")
    monkeypatch.setenv("PYTEST_XDIST_WORKER", "gw5")
    settings = suite._on_accelerator(Settings(("eager",), device="standin"), named=True)
    assert settings.backends == ("eager",) and accelerators.index(torch.device("standin")) == 2
    assert accelerators.index(torch.device("standin:1")) == 1


def test_jobs_are_few_for_each_device(standin, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=128 << 30))
    standin.switch_on("several")
    jobs = [planning.usual_jobs(Settings(device=name)) for name in ("cpu", "standin", "standin:1")]
    assert jobs == [64, 12, 4]
    config = types.SimpleNamespace(getoption={"--difftest-device": "standin", "--difftest-import": []}.get)
    assert pytest_plugin.pytest_xdist_auto_num_workers(config) == 12
    assert planning._limits(Settings(device="standin", jobs=64)).memory == 8 << 30


@pytest.mark.parametrize("length", [2000, 1020], ids=["for eager", "for the guard"])
def test_no_room_for_the_inputs_is_undecided(standin, length):
    standin.switch_on("small")
    verdict = difftest.compare(torch.neg, torch.ones(length), like=NEG, device="standin")
    assert (verdict.status, verdict.message) == ("undecided", "the device ran out of memory")


def test_no_room_for_the_backward_is_undecided():
    class Greedy(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: -x)
        backward = staticmethod(lambda ctx, g: g.new_empty(1 << 42))

    verdict = difftest.compare(lambda x: Greedy.apply(x), ramp(3).requires_grad_(), like=NEG)
    assert (verdict.status, verdict.message) == ("undecided", "the device ran out of memory")


def test_a_device_without_float64(standin):
    standin.switch_on("no-float64")
    seen = set()
    difftest.check(lambda x: seen.add(x.dtype) or x.sin(), like="aten.sin.default", device="standin", cases=12)
    assert {torch.float32, torch.float16} <= seen and torch.float64 not in seen
    x = ramp(3).requires_grad_()
    assert difftest.compare(torch.sin, x, like="aten.sin.default").status == "pass"
    assert difftest.compare(lambda x: x.sin() + (x - x.detach()) / 1e3, x, like="aten.sin.default").kind == "gradient"
    verdict = difftest.compare(NEG, torch.ones(2).double(), backend="eager", device="standin")
    assert (verdict.status, verdict.message) == ("unsupported", "standin has no float64")
    with pytest.raises(difftest.UsageError, match="standin has no float64"):
        difftest.check(NEG, backend="eager", device="standin", dtypes="float64")


def test_dtypes_are_learnt_on_the_device():
    scope = scope_on(torch.device("standin"), Scope())
    assert torch.int32 in set(rules.accepted_dtypes("aten.mm.default")) - set(scope.learnt("aten.mm.default"))
    difftest.check("aten._fft_r2c.default", backend="eager", device="standin", dtypes="float16", cases=4)
    verdict = difftest.compare("aten.mm.default", *ramp(2, 2, 2, dtype=torch.int32), backend="eager")
    assert verdict.status == "unsupported" and "no integer mm" in verdict.message


def test_the_numpy_relation_runs_on_a_device():
    result = relations.with_numpy(torch.ops.aten.neg.default, x := ramp(3))
    assert result.device == x.device and torch.equal(result, -x)


def test_a_generator_that_hides_its_state_is_taken_to_have_drawn(standin):
    standin.switch_on("no-state")
    verdict = difftest.compare(lambda x: x * 1e3, ramp(64), like=lambda x: torch.nn.functional.dropout(x, 0.5))
    assert verdict.status == "undecided" and "depends on random numbers" in verdict.message


class Scaled(torch.nn.Module):
    """It keeps a weight on the device, makes a tensor there and writes into it."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(ramp(8))

    def forward(self, x):
        out = torch.zeros(x.shape, device="standin")
        out[:] = torch.standin.square(x * self.weight)
        return out


def insists(x):
    assert x.device.type == "standin"
    return torch.standin.square(x * ramp(8))


@pytest.mark.parametrize("reference", [Scaled, lambda: insists], ids=["taped on the CPU", "taped unfused"])
@pytest.mark.parametrize(("error", "status"), [(0.0, "pass"), (0.1, "fail")])
def test_a_fused_operator_is_not_the_reference(reference, error, status):
    def kernel(x):
        return (x * ramp(8)).square() + error * (torch.arange(8, device="standin") == 3)

    verdict = difftest.compare(kernel, ramp(8), like=reference())
    assert verdict.status == status, verdict


def test_a_module_with_buffers_is_compared_on_the_device():
    module = torch.nn.BatchNorm1d(2).to("standin")
    assert difftest.compare(module, ramp(3, 2), backend="eager", search=False).status == "pass"


def test_the_second_tape_has_the_same_draws_from_python():
    def jitter():
        return random.random() / 1000

    verdict = difftest.compare(lambda x: x * x + jitter(), ramp(8), like=lambda x: torch.standin.square(x) + jitter())
    assert verdict.status == "pass", verdict


@pytest.mark.parametrize(("mode", "status"), [("reduce-overhead", "pass"), (None, "fail")])
def test_only_cuda_graphs_may_overwrite_their_last_outputs(mode, status):
    def replaying(graph, examples, **settings):
        kept = torch.empty(3, device="standin")
        return lambda x: (kept.copy_(graph(x)[0]),)

    assert difftest.compare(NEG, ramp(3), backend=Compiled(backend=replaying, mode=mode)).status == status


@pytest.mark.parametrize("wrong", [None, 0, 1], ids=["honest", "in a long sum", "in a short sum"])
def test_16_bit_atomics_may_round_each_addition(standin, wrong):
    standin.switch_on("atomics")
    index = torch.tensor([0] * 200 + [1, 1], device="standin")
    terms = torch.full((202,), 0.72, dtype=torch.float16, device="standin")

    def kernel(x, dim, index, source):
        out = x.index_add(dim, index, source)
        if wrong is not None:
            out[wrong] *= (1.3, 1.03)[wrong]
        return out

    x = terms.new_zeros(2)
    assert abs(x.index_add(0, index, terms)[0].item() - 144) > 2  # many ulps, as on a GPU
    verdict = difftest.compare(kernel, x, 0, index, terms, like="aten.index_add.default")
    assert verdict.status == ("pass" if wrong is None else "fail"), verdict
    assert difftest.compare("aten.index_add.default", x, 0, index, terms, backend="eager").status == "pass"


def test_every_atomic_sum_has_a_bound():
    bounded = set()
    for op in rules.table():
        if declarations.of(op).atomic and torch.bfloat16 in rules.accepted_dtypes(op):
            case = rules.probe(op, torch.bfloat16)
            tape = baseline.take(case, validity.ones(case), torch.device("standin"), None, 0).tape
            (replay := Replay(tape)).run([])
            for entry in tape.entries:
                if entry.properties.atomic and entry.named.get("reduce") in (None, "add", "sum", "mean"):
                    assert atomics.movement(replay, entry).shape == entry.produces[0].shape, op
                    bounded.add(op)
    assert len(bounded) >= 15
