"""From a backend's exception to a verdict."""

import json
import subprocess
import sys

import pytest
import torch

import difftest
from difftest import oracles
from difftest.backends import Compiled, Eager, Onnx
from difftest.engine.execution import errors

NEG, X = torch.ops.aten.neg.default, torch.ones(3)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def failed_compilation(complaint):
    error = RuntimeError(f"C++ compile error\n\nOutput:\n/scratch/a1.cpp:7:5: error: {complaint}")
    error.__cause__ = subprocess.CalledProcessError(1, ["g++", "/scratch/a1.cpp"])
    return errors.verdict(Eager(), error)


def test_compilations_that_fail_for_different_reasons_are_different_errors():
    first, second = map(failed_compilation, ("no matching function", "redeclaration of tmp"))
    assert first.message == "RuntimeError: C++ compile error: no matching function"
    assert first.evidence.actual != second.evidence.actual


def with_a_cause(x):
    try:
        {}["tile size"]
    except KeyError as error:
        raise ValueError("no kernel\nfor this \udc80 \x00 shape") from error


def test_the_whole_error_is_stored_and_chained():
    with pytest.raises(difftest.Mismatch) as caught:
        difftest.check(with_a_cause, like=NEG, cases=1)
    assert type(caught.value.__cause__) is ValueError and type(caught.value.__cause__.__cause__) is KeyError
    details = json.loads(caught.value.reproducer.with_name("finding.json").read_text())["details"]
    assert all(part in details for part in ("tile size", "in with_a_cause", r"for this \udc80 \x00 shape"))


@pytest.mark.slow
def test_the_text_of_an_isolated_error_is_chained():
    with pytest.raises(difftest.Mismatch) as caught:
        difftest.check(with_a_cause, like=NEG, cases=1, isolate=True, gradients=False)
    assert "tile size" in str(caught.value.__cause__)


def test_an_error_of_the_backward_has_its_details():
    def kernel(x):
        out = x.neg()
        out.register_hook(with_a_cause)
        return out

    verdict = difftest.compare(kernel, X.clone().requires_grad_(), like=NEG)
    assert verdict.kind == "gradient" and "tile size" in verdict.details


class Unspeakable(RuntimeError):
    def __str__(self):
        raise TypeError


def unspeakable(*args):
    raise Unspeakable


def test_an_error_that_cannot_be_printed_is_still_a_finding():
    with pytest.raises(difftest.Mismatch, match="Unspeakable"):
        difftest.check(unspeakable, like=NEG, cases=1)
    assert difftest.compare(NEG, X, backend=Compiled(backend=lambda graph, inputs: unspeakable)).kind == "error"
    assert difftest.compare(torch.neg, X, like=unspeakable).status == "invalid"


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("torch._dynamo.symbolic_convert.TensorifyState", None),
        ("torch._dynamo.symbolic_convert.TensorifyState.clear", lambda needed: None),
        ("torch.compiler.set_stance", None),
    ],
)
def test_a_change_in_torch_is_no_finding(name, changed, monkeypatch):
    monkeypatch.setattr(name, changed) if changed else monkeypatch.delattr(name)
    with pytest.raises(RuntimeError, match=f"difftest itself failed.*{name.rpartition('.')[2] * (not changed)}"):
        difftest.check(NEG, backend=Compiled(backend="eager"), cases=4, dtypes="float32")


@pytest.mark.slow
def test_a_missing_module_of_the_exporter_is_no_finding(monkeypatch):
    def export(*args, **options):
        exec("import onnxscript.gone", {"__name__": "torch.onnx"})

    monkeypatch.setitem(sys.modules, "onnxscript.gone", None)
    monkeypatch.setattr(torch.onnx, "export", export)
    with pytest.raises(RuntimeError, match=r"difftest itself failed.*onnxscript\.gone"):
        difftest.compare(NEG, X, backend=Onnx())


@pytest.mark.parametrize(
    "kernel", [lambda x: torch.no_such_name(x), lambda x: __import__("no_such_module"), int.bit_length]
)
def test_the_same_errors_in_a_kernel_are_its_own(kernel):
    assert difftest.compare(kernel, X, like=NEG).kind == "error"


def test_one_check_that_could_not_be_judged_is_not_green(monkeypatch):
    judge = oracles.judge
    monkeypatch.setattr(oracles, "judge", lambda check, runs: 1 / (check.case.elements < 5) and judge(check, runs))
    with pytest.raises(RuntimeError, match=r"difftest itself failed while judging.*ZeroDivisionError"):
        difftest.check(torch.neg, like=NEG, cases=10)
