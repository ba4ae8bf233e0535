"""The budget through several calls: what an honest compiler may do to them, and what it may not."""

import functools
import math

import pytest
import torch
import torch.nn.functional as F

import difftest
from difftest.backends import Backend, Script, Traits


class Instead(Backend):
    """A compiler whose result is this function's."""

    name = "instead"
    traits = Traits(batch=2, aliasing=False)

    def __init__(self, function):
        self._function = function

    def build_one(self, job, device):
        return self._function

    def script(self, case, device, single):
        return Script([])


def status(function, instead, *args):
    return difftest.compare(function, *args, backend=Instead(instead), search=False).status


def test_values_that_overflow_alike_tie():
    x = torch.tensor([208.0, 206.0, 1.0]).half()
    for index, expected in ((1, "pass"), (2, "fail")):
        assert status(lambda x: (x * 1000).argmax(), lambda x, index=index: torch.tensor(index), x) == expected


def test_an_index_into_undefined_values_is_not_judged():
    def peak(x):
        return F.interpolate(x, scale_factor=2.0, mode="bilinear").argmax()

    x = torch.tensor([[[[1.0, 1.0], [1.0, 1.0]]], [[[-math.inf, 1.0], [1.0, 2.0]]]])
    assert status(peak, lambda x: torch.tensor(3), x) == "undecided"
    assert status(peak, lambda x: torch.tensor(3), x.clamp(min=0)) == "fail"


def test_tied_indices_are_free_however_they_are_viewed():
    def order(x):
        return x.argsort(1).t()

    def swapped(x):
        return order(x)[[1, 0, 2]]

    assert status(order, swapped, torch.tensor([[1.0, 1.0, 2.0]] * 2)) == "undecided"
    assert status(order, swapped, torch.tensor([[1.0, 1.5, 2.0]] * 2)) == "fail"


@pytest.mark.parametrize("ordered", [False, True])
def test_the_order_of_an_unsorted_topk_is_free_in_later_calls(ordered):
    def best(x):
        return x.topk(2, sorted=ordered).values.cumsum(0)

    found = status(best, lambda x: x.topk(2, sorted=ordered).values.flip(0).cumsum(0), torch.arange(4.0))
    assert (found == "fail") == ordered


@pytest.mark.parametrize(("value", "accused"), [(-89.0, False), (-20.0, True)])
def test_a_result_that_its_formula_loses_may_be_taken_for_zero(value, accused):
    def is_zero(x):
        return F.silu(x).logical_not()

    x = torch.full((2,), value)
    assert (status(is_zero, lambda x: torch.ones(2).bool(), x) == "fail") == accused


@pytest.mark.parametrize(("scale", "accused"), [(2.3, False), (3.3, True)])
def test_a_gradient_that_eager_does_not_derive_from_its_own_forward_is_no_reference(scale, accused):
    def nearest(x):
        return F.interpolate(x, scale_factor=scale)

    def repeated(x):
        return x.repeat_interleave(int(scale), -1) * 0 + nearest(x).detach()

    x = torch.tensor([[[1.0, 2.0]]], requires_grad=True)
    assert (status(nearest, repeated, x) == "fail") == accused


@pytest.mark.parametrize(("mean", "accused"), [(-2.5, False), (-2.0, True)])
def test_a_result_within_rounding_of_zero_may_be_zero(mean, accused):
    def is_zero(x, mean):
        return F.batch_norm(x, mean, torch.ones(1)).logical_not()

    found = status(is_zero, lambda x, mean: torch.tensor([[True]]), torch.tensor([[-2.5]]), torch.tensor([mean]))
    assert (found == "fail") == accused


@pytest.mark.parametrize(("other", "accused"), [(1.0000004, False), (1.001, True)])
def test_numbers_within_rounding_of_each_other_may_be_equal(other, accused):
    found = status(lambda x, y: x.exp() == y, lambda x, y: x < 1, torch.tensor([1e-8]), torch.tensor([other]))
    assert (found == "fail") == accused


