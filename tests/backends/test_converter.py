"""A backend that is one function: its builds call it, and its reproducers hold a copy of it."""

from dataclasses import replace

import pytest
import torch

import difftest
from difftest.backends import Converter, Job, Traits, check_protocol, registry
from difftest.core.context.data import Context
from difftest.core.runtime import tensors
from difftest.strategies import examples

CPU = torch.device("cpu")
# It has all that a copy could lose: an import, a helper, a constant, a setting, and annotations that need difftest.
OWN_FILE = """
import math
from difftest.backends import Converter, Job, Traits

SHIFT = math.pi

def shifted(result, times):
    return result + SHIFT * times

class Shifting(Converter):
    name, traits = "shifting", Traits(aliasing=False, containers=True)

    def __init__(self, times=0):
        self.times = times

    @staticmethod
    def convert(model, example: Job, times=0):
        return lambda *arguments: shifted(model(*arguments), times)

wrong = Shifting(times=2)
"""


class Same(Converter):
    name, traits = "same", Traits(containers=True, batch=8)

    @staticmethod
    def convert(model, example):
        return model


class Flat(Same):
    traits = Traits(batch=8)


def job_of(op, *arguments, **context):
    case, values = examples.case_of(op, arguments, {})
    job = Job(replace(case, context=Context(**context)), lambda: values)
    results = tensors.flatten(job.function(CPU)(*values))
    return replace(job, result_dtypes=[result.dtype for result in results if result is not None])


def scripted(backend, job, single):
    script = backend.script(job.case, CPU, single)
    scope = {"torch": torch, "fn": job.function(CPU), "inputs": lambda: tuple(job.example())}
    exec("\n".join([*script.imports, *script.lines]), scope)
    return scope["tested"]


@pytest.mark.parametrize("backend", [Same(), Flat()])
def test_it_keeps_the_protocol(backend):
    assert check_protocol(backend) == ["gradients", "mutation", "aliasing", "strides"]


@pytest.mark.slow
def test_a_reproducer_holds_what_convert_needs_of_its_file(tmp_path, run_alone):
    (tmp_path / "mine.py").write_text(OWN_FILE)
    assert check_protocol(f"{tmp_path}/mine.py:Shifting")
    with pytest.raises(difftest.Mismatch) as caught:
        difftest.check("aten.neg.default", backend=registry.load(f"{tmp_path}/mine.py:wrong"), out=tmp_path, seed=0)
    (tmp_path / "mine.py").unlink()
    ran = run_alone(caught.value.reproducer)
    assert "AssertionError" in ran.stderr and "times=2" in caught.value.reproducer.read_text(), ran.stderr


def test_a_convert_that_cannot_be_copied_is_named():
    factor = 1

    class Closing(Converter):
        @staticmethod
        def convert(model, example):
            return lambda *arguments: model(*arguments) * factor

    with pytest.raises(AssertionError, match="convert reads factor"):
        check_protocol(Closing())


def test_a_flat_batch_gives_each_case_its_own_tensors():
    x = torch.arange(6.0).view(2, 3)
    jobs = [job_of("aten.max.dim", x, 0), job_of("aten.neg.default", x), job_of("aten.unbind.int", x, 1)]
    results = Flat().build(jobs, CPU).run({0: [x + 1], 2: [x * 2]})
    torch.testing.assert_close(results, {0: tuple((x + 1).max(0)), 2: (x * 2).unbind(1)})


@pytest.mark.parametrize("backend", [Same(), Flat()])
def test_weights_are_held_by_the_module_in_builds_and_scripts_alike(backend):
    x, weight = torch.ones(2), torch.tensor([2.0, 3.0])
    job = job_of("aten.mul.Tensor", x, weight, parameters=(1,))
    built = backend.build([job], CPU).run({0: [x * 2, torch.zeros(2)]})[0]
    assert (built if backend.traits.containers else built[0]).tolist() == [4, 6]
    assert scripted(backend, job, single=True)(x * 2, torch.zeros(2)).tolist() == [4, 6]


def test_a_users_module_keeps_its_mode():
    assert difftest.compare(torch.nn.BatchNorm1d(3).train(), torch.randn(4, 3), backend=Same())


def test_a_flat_reproducer_counts_past_eagers_nones(tmp_path):
    class Off(Flat):
        @staticmethod
        def convert(model, example):
            return lambda *arguments: [result + 1 for result in model(*arguments)]

    x, zeros = torch.randn(2, 3), torch.zeros(2, 1)
    arguments = (x, x * 2, [3], zeros, zeros + 1, torch.ones(3), torch.ones(3), [False, False, True])
    with pytest.raises(difftest.Mismatch) as caught:
        op = "aten.native_layer_norm_backward.default"
        difftest.check(op, backend=Off(), inputs=[arguments], gradients=False, cases=1, out=tmp_path, seed=0)
    with pytest.raises(AssertionError):
        exec(caught.value.reproducer.read_text(), {"__file__": str(caught.value.reproducer)})
