"""Ranks and triggers, as a search learns them from kernels whose faults are known."""

import math

import pytest
import torch

import difftest
from difftest.core import triggers
from difftest.core.ranks import Rank
from difftest.core.triggers import Trigger
from difftest.engine.storage import finding_files
from difftest.repro import description, titles

aten = torch.ops.aten


@pytest.fixture
def found(tmp_path):
    """Gives the first finding of a kernel, as it was stored."""

    def search(kernel, like=aten.neg.default, **options):
        with pytest.raises(difftest.Mismatch):
            difftest.check(kernel, like=like, out=tmp_path, **options)
        (finding,) = finding_files.load_all(tmp_path)
        return finding

    return search


def raising(x):
    raise RuntimeError("no such thing can be negated")


class Halved(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: -x)
    backward = staticmethod(lambda ctx, upstream: -upstream / 2)


@pytest.mark.parametrize(
    ("kernel", "rank"),
    [
        (lambda x: -x * 2, Rank.EVERYDAY),
        (lambda x: -x * 2 if x.dtype is torch.float16 else -x, Rank.GRADIENT_OR_DTYPE),
        (Halved.apply, Rank.GRADIENT_OR_DTYPE),
        (lambda x: (-x).masked_fill(x.isnan(), 0), Rank.EDGE),
        (lambda x: -x * 2 if x.dim() == 0 else -x, Rank.EDGE),
        (lambda x: -x.clamp(-1000, 1000).where(x.isfinite(), x), Rank.EDGE),
        (lambda x: -x * 1.001, Rank.SLIGHT),
        (lambda x: -x.double(), Rank.SLIGHT),
        (raising, Rank.LOUD),
    ],
    ids=["gross", "16 bits", "gradient", "NaN", "rank 0", "large", "slight", "dtype", "error"],
)
def test_a_finding_has_the_best_rank_at_which_it_fails(found, kernel, rank):
    assert found(kernel, dtypes=["float32", "float16"]).rank is rank


def test_an_everyday_example_stands_beside_a_smallest_case_that_hides_the_harm(found):
    finding = found(lambda x: -x * 2, dtypes=["float32"])
    assert finding.observed.case.inputs[0].sizes == ()
    assert any(line.startswith("x: float32[") and "[]" not in line for line in finding.analysis.example.lines)
    assert titles.of(finding).startswith("torch.neg(x) on ") and ", expected -" in titles.of(finding)


def test_an_infinite_argument_is_an_edge(found):
    def clamp_min(x, least):
        return x.clamp_min(least) if math.isfinite(least) else x.clone()

    assert found(clamp_min, aten.clamp_min.default, dtypes=["float32"]).rank is Rank.EDGE


def test_an_overflow_of_either_sign_names_no_sign_and_the_true_threshold(found):
    def hypot(x, y):
        return (x * x + y * y).sqrt().where(x.isfinite() & y.isfinite() & (x.abs() + y.abs() > 1), x.hypot(y))

    when = description.when(found(hypot, aten.hypot.default, dtypes=["float16"], gradients=False))
    assert "negative" not in when
    assert "largest magnitude 256 or more" in when or "largest magnitude 128 or more" in when


def test_values_are_varied_beside_a_mask(found):
    def fill(x, mask, value):
        return x.masked_fill(mask | x.isnan(), value)

    assert "a NaN" in description.when(found(fill, aten.masked_fill.Scalar, dtypes=["float32"], gradients=False))


def test_the_classes_of_an_argument_that_fail_are_named(found):
    def add(x, y, alpha=1):
        return torch.add(x, y, alpha=alpha or 1)

    when = description.when(found(add, aten.add.Tensor, dtypes=["float32"]))
    assert "alpha is 0" in when and "other than" not in when


def test_a_trigger_that_only_fresh_cases_show_must_explain_several_passes():
    failing = [{"stepped layout": False, "rank": 1}, {"stepped layout": False, "rank": 3}]
    passed = {"stepped layout": True, "rank": 2}
    assert triggers.describe(triggers.tightened((), failing, [passed] * 3)) == "no stepped layout"
    assert triggers.tightened((), failing, [passed] * 2) == []


@pytest.mark.parametrize(
    ("learnt", "words"),
    [
        ([Trigger("argument eps", "not in", ("None",))], "eps is given"),
        ([Trigger("argument training", "not in", ("False",))], "training is True"),
        ([Trigger("argument alpha", "not in", ("1",))], "alpha other than 1"),
        ([Trigger("argument dim", "in", ("positive", "None"))], "dim is 2 or more or not given"),
        ([Trigger("dtype", "in", ("bool", "float64", "float32", "bfloat16", "float16"))], "floats or bool only"),
        ([Trigger("length", ">=", (8.0,)), Trigger("length", "<=", (16.0,))], "length 8 to 16"),
    ],
)
def test_triggers_in_words(learnt, words):
    assert triggers.describe(learnt) == words
