"""A case in its context, as the text that eager, the compiler and the reproducer all run."""

import json
from dataclasses import replace

import msgspec
import pytest
import torch

from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step
from difftest.core.context import code, holders, settings
from difftest.core.context.data import Change, Context, Kind, Region, Spelling
from difftest.semantics import operators

CPU = torch.device("cpu")
X, W = (Input(name, torch.float32, (2, 2), (2, 1), 0, storage) for storage, name in enumerate(("x0", "w0")))
CALLS = (Call("aten.mm.default", (InputRef(0), InputRef(1))), Call("aten.mul.Tensor", (ResultRef(0), 3.0)))
PRODUCT = Case(CALLS, (Step((X, W)),), (ResultRef(1),))
ONES = [torch.ones(2, 2), torch.ones(2, 2)]


def within(**fields):
    return replace(PRODUCT, context=Context(**fields))


def results(case):
    """The first element that each call of the sequence gives."""
    program = code.Program(case, "cpu", operators.callee)
    earlier = [program.function(*ONES)[0, 0].item() for _ in program.earlier_calls()]
    return [*earlier, program.function(*ONES)[0, 0].item()]


@pytest.mark.parametrize("holder", sorted(set(holders.HOLDERS) - {holders.TRAINING}))
def test_each_holder_gives_its_earlier_numbers_and_then_the_case_s_own(holder):
    assert results(within(change=Change(1, 1, holder, (5.0, 7)))) == [10, 14, 6]


def test_the_training_flag_holds_a_bool():
    case = replace(within(change=Change(1, 1, holders.TRAINING, (False,))), calls=CALLS[:1])
    case = replace(case, calls=(*case.calls, Call("aten.mul.Tensor", (ResultRef(0), True))))
    assert results(case) == [0, 2]


@pytest.mark.parametrize("wrapper", holders.WRAPPERS)
@pytest.mark.parametrize("name", ["torch.mul", "Tensor.mul", "*"])
def test_each_wrapper_calls_the_earlier_operator_first(wrapper, name):
    change = Change(1, None, "an attribute", ("aten.sub.Tensor",), wrapper)
    assert results(within(change=change, spellings=(Spelling(1, name),))) == [-1, 6]


def test_spellings_breaks_and_regions_are_written_where_they_belong():
    spellings = (Spelling(0, "@"), Spelling(1, "Tensor.mul", ("other",)))
    case = within(spellings=spellings, breaks=(0,), region=Region(0, 1, torch.bfloat16))
    assert code.definition(case, "fn", "cuda:1") == [
        "def fn(x0, w0):",
        "    with torch.autocast('cuda', torch.bfloat16):",
        "        t0 = x0 @ w0",
        "        torch._dynamo.graph_break()",
        "    t1 = t0.mul(other=3.0)",
        "    return t1",
    ]


def test_eager_runs_under_the_case_s_autocast_and_its_region():
    def dtype(**fields):
        return operators.execute(within(**fields), ONES, CPU).dtype

    assert dtype(autocast=torch.float16) is torch.float16
    assert dtype(autocast=torch.float16, region=Region(0, 1, None)) is torch.float32
    assert dtype(autocast=torch.float16, region=Region(1, 2, None)) is torch.float16


def test_a_backend_gets_only_the_kinds_that_it_supports():
    context = Context(parameters=(1,), settings=("freezing",), breaks=(0,), autocast=torch.float16, late_writes=True)
    assert context.only(set(Kind)) == context and context.only([Kind.WEIGHTS]) == Context(parameters=(1,))
    assert not context.only([]) and replace(PRODUCT, context=context) != PRODUCT


def test_passes_that_share_a_key_are_all_switched_on():
    assigned = settings.assignments(["split_cat_pass", "freezing", "normalization_pass"])[settings.INDUCTOR]
    assert assigned == {"pre_grad_fusion_options": {"split_cat_pass": {}, "normalization_pass": {}}, "freezing": True}


@pytest.mark.parametrize(
    "stored",
    [
        {"settings": ["x = 1; import os"]},
        {"spellings": [{"call": 0, "name": "torch.mm", "keywords": ["a=print(1), b"]}]},
        {"spellings": [{"call": 0, "name": "torch.save"}]},
        {"change": {"call": 0, "argument": None, "holder": "print(1)", "earlier": [1]}},
    ],
)
def test_a_stored_context_cannot_bring_code_of_its_own(stored):
    with pytest.raises((ValueError, msgspec.ValidationError)):
        context = msgspec.convert(json.loads(json.dumps(stored)), Context)
        code.definition(replace(PRODUCT, context=context), "fn", "cpu")
