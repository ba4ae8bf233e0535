"""What `check` covers on purpose, what it remembers, and what it tells the author."""

import contextlib
import runpy

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

import difftest
from difftest.core.case import Input
from difftest.engine.sampling import work
from difftest.strategies import cases, examples, tensors
from difftest.strategies.draw import Scope
from difftest.strategies.tensor import values

NEG = torch.ops.aten.neg.default
PLAIN = {"dtypes": "float32", "gradients": False}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def profile(**options):
    settings.register_profile("this test", **options)
    settings.load_profile("this test")
    try:
        yield
    finally:
        settings.load_profile("difftest-tests")


def mismatch_of(*args, **options):
    with pytest.raises(difftest.Mismatch) as caught:
        difftest.check(*args, **options)
    return caught.value


def calls_of(**options):
    seen = []
    difftest.check(lambda x: (seen.append((x.shape, x.stride())), -x)[1], like=NEG, **PLAIN | options)
    return seen


@pytest.mark.exhaustive
def test_a_default_search_meets_pairs_of_conditions_and_real_sizes():
    seen = []

    def kernel(x):
        if x.dim() > 1:
            seen.append((x.numel() // max(x.shape[-1], 1), *x.shape[-2:], x.is_contiguous() and x.storage_offset() % 4))
        return -x

    summary = difftest.check(kernel, like=NEG, **PLAIN)
    assert any(min(m, n) > 64 and m % 16 and n % 16 for _, m, n, _ in seen)
    assert any(rows == 1 and n >= 4096 for rows, _, n, _ in seen)
    assert any(rows > 1 and n > 30_000 for rows, _, n, _ in seen)
    assert any(unaligned and n >= 1024 and n % 16 == 0 for _, _, n, unaligned in seen)
    assert summary.judged == sum(summary.sizes.values()) == summary.dtypes["float32"] > 2 * summary.signatures > 400
    assert "all 240 cases were run" in str(summary) and "gradients none judged" in str(summary)


@pytest.mark.exhaustive
def test_a_default_search_of_a_product_meets_grids_of_many_tiles_and_sums_that_split_unevenly():
    seen = []
    difftest.check(lambda a, b: (seen.append((*a.shape, b.shape[1])), a @ b)[1], like="aten.mm.default", **PLAIN)
    assert any(m > 512 and n > 64 for m, _, n in seen) and any(n > 512 and m > 64 for m, _, n in seen)
    assert any(k > 1024 and k % 32 == 0 and k % 128 for _, k, _ in seen)


def test_a_search_for_a_time_ends_at_its_first_finding():
    assert mismatch_of(lambda x: x, like=NEG, time=600, **PLAIN).summary.stopped == "at the first finding"


def test_indices_into_a_long_table_meet_the_edges_of_its_blocks():
    item = Input("ids", torch.int64, (400,), (1,), 0, 0, bounds=(0, 49_999))
    ids = values.elements(item, "ordinary", np.random.default_rng(0))
    assert ids.min() >= 0 and ids.max() == 49_999
    assert {1023, 0, 1} <= set((ids[ids > 1] % 1024).tolist()) and len(set((ids % 16).tolist())) == 16


def test_a_reference_that_squares_a_size_is_not_run_at_a_vocabulary():
    def estimate(function):
        case, _ = examples.case_of(difftest.core.case.Function.of(function), [torch.ones(5)], {})
        generator = examples.FromExamples("f", Scope(gradients=False), lambda: [case])
        return work.estimate(generator, generator.replay(({"size 5": 50_000},)), torch.device("cpu"))

    assert estimate(lambda x: x + 1) < 200_000 and estimate(lambda x: (x[:, None] - x).sum(0)) > 50_000**2


def test_a_reference_that_refuses_the_probes_is_taken_to_join_its_sizes():
    def in_threes(x, y):
        return x.view(3, -1, 1) * y

    case, _ = examples.case_of(difftest.core.case.Function.of(in_threes), [torch.ones(15), torch.ones(7)], {})
    generator = examples.FromExamples("f", Scope(gradients=False), lambda: [case])
    drawn = generator.replay(({"size 15": 2049, "size 7": 768},))
    assert work.estimate(generator, drawn, torch.device("cpu")) >= 2049 * 768


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x, backward):
        context.rule = backward
        return x * 2

    @staticmethod
    def backward(context, upstream):
        return context.rule(upstream), None


def doubled(x):
    return x * 2


def assumes_a_dense_upstream(x):
    return Doubling.apply(x, lambda g: (g if 0 in g.stride() else g.as_strided(g.shape, g.contiguous().stride())) * 2)


def overwrites_its_upstream(x):
    return Doubling.apply(x, lambda g: g * 2 if 0 in g.stride() else g.mul_(2))


@pytest.mark.parametrize(
    ("kernel", "said"),
    [(assumes_a_dense_upstream, "the upstream gradient is"), (overwrites_its_upstream, "overwrites the upstream")],
)
def test_the_upstream_gradient_has_layouts_and_must_be_left_alone(kernel, said):
    mismatch = mismatch_of(kernel, like=doubled, inputs=[(torch.ones(2, 3),)], dtypes="float32")
    assert said in str(mismatch)
    with pytest.raises(AssertionError):
        runpy.run_path(str(mismatch.reproducer), run_name="__main__")


def test_clobbering_the_upstream_gradient_excuses_only_that():
    options = {"like": doubled, "inputs": [(torch.ones(2, requires_grad=True),)], "clobbers": "upstream", "cases": 4}
    assert difftest.check(overwrites_its_upstream, **options).gradients["x"]
    assert mismatch_of(lambda x: Doubling.apply(x, lambda g: g.mul_(3)), **options).kind == "gradient"


def test_a_kernel_that_keeps_a_plan_by_shape_is_shown_with_its_earlier_call():
    was_dense = {}

    def kernel(x):
        # It is right on what it has planned for, and it plans only for shapes that a search seldom repeats.
        stale = x.numel() > 6 and was_dense.setdefault(x.shape, x.is_contiguous()) != x.is_contiguous()
        return x if stale else -x

    assert "after a call with" in str(mismatch_of(kernel, like=lambda x: -x, inputs=[(torch.ones(3, 5, 2),)], **PLAIN))


def wrong_when_long(seen):
    def kernel(x):
        seen.append(x.clone())
        return x.neg() + (x.numel() > 2)

    return kernel


@pytest.mark.parametrize("inputs", [None, tensors("N", dtypes="float32", values="ordinary")], ids=["rule", "strategy"])
def test_a_past_failure_is_the_first_call_until_it_is_mended(inputs):
    database, seen = InMemoryExampleDatabase(), []
    with profile(database=database):
        first = mismatch_of(wrong_when_long([]), like=NEG, inputs=inputs, **PLAIN)
        again = mismatch_of(wrong_when_long(seen), like=NEG, inputs=inputs, seed=5, **PLAIN)
        assert seen[0].numel() in (3, 4) and str(seen[0].tolist()) in str(first)
        assert str(again).splitlines()[:4] == str(first).splitlines()[:4]
        stored = sum(map(len, database.data.values()))
        mended = lambda x: -x  # noqa: E731
        mended.__name__, mended.__qualname__ = "kernel", wrong_when_long([]).__qualname__
        difftest.check(mended, like=NEG, inputs=inputs, cases=2, **PLAIN)
    assert sum(map(len, database.data.values())) < stored


def test_a_past_failure_that_is_now_ruled_out_or_unreadable_is_dropped():
    database = InMemoryExampleDatabase()
    with profile(database=database):
        mismatch_of(wrong_when_long([]), like=NEG, **PLAIN)
        database.save(next(iter(database.data)), b"{rubbish")
        difftest.check(wrong_when_long([]), like=NEG, where=lambda x: x.numel() < 3, cases=2, **PLAIN)
    assert not any(database.data.values())


def test_the_profile_and_the_seed_decide_the_calls(monkeypatch):
    with profile(max_examples=2):
        usual = calls_of()
        assert "all 5 cases" in difftest.check(torch.neg, like=NEG).stopped
    assert usual == calls_of(cases=5, seed=0) != calls_of(cases=5, seed=7)
    monkeypatch.setattr("hypothesis.core.global_force_seed", 7)  # as --hypothesis-seed does
    assert calls_of(cases=5) == calls_of(cases=5, seed=7)
    with profile(phases=[Phase.generate]):
        assert "not reduced" in str(mismatch_of(wrong_when_long([]), like=NEG))


def test_it_works_inside_a_users_own_given_test():
    @settings(max_examples=2, deadline=None)
    @given(st.integers(1, 9))
    def test(size):
        assert difftest.check(torch.neg, like=NEG, sizes=[size], cases=2).judged
        assert difftest.check(torch.neg, like=NEG, inputs=tensors(size), cases=2).judged

    test()


def two_faults(x):
    return x.neg().double() if x.dtype is torch.float16 else x.neg() + (x.numel() > 2)


@pytest.mark.parametrize(
    "inputs", [None, tensors("N", dtypes=["float32", "float16"], values="ordinary")], ids=["rule", "strategy"]
)
def test_all_findings_are_reported_and_known_ones_are_not(inputs, capsys):
    options = {"like": NEG, "inputs": inputs, "dtypes": ["float32", "float16"], "cases": 20, "gradients": False}
    mismatch = mismatch_of(two_faults, findings="all", **options)
    kinds = {finding.kind: finding for finding in mismatch.findings}
    assert set(kinds) == {"dtype", "value"} and mismatch.summary.counts["fail"] > 1
    assert "difftest: found a failure (value), and is reducing it: output" in capsys.readouterr().err
    assert mismatch_of(two_faults, known=kinds["value"].reproducer.parent, **options).kind == "dtype"


def test_a_corpus_adds_to_a_strategy(tmp_path):
    with difftest.record(tmp_path / "mine", functions=[doubled]):
        doubled(torch.ones(3, 2))
    options = {"like": doubled, "inputs": tensors(4), "cases": 3}
    difftest.check(lambda x: x * 2 * x.dim(), **options)
    mismatch_of(lambda x: x * 2 * x.dim(), corpus=tmp_path / "mine", **options)


def test_limits_bind_the_search_and_the_reducer():
    seen = []

    def kernel(a, b):
        seen.append((*a.shape, b.shape[1]))
        return a @ b + (len(seen) > 30)

    limits = {"sizes": {"self": (None, range(48, 500, 48)), "mat2": ([5, 7],)}, "max_elements": 2000}
    mismatch = mismatch_of(kernel, like=torch.ops.aten.mm.default, **limits, **PLAIN)
    assert all(k % 48 == 0 and n in (5, 7) and max(m, n) * k <= 2000 for m, k, n in seen)
    assert len({k for _, k, _ in seen}) > 2 and "float32[1, 48]" in str(mismatch)


def test_where_is_asked_before_anything_is_allocated():
    def where(x):
        assert x.is_meta or not x.numel()
        return x.dim() == 1 and len(x) == 4096

    asked = []
    assert {shape for shape, _ in calls_of(where=lambda x: asked.append(x.is_meta) or where(x), cases=1)} == {(4096,)}
    assert all(asked)
    assert calls_of(where=lambda x: bool(x.sum() > 2), cases=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": {"slef": (4,)}}, "Did you mean self"),
        ({"sizes": {"self": 4}}, "needs a tuple"),
        ({"sizes": range(0)}, "whole numbers"),
        ({"max_elements": 0}, "1 or more"),
        ({"findings": "every"}, '"first" or "all"'),
    ],
)
def test_wrong_usage_names_its_cause(options, message):
    with pytest.raises(difftest.UsageError, match=message):
        difftest.check(torch.neg, like=NEG, **options)


