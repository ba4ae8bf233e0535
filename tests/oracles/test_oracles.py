"""Each oracle has a kernel that it must fail, and an honest neighbour that it must not."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import difftest
from difftest.core.verdict import Verdict
from difftest.semantics import relations

aten = torch.ops.aten


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64).to(dtype)


def kind(kernel, like, *args, **options):
    verdict = difftest.compare(kernel, *args, like=like, **options)
    return verdict.kind or verdict.status


def tf32(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def running_sum(x, accumulator):
    return torch.tensor(np.cumsum(x.to(torch.float32).numpy().astype(accumulator), dtype=accumulator)[-1]).to(x.dtype)


class TestAccuracy:
    def test_tf32_fails_unless_it_is_declared(self):
        args = normal(8, 16), normal(16, 8, seed=1)
        assert kind(lambda a, b: tf32(a) @ tf32(b), aten.mm.default, *args) == "value"
        assert kind(lambda a, b: tf32(a) @ tf32(b), aten.mm.default, *args, precision="tf32") == "pass"
        assert kind(lambda a, b: tf32(a) @ tf32(b), aten.mm.default, *args, precision={"float64": "tf32"}) == "value"
        assert kind(lambda a, b: (a @ b) * 1.2, aten.mm.default, *args, precision="tf32") == "value"

    def test_a_16_bit_accumulator_fails_and_a_sequential_float32_one_passes(self):
        x = torch.full((4096,), 0.1).half()
        assert kind(lambda x: running_sum(x, np.float16), aten.sum.default, x) == "value"
        assert kind(lambda x: running_sum(x, np.float32), aten.sum.default, x) == "pass"
        assert kind(lambda x: running_sum(x, np.float32), aten.sum.default, torch.full((5000,), 0.1)) == "pass"

    def test_the_tanh_approximation_fails_where_nobody_asked_for_it(self):
        x = normal(64) * 3
        assert kind(lambda x: F.gelu(x, approximate="tanh"), aten.gelu.default, x) == "value"
        assert kind(lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2))), aten.gelu.default, x) == "pass"

    def test_zeros_where_the_answer_is_small(self):
        assert kind(lambda x: torch.log(1 + x), aten.log1p.default, torch.tensor([1e-9])) == "value"

    def test_a_lost_nan_and_a_gained_infinity(self):
        assert kind(lambda x: x.nan_to_num().relu(), aten.relu.default, torch.tensor([math.nan, 1])) == "nonfinite"
        naive = lambda x, dim, _: x.exp() / x.exp().sum(dim)  # noqa: E731
        assert kind(naive, aten._softmax.default, torch.tensor([100.0, 101]), 0, False) == "nonfinite"

    def test_overflow_in_an_honest_order_is_not_judged(self):
        x = torch.tensor([3e38, 3e38, -3e38, -3e38])
        assert kind(lambda x: running_sum(x, np.float32), aten.sum.default, x) in ("pass", "undecided")

    def test_integers_through_a_float(self):
        assert kind(lambda x: (-x.float()).long(), aten.neg.default, torch.tensor([2**24 + 1])) == "value"

    def test_complex_and_float8(self):
        z = torch.complex(normal(5), normal(5, seed=1))
        assert kind(lambda a, b: a * b.conj(), aten.mul.Tensor, z, z + 1) == "value"
        assert kind(lambda a, b: (a.cdouble() * b).cfloat(), aten.mul.Tensor, z, z + 1) == "pass"
        to_e4m3 = lambda x: x.to(torch.float8_e4m3fn)  # noqa: E731
        assert kind(lambda x: to_e4m3(x.to(torch.float8_e5m2).float()), to_e4m3, normal(64)) == "value"

    def test_a_discontinuity_may_fall_either_way_only_within_rounding(self):
        def exact(x):
            return (x.double() * 10).floor().float()

        assert kind(exact, lambda x: (x * 10).floor(), torch.tensor([0.7, 0.9, 0.25])) == "pass"
        assert kind(lambda x: (x * 10).round(), lambda x: (x * 10).floor(), torch.tensor([0.27])) == "value"
        assert kind(lambda x: (x - 1e-7).floor(), aten.floor.default, torch.tensor([1.0])) == "value"

    def test_widening_does_not_change_the_function(self):
        assert kind(lambda x, y: x == y, aten.eq.Scalar, torch.tensor([0.1]), 0.1) == "pass"
        assert kind(lambda x, y: x.double() == y, aten.eq.Scalar, torch.tensor([0.1]), 0.1) == "value"
        assert kind(torch.nan_to_num, aten.nan_to_num.default, torch.tensor([math.inf]).half()) == "pass"
        assert kind(F.rms_norm, aten.rms_norm.default, normal(2, 4) * 1e-4, [4]) == "pass"

    def test_a_reference_keeps_its_upcasts_wide(self):
        def reference(x):
            return (x.float() + 1e8 - 1e8).to(x.dtype)

        verdict = difftest.compare(torch.clone, normal(4), like=reference)
        assert verdict.status == "pass"

    def test_a_reference_that_upcasts_does_not_bind_the_kernel_to(self):
        def reference(a, b, c):
            return (a.float() * b.float() - c.float()).half()

        a, b = normal(64).half(), normal(64, seed=1).half()
        assert kind(lambda a, b, c: a * b - c, reference, a, b, a * b * 1.1) == "pass"

    def test_a_reference_that_cannot_be_traced_says_so(self):
        verdict = difftest.compare(torch.exp, normal(4), like=lambda x: torch.from_numpy(np.exp(x.numpy())))
        assert verdict.status == "pass"
        assert "could not be traced" in str(verdict)
        assert kind(torch.expm1, lambda x: torch.from_numpy(np.exp(x.numpy())), normal(4)) == "value"

    def test_eagers_own_error_does_not_earn_a_pass_past_the_cap(self):
        args = torch.zeros(1).bfloat16(), 0, torch.zeros(4096).long(), torch.ones(4096).bfloat16()
        stalled = lambda *_: torch.tensor([256.0]).bfloat16()  # noqa: E731
        assert kind(stalled, aten.index_add.default, *args) in ("undecided", "value")
        assert kind(lambda *_: torch.tensor([4096.0]).bfloat16(), aten.index_add.default, *args) == "pass"

    def test_a_pass_states_both_errors_in_ulps(self):
        verdict = difftest.compare(lambda x: torch.exp2(x * math.log2(math.e)), normal(32), like=aten.exp.default)
        (row,) = verdict.accuracy
        assert verdict and row.eager_ulps <= 1 < row.backend_ulps < row.budget_ulps
        assert "ulps from float64" in str(verdict)


class TestOutputsThatAreNotUnique:
    def test_any_tied_index_passes_and_another_fails(self):
        x = torch.tensor([1.0, 5, 5, 2])
        assert kind(lambda *_: torch.tensor(2), aten.argmax.default, x) == "pass"
        assert kind(lambda *_: torch.tensor(3), aten.argmax.default, x) == "value"

    def test_topk_may_not_give_one_index_twice(self):
        assert kind(lambda *_: (torch.ones(2), torch.tensor([3, 1])), aten.topk.default, torch.ones(4), 2) == "pass"
        assert kind(lambda *_: (torch.ones(2), torch.tensor([3, 3])), aten.topk.default, torch.ones(4), 2) == "value"

    def test_undefined_casts_and_signed_overflow_are_undecided(self):
        cast = lambda x: x.to(torch.int8)  # noqa: E731
        assert kind(lambda x: torch.full((2,), 77).char(), cast, torch.tensor([math.nan, 300])) == "undecided"
        most = torch.tensor([2**31 - 1]).int()
        assert kind(lambda x, y: x.clone(), aten.add.Tensor, most, most.clone()) == "undecided"

    def test_uninitialised_memory_may_hold_anything(self):
        assert kind(lambda x: torch.full_like(x, 7), aten.empty_like.default, normal(3)) == "pass"

    def test_random_operators_are_judged_by_distribution(self):
        x = torch.ones(300)
        other_stream = lambda x: torch.from_numpy(np.random.default_rng().random(300, np.float32))  # noqa: E731
        assert kind(other_stream, aten.rand_like.default, x) == "pass"
        assert kind(lambda x: torch.rand_like(x) ** 2, aten.rand_like.default, x) == "value"
        assert kind(lambda x: torch.linspace(0, 1, 300), aten.rand_like.default, x) == "value"
        assert kind(lambda x, p, _: x * (torch.rand_like(x) > p), aten.dropout.default, x, 0.5, True) == "value"

    @pytest.mark.parametrize(("low", "high"), [(2**53 + 1, 2**53 + 3), (-(2**62) - 5, 2**62 + 5), (-3, 4)])
    def test_random_integers_are_placed_exactly(self, low, high):
        x, op = torch.zeros(300, dtype=torch.int64), aten.randint_like.low_dtype
        assert kind(torch.randint_like, op, x, low, high) == "pass"
        assert kind(lambda x, low, high: torch.full_like(x, high), op, x, low, high) == "value"
        assert kind(lambda x, low, high: torch.full_like(x, low), op, x, low, high) == "value"


class TestContract:
    def test_dtype_and_shape(self):
        assert kind(lambda x: x.double().neg(), aten.neg.default, normal(3)) == "dtype"
        assert kind(lambda x: x.neg()[None], aten.neg.default, normal(3)) == "shape"

    def test_mutation(self):
        x = normal(3)
        assert kind(lambda x: x.neg_().clone(), aten.neg.default, x) == "mutation"
        assert kind(lambda x: x.neg(), aten.neg_.default, x) == "mutation"
        assert torch.equal(x, normal(3))

    def test_running_statistics_must_be_updated(self):
        args = normal(4, 2), None, None, torch.zeros(2), torch.ones(2), True, 0.1, 1e-5
        forgetful = lambda x, w, b, mean, var, *rest: torch.native_batch_norm(x, w, b, None, None, *rest)  # noqa: E731
        assert kind(forgetful, aten.native_batch_norm.default, *args) == "mutation"
        assert kind(torch.native_batch_norm, aten.native_batch_norm.default, *args) == "pass"

    def test_aliasing(self):
        assert kind(lambda x: x, aten.clone.default, normal(3)) == "alias"
        assert kind(lambda x: x.t().clone(), aten.t.default, normal(2, 3)) == "alias"
        assert kind(lambda x, s: x.clone().view(s), aten.reshape.default, normal(2, 3), [6]) == "pass"

    def test_an_error_fails_and_a_refusal_is_unsupported(self):
        def raising(error):
            def kernel(x):
                raise error

            return kernel

        assert kind(raising(RuntimeError("oops")), aten.neg.default, normal(3)) == "error"
        assert kind(raising(NotImplementedError()), aten.neg.default, normal(3)) == "unsupported"
        assert kind(torch.mm, aten.mm.default, normal(2, 3), normal(2, 3)) == "invalid"


class TestMemory:
    def test_a_write_past_the_end_or_into_a_gap(self):
        assert kind(lambda x: (x.as_strided([4], [1]).zero_(), x)[1], aten.zero_.default, normal(3)) == "memory"
        assert kind(lambda x: (x.as_strided([5], [1]).zero_(), x)[1], aten.zero_.default, normal(6)[::2]) == "memory"

    def test_a_read_of_a_gap_that_would_hold_zeros(self):
        assert kind(lambda x: x.as_strided([5], [1]).sum(), aten.sum.default, normal(6)[::2]) == "memory"

    def test_an_unwritten_output_cannot_pass_on_zeros(self):
        assert kind(lambda x: torch.empty_like(x), aten.zeros_like.default, normal(4096)) in (
            "memory",
            "value",
            "nonfinite",
        )


class TestState:
    def test_a_cache_keyed_on_the_tensor(self):
        def kernel(x):
            if not hasattr(x, "memo"):
                x.memo = -x
            return x.memo.clone()

        assert kind(kernel, aten.neg.default, normal(3)) == "nondeterminism"

    def test_one_buffer_for_every_call(self):
        buffer = torch.empty(3)
        assert kind(lambda x: torch.neg(x, out=buffer), aten.neg.default, normal(3)) == "nondeterminism"


def exp_with(backward):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.exp()

        @staticmethod
        def backward(ctx, upstream):
            return backward(upstream, *ctx.saved_tensors)

    return Exp.apply


class TestGradients:
    def test_a_backward_that_ignores_its_upstream(self):
        x = normal(5).requires_grad_()
        assert kind(exp_with(lambda up, x: x.exp()), aten.exp.default, x) == "gradient"
        assert kind(exp_with(lambda up, x: up * x.exp()), aten.exp.default, x) == "pass"
        assert (
            kind(exp_with(lambda up, x: up * x.exp() * 1.001), aten.exp.default, x, slack={"gradients": 1e4}) == "pass"
        )
        assert x.grad is None

    def test_a_backward_that_needs_a_contiguous_upstream(self, tmp_path):
        kernel = exp_with(lambda up, x: (up.view(-1) * x.exp().flatten()).view(x.shape))
        with pytest.raises(difftest.Mismatch, match="its backward raises"):
            difftest.check(kernel, like=aten.exp.default, dtypes=["float32"], out=tmp_path)


class TestRelations:
    def test_a_kernel_that_is_wrong_only_on_dense_inputs(self):
        verdict = difftest.compare(
            lambda x: x * (2 if x.is_contiguous() else -1), normal(6)[::2], like=aten.neg.default
        )
        assert (verdict.status, verdict.evidence.relation) == ("fail", "on_dense_copies")

    @pytest.mark.parametrize(
        ("relation", "op", "args"),
        [
            ("with_batch_permuted", aten.mm.default, (normal(3, 2), normal(2, 2))),
            ("with_numpy", aten.exp.default, (normal(1),)),
            ("out_of_place", aten.exp_.default, (normal(3),)),
            (
                "as_matrix_product",
                aten.convolution.default,
                (normal(1, 4, 3), normal(4, 2, 1), None, [1], [0], [1], False, [0], 2),
            ),
            (
                "group_by_group",
                aten.convolution.default,
                (normal(1, 4, 3), normal(4, 2, 2), None, [1], [0], [1], False, [0], 2),
            ),
        ],
    )
    def test_eager_passes_each_and_fails_when_the_two_sides_differ(self, relation, op, args, monkeypatch):
        assert difftest.compare(op, *args, backend="eager").status == "pass"
        right = getattr(relations, relation)
        wrong = lambda *given, **more: right(*given, **more).add_(1)  # noqa: E731
        wrong.__name__ = relation
        monkeypatch.setattr(relations, relation, wrong)
        assert difftest.compare(op, *args, backend="eager").evidence.relation == relation


class TestTolerances:
    def test_flat_tolerances_and_slack(self):
        close = lambda x: x.exp() * 1.0001  # noqa: E731
        assert kind(close, aten.exp.default, normal(4)) == "value"
        assert kind(close, aten.exp.default, normal(4), rtol=1e-3) == "pass"
        assert kind(close, aten.exp.default, normal(4), rtol=1e-5) == "value"
        assert kind(close, aten.exp.default, normal(4), slack=1000) == "pass"
        assert "tolerances: slack 1000" in str(difftest.compare(close, normal(4), like=aten.exp.default, slack=1000))

    def test_the_users_own_oracle(self):
        signs = lambda actual, expected: torch.equal(actual.sign(), expected.sign())  # noqa: E731
        assert kind(lambda x: -2 * x, aten.neg.default, normal(4), oracle=signs) == "pass"
        assert kind(torch.clone, aten.neg.default, normal(4), oracle=signs) == "value"

    def test_strict(self):
        reordered = lambda x: x.t().contiguous().t().neg()  # noqa: E731
        assert kind(reordered, aten.neg.default, normal(2, 3)) == "pass"
        assert kind(reordered, aten.neg.default, normal(2, 3), strict=True) == "shape"
        assert kind(lambda x: 0 - x, aten.neg.default, torch.zeros(2)) == "pass"
        assert kind(lambda x: 0 - x, aten.neg.default, torch.zeros(2), strict=True) == "value"
        wobbly = lambda x: x.exp() * (1 + 1.2e-7 * torch.randint(2, x.shape))  # noqa: E731
        assert kind(wobbly, aten.exp.default, normal(64)) == "pass"
        assert kind(wobbly, aten.exp.default, normal(64), strict=["reruns"]) == "nondeterminism"

    def test_values(self, tmp_path):
        def sloppy(x):
            return x.nan_to_num(0.0).masked_fill(x.abs() < torch.finfo(x.dtype).tiny, 0).neg()

        options = {"like": aten.neg.default, "dtypes": ["float32"], "cases": 30, "out": tmp_path}
        for values in (None, "finite", "no-subnormals"):
            with pytest.raises(difftest.Mismatch):
                difftest.check(sloppy, values=values, **options)
        difftest.check(sloppy, values=["finite", "no-subnormals"], **options)

    def test_a_wrong_name_is_refused(self):
        with pytest.raises(difftest.UsageError, match="Did you mean tf32"):
            difftest.compare(torch.neg, normal(2), like=aten.neg.default, precision="tf33")


def test_only_a_pass_is_true():
    assert [bool(Verdict(status)) for status in ("pass", "fail", "undecided", "unsupported")] == [
        True,
        False,
        False,
        False,
    ]