@pytest.mark.parametrize(("value", "accused"), [(math.inf, False), (1.0, True)])
def test_a_test_of_an_open_result_is_open(value, accused):
    def mean_is_infinite(x):
        return torch.native_layer_norm(x, [1], None, None, 1e-5)[1] == math.inf

    assert (status(mean_is_infinite, lambda x: ~mean_is_infinite(x), torch.tensor([value])) == "fail") == accused


@pytest.mark.parametrize(("scale", "accused"), [(1000.0, False), (10.0, True)])
def test_what_follows_from_an_intermediate_beyond_its_range_is_open(scale, accused):
    x = torch.tensor([-208.0, -207.0, -209.0]).half()
    assert (status(lambda x: (x * scale).softmax(0), lambda x: torch.full_like(x, 1 / 3), x) == "fail") == accused


@pytest.mark.parametrize(("gap", "accused"), [(17.0, False), (10.0, True)])
def test_an_intermediate_near_its_smallest_may_be_lost(gap, accused):
    def logs(x):
        return x.softmax(0).log()

    found = status(logs, lambda x: logs(x).index_fill(0, torch.tensor(1), -math.inf), torch.tensor([gap, 0.0]).half())
    assert (found == "fail") == accused


@pytest.mark.parametrize(("large", "accused"), [(2**62, False), (2**10, True)])
def test_integers_that_are_summed_as_floats_round_as_floats(large, accused):
    x = torch.tensor([1, large, 1, -large])
    assert (status(lambda x: x.sum(dtype=torch.float32), lambda x: torch.tensor(1.0), x) == "fail") == accused


@pytest.mark.parametrize(("value", "accused"), [(1e19, False), (1.0, True)])
def test_a_comparison_of_an_undefined_cast_is_open(value, accused):
    found = status(lambda x: (x * 2).to(torch.int8) < -1, lambda x: x > 0, torch.tensor([value]))
    assert (found == "fail") == accused


def test_a_byte_that_rounding_could_have_changed_may_wrap_later():
    def negated(x):
        return -F.interpolate(x, scale_factor=2.0, mode="bilinear")

    assert status(negated, lambda x: negated(x) - 1, torch.zeros(1, 1, 2, 2, dtype=torch.uint8)) != "fail"


@pytest.mark.parametrize(("scale", "expected"), [(4000.0, False), (1.0, True)])
def test_a_result_that_rounding_moves_by_many_times_its_size_is_not_accused(scale, expected):
    def tail(x):
        return (x * scale - (scale + 20)).exp()

    assert (status(tail, lambda x: tail(x) * 1e25, torch.ones(1).bfloat16()) == "fail") == expected


def test_a_sum_may_cast_its_integers_first():
    x = torch.tensor([-(2**31) + 1, 2**31 - 2], dtype=torch.int32)
    assert difftest.compare(lambda x: x.cumsum(0, dtype=torch.bfloat16), x, backend="eager").status != "fail"


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (torch.logical_and, (torch.ones(2).half(), torch.tensor(1e-10))),
        (
            lambda x, y: x.index_add(0, torch.tensor([0]), y, alpha=1e-8),
            (torch.zeros(1).half(), torch.full((1,), 6e4).half()),
        ),
        (torch.fft.fft2, (torch.full((7, 9), 1e6) + torch.arange(9.0),)),
    ],
    ids=["an operand of rank 0", "a factor", "a large mean in a transform"],
)
def test_eager_may_round(function, args):
    assert difftest.compare(function, *args, backend="eager", search=False).status != "fail"


def test_a_scaled_operand_may_overflow_before_it_is_added():
    x, y = torch.tensor([-math.inf, 1.0]), torch.tensor([3e38, 1.0])
    assert status(lambda x, y: x.add(y, alpha=100), lambda x, y: x + y * 100, x, y) != "fail"


def test_outputs_that_a_backend_leaves_out_do_not_shift_the_others():
    def with_a_gap(x):
        return x + 1, None, x + 2, x + 3

    assert status(with_a_gap, lambda x: (x + 1, x + 2, x + 3), torch.ones(2)) == "pass"