@pytest.mark.slow
def test_pytest_shows_the_summary_and_hypothesis_statistics(pytester):
    pytester.makepyfile("""
        import difftest, torch

        def only_float32(x):
            if x.dtype is not torch.float32:
                raise NotImplementedError("float32 only")
            return -x

        def test_kernel():
            difftest.check(only_float32, like=torch.ops.aten.neg.default, cases=4)
    """)
    result = pytester.runpytest_subprocess("--hypothesis-show-statistics", "-p", "no:cacheprovider")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*%, dtype float32", "*on only_float32: * judged, * refused", "*refused*float32 only"])


def test_a_strategy_may_give_sequences_of_sizes():
    sizes, sequences = [], cases(NEG, dtypes="float32", layouts="contiguous", dynamic=True)
    difftest.check(lambda x: (sizes.append(x.shape), -x)[1], like=NEG, inputs=sequences, cases=1)
    assert len(set(sizes)) > 1
    with pytest.raises(difftest.UsageError, match="dynamic backend"):
        difftest.check(NEG, backend="compiled", inputs=sequences)


def test_an_examples_ignored_targets_stay_ignored_and_the_others_index_the_classes():
    loss, targets = torch.nn.functional.cross_entropy, set()
    example = torch.ones(3, 10), torch.tensor([9, -100, 0])
    options = {"like": lambda x, y: loss(x, y, reduction="sum"), "sizes": range(1, 300), "cases": 12, **PLAIN}
    kernel = lambda x, y: (targets.update(y.tolist()), loss(x, y, reduction="sum"))[1]  # noqa: E731
    assert not difftest.check(kernel, inputs=[example], **options).counts["invalid"]
    assert {target for target in targets if target < 0} == {-100} and max(targets) > 9
