"""The public strategies, as a user's own `@given` tests meet them."""

import re

import pytest
import torch
from hypothesis import Phase, find, given, seed, settings
from hypothesis import strategies as st

import difftest
from difftest.strategies import cases, programs, tensors

SHRINKING = settings(database=None, derandomize=True, max_examples=300, phases=[Phase.generate, Phase.shrink])


def drawn(strategy, count=40, **options):
    found = []

    @seed(0)
    @settings(max_examples=count, deadline=None, **options)
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


def rebuilt(text):
    return eval(text, {"torch": torch, "difftest": difftest})


def assert_alike(a, b):
    assert (a.dtype, a.shape, a.requires_grad) == (b.dtype, b.shape, b.requires_grad)
    assert not a.numel() or (a.stride(), a.storage_offset()) == (b.stride(), b.storage_offset())
    wide = torch.complex128
    torch.testing.assert_close(a.detach().to(wide), b.detach().to(wide), rtol=0, atol=0, equal_nan=True)


def test_equal_names_are_equal_sizes_within_an_example():
    pairs = drawn(st.tuples(tensors(("B", 3, "H")), tensors((None, st.sampled_from([4, 8]), "H"))))
    assert all(x.shape[2] == y.shape[2] and x.shape[1] == 3 and y.shape[1] in (4, 8) for x, y in pairs)
    assert len({x.shape[2] for x, _ in pairs}) > 3 and any(x.shape[0] != y.shape[0] for x, y in pairs)


@pytest.mark.parametrize(
    ("dtypes", "low", "high"),
    [(["float16", "bfloat16", "float8_e4m3fn"], 0.1, 0.7), (["int8", "int64", "float64"], -2.5, None)],
)
def test_bounds_hold_exactly_in_every_dtype(dtypes, low, high):
    found = [x.double() for x in drawn(tensors((3, 5), dtypes=dtypes, min_value=low, max_value=high))]
    assert all((x >= low).all() and (high is None or (x <= high).all()) for x in found)
    assert len(torch.cat(found).unique()) > 20


def test_elements_dtypes_and_gradients_may_be_strategies():
    kinds = st.sampled_from([torch.float16, "int32"])
    found = drawn(tensors(4, dtypes=kinds, elements=st.sampled_from([2, 5]), requires_grad=st.booleans()))
    assert {value for x in found for value in x.tolist()} == {2, 5}
    assert {(x.dtype, x.requires_grad) for x in found} == {
        (torch.float16, True),
        (torch.float16, False),
        (torch.int32, False),
    }


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tensors((2, -1)), "not -1"),
        (lambda: tensors((2.5,)), "not 2.5"),
        (lambda: tensors(dtypes=[]), "one or more"),
        (lambda: tensors(dtypes=3), "not 3"),
        (lambda: tensors(layouts=3), "not the name of a layout"),
        (lambda: tensors(min_value=2, max_value=1), "has no value from"),
        (lambda: tensors(dtypes="int8", min_value=0.2, max_value=0.8), "int8 has no value"),
        (lambda: tensors(min_value="0"), "real number"),
        (lambda: tensors(elements=[1]), "takes a strategy"),
        (lambda: tensors(elements=st.just(1), min_value=0), "cannot go with"),
        (lambda: tensors(dtypes="int32", requires_grad=True), "cannot go with int32"),
        (lambda: tensors(device="gpu"), "is no device"),
        (lambda: tensors(model="resnet_50"), "unknown model"),
        (lambda: cases("aten.neg.default", dtypes="int8", gradients=True), "floating-point"),
        (lambda: programs(max_calls=1), "min_calls"),
    ],
)
def test_a_bad_argument_is_an_error_at_once(make, message):
    with pytest.raises(difftest.UsageError, match=message):
        make()


def test_values_shrink_to_the_one_element_that_matters():
    x = find(tensors((4, 4), dtypes="float32", values="ordinary"), lambda x: bool(x.max() > 1.5), settings=SHRINKING)
    (odd,) = x[x != 1].tolist()
    assert odd == int(odd)


def test_shrinking_keeps_the_class_that_was_asked_for():
    assert (find(tensors(6, values="negative"), lambda x: True, settings=SHRINKING) < 0).all()


def test_a_falsifying_tensor_prints_as_code_that_rebuilds_its_strides():
    seen = []

    @settings(SHRINKING, deadline=None)
    @given(tensors((2, 3), requires_grad=True))
    def test(x):
        seen.append(x)
        assert x.is_contiguous()

    with pytest.raises(AssertionError) as caught:
        test()
    (text,) = re.findall(r"x=(.*),", "\n".join(caught.value.__notes__))
    assert_alike(rebuilt(text), seen[-1])


def test_an_example_prints_as_code_that_rebuilds_it():
    strategy = cases("aten.add.Tensor", dtypes=["float16", "complex64", "bool"])
    found = [example for example in drawn(strategy, 70, backend="difftest") if example._case.elements < 200]
    assert any(":=" in repr(example) for example in found) and any("torch.nan" in repr(example) for example in found)
    for example in found:
        (args, kwargs), (again, keywords) = example.arguments(), rebuilt(repr(example)).arguments()
        assert repr(kwargs) == repr(keywords) and (args[0] is args[1]) == (again[0] is again[1])
        for a, b in zip(args, again, strict=True):
            if torch.is_tensor(a):
                assert_alike(a, b)


def test_the_uniform_backend_repeats_few_signatures():
    found = drawn(cases("aten.mm.default", values="ordinary"), 60, backend="difftest")
    assert len({example._case for example in found}) > 55


def test_a_dynamic_example_is_one_call_at_several_sizes_with_gradients():
    for sequence in drawn(cases("aten.mm.default", dtypes="float32", dynamic=True, gradients=True), 8):
        calls = [example.arguments()[0] for example in sequence]
        assert len({tuple((x.shape, x.stride()) for x in call) for call in calls}) == len(calls) > 1
        assert all(example(torch.mm).requires_grad for example in sequence)


def test_a_program_runs_and_prints_as_code_that_rebuilds_it():
    for program in drawn(programs(["add.Tensor", "relu", "sum"], min_calls=3, dtypes="float32"), 6):
        again = rebuilt(repr(program))
        assert program.source.count("torch.ops.aten.") >= 3
        torch.testing.assert_close(again(again.function), program(program.function), equal_nan=True)


def test_shapes_start_from_a_recording(tmp_path):
    with difftest.record(tmp_path):
        torch.ones(37, 19).t().relu()
    found = drawn(tensors(corpus=tmp_path), 20)
    assert all(x.dim() == 2 for x in found) and ((19, 37), (1, 19)) in {(x.shape, x.stride()) for x in found}


def test_masked_values_hide_a_whole_tile_and_never_a_whole_row():
    found = drawn(tensors((2, 100), values="masked", layouts="contiguous"), 12, backend="difftest")
    assert any((x[:, :64] == -torch.inf).all(1).any() for x in found)
    assert sum(bool(x.isfinite().any(1).all()) for x in found) > 6