@pytest.mark.parametrize(("exponent", "verdicts"), [(0.5, ("pass", "undecided")), (1.5, ("fail",))])
def test_a_square_root_of_minus_infinity_may_follow_c(exponent, verdicts):
    x = torch.tensor([-math.inf, 4.0])
    other = math.inf if exponent == 0.5 else math.nan
    assert status(lambda x: x**exponent, lambda x: torch.tensor([other, 4.0**exponent]), x) in verdicts


def test_zero_is_on_either_side_of_prelu():
    weight = torch.tensor([math.inf])
    assert status(F.prelu, lambda x, _: x.clone(), torch.tensor([0.0, 2.0]), weight) != "fail"
    assert status(F.prelu, lambda x, _: x.clone(), torch.tensor([-1.0, 2.0]), weight) == "fail"


def test_log_softmax_beside_infinity_may_be_its_limit():
    def limit(x):
        return x - x.logsumexp(0)

    assert status(lambda x: x.log_softmax(0), limit, torch.tensor([1.0, -math.inf, math.inf])) != "fail"
    assert status(lambda x: x.log_softmax(0), torch.zeros_like, torch.tensor([1.0, math.inf])) == "fail"


def in_turn(step, x):
    return functools.reduce(step, x.unbind())


@pytest.mark.parametrize(
    ("function", "instead", "x"),
    [
        (torch.nansum, lambda x: in_turn(torch.add, x.flip(0)), torch.tensor([-3e38, 3e38, 2e38])),
        (
            lambda x: x.prod(0, dtype=torch.float32),
            lambda x: in_turn(torch.mul, x.float().flip(0)),
            torch.tensor([0, *[30000] * 9]).short(),
        ),
        (torch.prod, lambda x: in_turn(torch.mul, x.flip(0)), torch.tensor([math.inf, 1e-4, 1e-4]).half()),
        (
            lambda x: x[0].addcdiv(x[1], x[2], value=0),
            lambda x: x[0] + 0 * (x[1] / x[2]),
            torch.tensor([1.0, 1e10, 1e-30]),
        ),
    ],
    ids=["nansum", "integers as floats", "a 16-bit product", "three factors"],
)
def test_an_order_that_leaves_the_range_is_no_fault_but_a_wrong_result_within_it_is(function, instead, x):
    assert not instead(x).isfinite()
    assert status(function, instead, x) != "fail"
    assert status(function, lambda x: instead(x) + 1, torch.full_like(x, 2)) == "fail"


def on_eager(function, *args):
    """Where eager's own error excuses nothing."""
    return difftest.compare(function, *args, backend="eager", search=False).status


def test_a_variance_may_be_taken_around_a_rounded_mean():
    def spread(x):
        return F.layer_norm(x, [2]).var()

    x = torch.tensor([114104.586, 114102.78])
    assert on_eager(spread, x) != "fail"
    assert status(spread, lambda x: torch.tensor(2 * 0.996), x - 114100) == "fail"


def test_one_call_may_flush_a_subnormal_that_the_next_keeps():
    def share(x, weight, mean):
        product = x @ weight
        return product / F.batch_norm(product, mean, torch.ones_like(mean))

    x, weight, mean = (torch.tensor(one).bfloat16() for one in ([[-1.1e-39]], [[1.0]], [1e-39]))
    assert status(share, lambda *_: torch.zeros_like(x), x, weight, mean) != "fail"
    assert status(share, lambda *_: torch.zeros_like(x), x * 1e9, weight, mean * 1e9) == "fail"


def test_no_element_of_many_is_accused_for_rounding_each_step_of_its_formula():
    def total(x):
        return (x * 3).logsumexp(0)

    x = torch.tensor([[-2.0], [0.0]]).half().repeat(1, 30_000)
    assert on_eager(total, x) == "undecided"  # its steps round by a fifth of the result
    assert status(total, lambda x: total(x) + 0.02, x) == "fail"


def test_an_operand_that_the_dtype_argument_cannot_hold_leaves_the_result_open():
    def safe(x):
        return torch.ops.aten._safe_softmax(x, 0, torch.float16)

    assert on_eager(safe, torch.tensor([-1e19])) == "undecided"
    assert status(safe, lambda x: safe(x) * math.nan, torch.tensor([-1e3])) == "fail"


