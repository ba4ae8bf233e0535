"""Cases, layouts and their source."""

import math

import pytest
import torch
from hypothesis import given, seed, settings

import difftest
from difftest.core import strides, triggers
from difftest.core.case import Call, Case, Input, InputRef, as_steps
from difftest.core.text import source

quick = settings(max_examples=150, deadline=None, database=None)


def scaled(size, factor):
    return Case.single(
        Call("aten.mul.Tensor", (InputRef(0), factor)), [Input("self", torch.float32, (2, size), (size, 1), 0, 0)]
    )


def test_signatures_tell_numbers_apart_by_type_and_nan_equals_itself():
    assert len({scaled(2, 1), scaled(2, 1.0), scaled(2, True)}) == 3
    assert scaled(2, math.nan) == scaled(2, float("nan"))


def test_steps_lift_what_differs_and_give_each_case_back():
    cases = [scaled(3, 0.5), scaled(7, 2.0)]
    joined = as_steps(cases)
    assert [joined.at(0), joined.at(1)] == cases
    assert source.definition(joined, "fn", "cpu") == ["def fn(x, n0):", "    return torch.ops.aten.mul.Tensor(x, n0)"]


@pytest.mark.parametrize(
    ("tensor", "names"),
    [
        (torch.empty(2, 1, 3), {"contiguous"}),
        (torch.empty(2, 3).t(), {"transposed"}),
        (torch.empty(3).expand(2, 3), {"zero-stride"}),
        (torch.empty(8)[1::2], {"stepped", "offset"}),
        (torch.empty(6).unfold(0, 3, 1), {"overlapping"}),
        (torch.empty(2, 3, 4, 5, memory_format=torch.channels_last), {"channels-last"}),
    ],
)
def test_layouts_are_named_for_what_they_are(tensor, names):
    assert strides.layouts(tensor.shape, tensor.stride(), tensor.storage_offset()) == names


@seed(0)
@quick
@given(difftest.strategies.cases("aten.addmm.default", dtypes=["float32"]))
def test_a_drawn_example_is_a_valid_call_with_fresh_tensors(example):
    (_, left, right, *_), _ = example.arguments()
    assert example(example.op).shape == (left.shape[0], right.shape[1])
    assert example.arguments()[0][1] is not left


def test_hypothesis_shrinks_a_tensor_to_the_plainest():
    from hypothesis import find

    tensor = find(
        difftest.strategies.tensors(), lambda x: x.numel() > 2, settings=settings(database=None, derandomize=True)
    )
    assert (tensor.shape, tensor.dtype, tensor.is_contiguous()) == ((3,), torch.float32, True)


def test_triggers_admit_every_failure_and_exclude_the_passes():
    failing = [{"dtype": "uint8", "length": 40, "rank": 3}, {"dtype": "uint8", "length": 16, "rank": 1}]
    passing = [{"dtype": "int8", "length": 16, "rank": 1}, {"dtype": "uint8", "length": 8, "rank": 1}]
    assert triggers.describe(triggers.learn(failing, passing)) == "uint8 only; length 16 or more"
