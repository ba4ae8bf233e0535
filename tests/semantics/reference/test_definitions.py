"""Kernels that the tape holds as their steps: what an honest one may do passes, and a wrong element beside it fails."""

import pytest
import torch

import difftest
from difftest.core.runtime import tensors
from difftest.semantics import baseline
from difftest.strategies import examples

aten = torch.ops.aten
ADAM = {"lr": 0.1, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.1, "eps": 1e-8, "amsgrad": True, "maximize": True}
SGD = {"weight_decay": 0.1, "momentum": 0.9, "lr": 0.1, "dampening": 0.5, "nesterov": True, "maximize": False}
ADAGRAD = {"lr": 0.1, "lr_decay": 0.1, "weight_decay": 0.1, "eps": 1e-3, "maximize": False}


def state(lists, steps=True):
    generator = torch.Generator().manual_seed(0)
    found = [[torch.rand(size, generator=generator) + 0.1 for size in (3, 20)] for _ in range(lists)]
    return [*found, [torch.tensor(2.0), torch.tensor(7.0)]] if steps else found


def status(op, kernel, *args, **kwargs):
    return difftest.compare(kernel, *args, kwargs=kwargs, like=op).status


@pytest.mark.parametrize(
    ("op", "lists", "options"),
    [
        (aten._fused_adam_.default, state(5), ADAM),
        (aten._fused_adamw_.default, state(5), ADAM | {"grad_scale": torch.tensor(4.0)}),
        (aten._fused_sgd_.default, state(3, steps=False), SGD | {"is_first_step": False}),
        (aten._fused_adagrad_.default, state(3), ADAGRAD),
    ],
    ids=["adam", "adamw", "sgd", "adagrad"],
)
def test_a_fused_step_is_held_to_its_definition(op, lists, options):
    def too_far(*args, lr, **kwargs):
        op(*args, lr=lr * 1.01, **kwargs)

    assert status(op, lambda *args, **kwargs: op(*args, **kwargs), *lists, **options) == "pass"
    assert status(op, too_far, *lists, **options) == "fail"


def test_a_step_that_found_an_infinity_must_be_skipped():
    op, options = aten._fused_adam_.default, ADAM | {"found_inf": torch.tensor(1.0)}
    assert status(op, lambda *args, **kwargs: None, *state(5), **options) == "pass"
    assert status(op, lambda *args, found_inf, **kwargs: op(*args, **kwargs), *state(5), **options) == "fail"


def test_eagers_outcome_is_the_kernels_own():
    """The kernel's bfloat16 count stops at 256, and the definition's does not."""
    x = torch.ones(1000, dtype=torch.bfloat16)
    case, values = examples.case_of("aten.histc.default", (x, 1, 0, 2), {})
    taken = baseline.take(case, values, tensors.CPU, None, 0)
    assert taken.eager.outputs[0] == torch.histc(x, 1, 0, 2)
    assert list(taken.reference.values.values()) == [1000]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [([1, 2, 3, 2, 2], "pass"), ([1, 3, 2, 2, 2], "pass"), ([1, 2, 3, 2, 1], "fail"), ([0, 3, 2, 2, 2], "fail")],
    ids=["above the edge", "below the edge", "the maximum is lost", "the minimum is lost"],
)
def test_only_a_value_on_an_inner_edge_may_change_bins(counts, expected):
    x = torch.tensor([0.0, 0.3, 0.3, 0.4, 0.5, 0.5, 0.7, 0.7, 0.9, 1.0])
    assert status(aten.histc.default, lambda *_: torch.tensor(counts).float(), x, 5, 0, 1) == expected


def test_each_item_of_a_list_is_judged_as_its_operator_is():
    def nearly(items):
        return [items[0].neg(), items[1].neg().nextafter(torch.tensor(9.0))]

    items = state(1)[0]
    assert status(aten._foreach_neg.default, lambda items: [-item for item in items], items) == "pass"
    assert status(aten._foreach_neg.default, nearly, items) == "fail"


def test_a_strided_copy_reads_the_storage_as_it_lies():
    op, x = aten.as_strided_copy.default, torch.arange(6.0).view(2, 3).t()
    assert status(op, lambda x, *args: x.as_strided(*args).clone(), x, [4], [1]) == "pass"
    assert status(op, lambda x, *args: x.contiguous().as_strided(*args).clone(), x, [4], [1]) == "fail"


def test_a_true_sixth_passes_where_eagers_float64_has_that_of_float32():
    op, args = aten.hardsigmoid_backward.default, (torch.ones(3).double(), torch.tensor([0.0, 1, 4]).double())
    assert status(op, lambda grad, x: grad * (x.abs() < 3) / 6, *args) == "pass"
    assert status(op, lambda grad, x: grad * (x.abs() < 5) / 6, *args) == "fail"


def test_a_norm_that_overflows_in_renorm_excuses_only_its_own_row():
    op, x = aten.renorm.default, torch.tensor([[5e18, -3e19], [3, 4], [0.1, 0.2], [1, 1]])
    assert status(op, lambda *args: op(*args).clone(), x, 2, 0, 1.0) == "pass"
    assert status(op, lambda *args: op(*args) * torch.tensor([[1], [1.01], [1], [1]]), x, 2, 0, 1.0) == "fail"