def test_an_index_may_point_at_a_nan_that_rounding_brings_about():
    def peak(alpha):
        return lambda x, y: x.add(y, alpha=alpha).argmax()

    x, y = torch.tensor([1.0, 2.0]).half(), torch.tensor([1.0, -math.inf]).half()
    assert status(peak(1e-8), lambda *_: torch.tensor(1), x, y) == "pass"
    assert status(peak(0.5), lambda *_: torch.tensor(1), x, y) == "fail"
    assert on_eager(peak(1e-8), x, y) != "fail"


def test_an_infinity_times_a_factor_that_may_round_to_zero_may_be_nan():
    def slope(upstream, result):
        return torch.ops.aten.elu_backward(upstream, 0.001, 0.001, 1.0, True, result)

    upstream, nan = torch.tensor([-math.inf]), torch.tensor([math.nan])
    assert status(slope, lambda *_: nan, upstream, torch.tensor([-1e-6])) != "fail"
    assert status(slope, lambda *_: nan, upstream, torch.tensor([-1e-7])) == "fail"


def test_the_variance_of_nothing_may_follow_its_documented_formula():
    assert status(lambda x: x.var(correction=-1), lambda x: x.sum(), torch.zeros(0)) == "undecided"
    assert status(lambda x: x.var(correction=0), lambda x: x.sum(), torch.zeros(0)) == "fail"


def test_a_complex_product_that_overflows_is_open():
    x = torch.full([2052], 1 + 1j)
    assert status(torch.prod, lambda x: x[0].clone(), x) == "undecided"
    assert status(torch.prod, lambda x: x[0].clone(), x[:20]) == "fail"


def test_a_norm_of_nothing_has_no_fixed_mean():
    def mean(x):
        return torch.native_layer_norm(x, x.shape[1:], None, None, 1e-5)[1]

    assert status(mean, lambda x: x.mean(1, True), torch.zeros(2, 0)) == "undecided"
    assert status(mean, lambda x: x.mean(1, True) * math.nan, torch.zeros(2, 1)) == "fail"


@pytest.mark.parametrize(("size", "verdict"), [(1e30, "undecided"), (1.0, "fail")])
def test_a_product_that_overflows_may_be_multiplied_by_an_alpha_of_zero(size, verdict):
    x = torch.tensor([size])
    assert status(lambda x: x.addmv(x[None], x, alpha=0), lambda x: x * math.nan, x) == verdict


def test_an_infinite_gradient_may_meet_a_slope_that_the_formula_cancels():
    slope, upstream = torch.ops.aten.gelu_backward, torch.tensor([-math.inf])
    assert status(slope, lambda _, x: x * math.nan, upstream, torch.tensor([-8.0])) != "fail"
    assert status(slope, lambda _, x: x * math.nan, upstream, torch.tensor([-2.0])) == "fail"


def test_a_number_is_rounded_before_it_is_searched_for_through_a_sorter():
    def place(x, order):
        return torch.searchsorted(x, 0.1, right=True, sorter=order)

    assert on_eager(place, torch.tensor([0.1]), torch.tensor([0])) == "pass"


def test_an_open_value_may_equal_anything():
    def same(x):
        return x**0.5 == 7

    assert status(same, lambda x: torch.tensor([True]), torch.tensor([-math.inf])) == "undecided"
    assert status(same, lambda x: torch.tensor([True]), torch.tensor([4.0])) == "fail"


def test_a_result_at_the_edge_of_a_domain_is_not_bounded():
    def root(x):
        return x.logcumsumexp(0).rsqrt()

    assert status(root, lambda x: torch.tensor([3e21]), torch.tensor([-1e-41])) != "fail"
    assert status(root, lambda x: torch.tensor([3e21]), torch.tensor([-0.1])) == "fail"


def test_a_sparse_result_is_read_whatever_the_strides_of_its_values():
    def sparse(indices, values):
        return torch.sparse_coo_tensor(indices, values, (1, 2), check_invariants=False)

    assert on_eager(sparse, torch.tensor([[0]]), torch.tensor([1.0, 2.0]).as_strided((1, 2), (1, 1))) == "pass"
