"""Every built-in backend keeps the protocol, and `check_protocol` notices one that does not."""

import importlib.util
import sys

import pytest
import torch

import difftest
from difftest.backends import Eager, Kernels, Python, Script, Traits, check_protocol, registry

EVERYTHING = ["gradients", "mutation", "aliasing", "strides"]
slow = pytest.mark.slow
iree = pytest.mark.skipif(importlib.util.find_spec("iree") is None, reason="needs IREE: make test-iree")
openvino = pytest.mark.skipif(importlib.util.find_spec("openvino") is None, reason="needs OpenVINO: make test-openvino")


@pytest.mark.parametrize(
    ("name", "traits"),
    [
        ("eager", EVERYTHING),
        pytest.param("compiled:aot_eager", EVERYTHING, marks=slow),
        pytest.param("compiled-dynamic:eager", [*EVERYTHING, "dynamic"], marks=slow),
        pytest.param("export", ["mutation", "strides"], marks=slow),
        pytest.param("export:as-exported", EVERYTHING, marks=slow),
        pytest.param("aoti", ["mutation", "strides"], marks=pytest.mark.exhaustive),
        pytest.param("onnx", [], marks=slow),
        pytest.param("onnx-dynamic", ["dynamic"], marks=slow),
        pytest.param("iree", [], marks=[slow, iree]),
        pytest.param("iree-dynamic", ["dynamic"], marks=[slow, iree]),
        pytest.param("openvino", [], marks=[slow, openvino]),
    ],
)
def test_a_built_in_backend_keeps_it(name, traits):
    assert check_protocol(name) == traits


@slow
def test_another_interpreter_keeps_it():
    assert check_protocol(Python(sys.executable)) == EVERYTHING


def test_kernels_keep_it_on_an_example_of_their_own():
    kernels = Kernels({"aten.flip.default": torch.flip})
    with pytest.raises(difftest.UsageError, match="give example="):
        check_protocol(kernels)
    assert check_protocol(kernels, example=(torch.ops.aten.flip.default, (torch.arange(6.0).view(2, 3), [1]))) == []


def wrapping(change, **traits):
    class Wrapped(Eager):
        def build_one(self, job, device):
            return change(job.function(device), job)

    Wrapped.traits = Traits(**traits)
    return Wrapped()


def overriding(**methods):
    return type("Broken", (Eager,), methods)()


def shuffled(self, jobs, device):
    return Eager().build([jobs[0]] * len(jobs), device)


def as_if_dense(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride(), 0)


def of_the_example_size(function, job):
    return lambda *args: function(*args)[..., :3]


@pytest.mark.parametrize(
    ("backend", "rule"),
    [
        (wrapping(lambda f, job: lambda *args: f(*job.example())), "runs on new values"),
        (overriding(build=shuffled), "its own case's results"),
        (overriding(declines=lambda self, error: True), "false of an unknown error"),
        (overriding(layers=lambda self: [("the only layer", Eager())]), "the last has None"),
        (overriding(script=lambda *_: Script(["built = fn"])), "binds `tested`.*NameError"),
        (overriding(script=lambda *_: Script(["tested = fn"], ["import difftest"])), "does without difftest"),
        (wrapping(lambda f, job: lambda *args: f(*args).detach()), "trait gradients"),
        (wrapping(lambda f, job: lambda *args: f(*(x.clone() for x in args))), "trait mutation"),
        (wrapping(lambda f, job: lambda *args: f(*args).clone()), "trait aliasing"),
        (wrapping(lambda f, job: lambda *args: f(*map(as_if_dense, args))), "trait strides"),
        (wrapping(lambda f, job: of_the_example_size(f, job) if job.case.steps[1:] else f, dynamic=True), "dynamic"),
    ],
)
def test_a_breach_is_named(backend, rule):
    with pytest.raises(AssertionError, match=rule):
        check_protocol(backend)


def test_a_trait_that_is_not_claimed_is_not_asked_for():
    copying = wrapping(lambda f, job: lambda *args: f(*(x.clone() for x in args)), mutation=False, aliasing=False)
    assert check_protocol(registry.coerce(copying)) == ["gradients", "strides"]
