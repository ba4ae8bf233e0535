"""Operators, dtypes and tolerances as people write them."""

import math

import pytest
import torch
import torch.nn.functional as F

import difftest
from difftest.commands import options
from difftest.core import dtypes
from difftest.core.tolerances import Tolerances
from difftest.semantics import names
from difftest.strategies import catalogue, public, rules


@pytest.mark.parametrize(
    ("given", "op"),
    [
        ("aten::neg", "aten.neg.default"),
        (" aten::add.Tensor ", "aten.add.Tensor"),
        ("ATEN.ADD.TENSOR", "aten.add.Tensor"),
        ("add.tensor", "aten.add.Tensor"),
        ("torch.add", "aten.add.Tensor"),
        ("torch.ops.aten.neg.default", "aten.neg.default"),
        ("torch.nn.functional.gelu", "aten.gelu.default"),
        ("F.gelu", "aten.gelu.default"),
        ("nn.ReLU", "aten.relu.default"),
        ("Tensor.add_", "aten.add_.Tensor"),
        ("torch.special.erfcx", "aten.special_erfcx.default"),
        ("torch.softmax", "aten.softmax.int"),
    ],
)
def test_an_operator_is_found_under_any_of_its_names(given, op):
    assert names.operator(given) == op
    chosen = catalogue.select(sorted(rules.table()), [given], [])
    assert op in chosen and {name.split(".")[1] for name in chosen} == {op.split(".")[1]}


def test_torchs_own_functions_name_operators_and_a_users_do_not():
    functions = (torch.abs, F.gelu, torch.Tensor.add_, torch.special.erfcx, F.logsigmoid)
    found = [names.of_function(function).split(".")[1] for function in functions]
    assert found == ["abs", "gelu", "add_", "special_erfcx", "log_sigmoid"]
    assert names.of_function(abs) is None and names.of_function(lambda x: x) is None


def test_lists_are_split_at_commas_in_what_is_chosen_and_what_is_left_out():
    known = ["aten.abs.default", "aten.cos.default", "aten.neg.default", "aten.sin.default"]
    assert catalogue.select(known, ["aten::neg, torch.abs,SIN"], ["Tensor.sin,cos"]) == [known[0], known[2]]
    assert public.scope("FP16, bf16,half").dtypes == (torch.float16, torch.bfloat16)


@pytest.mark.parametrize("given", ["torch.neq", "", ",", "F.", "aten::neg.Tensor"])
def test_a_name_of_no_operator_is_still_refused(given):
    with pytest.raises(difftest.UsageError, match="unknown operator"):
        catalogue.select(["aten.neg.default"], [given], [])
    with pytest.raises(difftest.UsageError, match="unknown operator"):
        names.operator(given)


def test_dtypes_are_found_under_their_short_names():
    given = ["fp16", " Half", "torch.float16", "BF16", "FP32", "float", "double", "long", "i32", "e5m2"]
    found = "float16 float16 float16 bfloat16 float32 float32 float64 int64 int32 float8_e5m2"
    assert [dtypes.name(dtypes.parse(text)) for text in given] == found.split()
    with pytest.raises(difftest.UsageError, match="unknown dtype"):
        dtypes.parse("fp17")


def test_scopes_and_precisions_take_the_same_names():
    typed = {"slack": ["fp16, BF16=2", "float=3,Gradients=4"], "precision": ["FP32=half"], "dtype": ["fp16,long"]}
    fields = options.settings(typed)
    tolerances = Tolerances.of(**fields["tolerances"])
    assert tolerances.slack == {"float16": 2, "bfloat16": 2, "float32": 3, "gradients": 4}
    assert tolerances.precision == {"float32": "float16"} and fields["dtypes"] == ("float16", "int64")
    assert Tolerances.of(slack={"half,bf16": 2}).slack == {"float16": 2, "bfloat16": 2}


@pytest.mark.parametrize("name", ["rtol", "atol", "slack"])
@pytest.mark.parametrize("value", [math.inf, math.nan, -1.0])
def test_a_tolerance_that_would_decide_every_check_is_wrong_usage(name, value):
    with pytest.raises(difftest.UsageError, match=name):
        difftest.compare(torch.abs, torch.ones(2), like=torch.neg, **{name: value})
    with pytest.raises(difftest.UsageError, match=name):
        Tolerances.of(**options.settings({name: [str(value)] if name == "slack" else value})["tolerances"])
