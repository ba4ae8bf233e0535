"""Each axis along which bugs hide is reached within a stated number of seeded draws.

A limit is about eight times the mean wait, so that a change which only reshuffles the draws passes.
"""

import math
import random
from dataclasses import dataclass

import pytest
import torch

from difftest.core import dtypes
from difftest.core.case import Case, InputRef
from difftest.core.record import TensorSpec
from difftest.semantics import operators
from difftest.strategies import rules
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Scope
from difftest.strategies.tensor import values

SEEDS = range(3)
FLOAT32 = torch.finfo(torch.float32)


@dataclass
class Drawn:
    """One check. Indexing gives an argument, and for a tensor its values."""

    case: Case
    recipe: values.Recipe

    def input(self, name="self"):
        return self.case.inputs[self.argument(name).index]

    def argument(self, name):
        return operators.named_arguments(self.case.calls[0])[name]

    def __getitem__(self, name):
        found = self.argument(name)
        return values.fill(self.case, self.recipe)[found.index] if isinstance(found, InputRef) else found


def stream(op, seed, count, dtype=None, recorded=None):
    op, rng = f"aten.{op}", random.Random(seed)
    scope = Scope(dtypes=(dtype,)) if dtype else Scope()
    for _ in range(count):
        case = rules.apply(op, Choices(rng.randrange), scope, rules.accepted_dtypes(op), recorded)
        yield Drawn(case, values.Recipe(rng.choice(values.POOL), rng.randrange(2**32)))


def assert_found(op, within, wanted, **options):
    for seed in SEEDS:
        assert any(map(wanted, stream(op, seed, within, **options))), f"not in {within} draws of seed {seed}"


def table(rows):
    return pytest.mark.parametrize("row", rows.values(), ids=rows.keys())


def one_long_axis(sizes):
    return len(sizes) > 1 and max(sizes) > 2000 and sorted(sizes)[-2] < 10


@table(
    {
        "0": (200, lambda sizes: 0 in sizes),
        "1": (40, lambda sizes: 1 in sizes),
        "rank 0": (200, lambda sizes: sizes == ()),
        "one row": (300, lambda sizes: len(sizes) == 2 and sizes[0] == 1 < sizes[1]),
        "one long axis": (150, one_long_axis),
        **{
            f"width {width}": (600, lambda sizes, width=width: width in sizes)
            for width in (7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129)
        },
    }
)
def test_sizes(row):
    within, wanted = row
    assert_found("sum.dim_IntList", within, lambda drawn: wanted(drawn.input().sizes))


@pytest.mark.parametrize("op", ["cat.default", "stack.default"])
def test_long_tensor_lists(op):
    assert_found(op, 150, lambda drawn: len(drawn["tensors"]) > 64)


def test_the_recorded_size_itself():
    recorded = {"self": TensorSpec(torch.float16, (12, 197), (197, 1)), "dim": -1, "half_to_float": False}
    assert_found("_softmax.default", 150, lambda drawn: drawn.input().sizes == (12, 197), recorded=recorded)


def test_a_record_keeps_its_rank_and_ties_at_other_sizes():
    recorded = {"self": TensorSpec(torch.float16, (1, 512, 512), (0, 512, 1))}
    sizes = {drawn.input().sizes for drawn in stream("tril.default", 0, 50, recorded=recorded)}
    assert all(len(shape) == 3 and shape[0] == 1 for shape in sizes)
    assert len({shape for shape in sizes if shape[1] == shape[2]}) > 5


@table(
    {
        "zero-stride": ("zero-stride", 100),
        "transposed": ("transposed", 100),
        "stepped": ("stepped", 100),
        "offset": ("offset", 150),
        "channels-last": ("channels-last", 400),
        "overlapping": ("overlapping", 200),
    }
)
def test_layouts(row):
    layout, within = row
    assert_found("exp.default", within, lambda drawn: layout in drawn.input().layouts)


def test_one_tensor_passed_twice():
    assert_found("mul.Tensor", 400, lambda drawn: drawn.argument("self") == drawn.argument("other"))


def test_a_strided_out():
    assert_found("add.out", 100, lambda drawn: "stepped" in drawn.input("out").layouts)


def only_nan_at(x, place):
    return x.numel() > 8 and x.isnan().sum() == 1 and x.flatten()[place].isnan()


def has_zeros(x, negative):
    return ((x == 0) & (x.signbit() == negative)).any()


@table(
    {
        "NaN first": (2000, lambda x: only_nan_at(x, 0)),
        "NaN last": (2500, lambda x: only_nan_at(x, -1)),
        "NaN between": (600, lambda x: x.isnan().sum() == 1 and x.flatten()[1:-1].isnan().any()),
        "infinity": (150, lambda x: x.isposinf().any()),
        "minus infinity": (150, lambda x: x.isneginf().any()),
        "both zeros": (200, lambda x: has_zeros(x, True) and has_zeros(x, False)),
        "subnormals": (300, lambda x: ((x != 0) & (x.abs() < FLOAT32.tiny)).any()),
        "ties": (400, lambda x: x.numel() > 8 and len(x.unique()) < x.numel() / 2 and (x % 1 == 0).all()),
        "halves": (150, lambda x: (x.abs() % 1 == 0.5).any()),
        "exp overflows": (500, lambda x: ((x > 89) & (x < 120)).any() and x.abs().max() < 200),
        "the largest": (1000, lambda x: (x.abs() == FLOAT32.max).any()),
        "large mean": (400, lambda x: x.numel() > 8 and x.mean().abs() > 500 and 0 < x.std() < 2),
        "tiny variance": (600, lambda x: x.numel() > 8 and 0.5 < x.mean() < 2 and 0 < x.var() < 1e-5),
    }
)
def test_floats(row):
    within, wanted = row
    assert_found("exp.default", within, lambda drawn: wanted(drawn["self"]), dtype=torch.float32)


def test_a_value_equal_to_a_scalar_argument():
    def wanted(drawn):
        return 0 < abs(drawn["other"]) < math.inf and (drawn["self"] == drawn["other"]).any()

    assert_found("ge.Scalar", 500, wanted, dtype=torch.float32)


def test_most_value_sets_are_finite_and_distinct():
    sets = [drawn["self"] for drawn in stream("exp.default", 0, 300, dtype=torch.float32)]
    plain = [x for x in sets if x.isfinite().all() and len(x.unique()) > x.numel() // 2]
    assert len(plain) > len(sets) // 2


@pytest.mark.parametrize("dtype", dtypes.INTEGERS, ids=dtypes.name)
@pytest.mark.parametrize("end", ["min", "max"])
def test_integer_ends(dtype, end):
    value = getattr(torch.iinfo(dtype), end)
    assert_found("clone.default", 150, lambda drawn: (drawn["self"] == value).any(), dtype=dtype)


@table(
    {
        "beyond 2^24": (200, lambda x: ((x > 2**24) & (x < 2**25) & (x % 2 == 1)).any()),
        "beyond 2^53": (200, lambda x: ((x > 2**53) & (x < 2**54) & (x % 2 == 1)).any()),
        "negative": (20, lambda x: (x < 0).any()),
    }
)
def test_integers(row):
    within, wanted = row
    assert_found("clone.default", within, lambda drawn: wanted(drawn["self"]), dtype=torch.int64)


@table(
    {
        "repeated": (20, lambda index, size: 1 < len(index.unique()) < len(index)),
        "unsorted": (20, lambda index, size: (index.diff() < 0).any()),
        "negative": (20, lambda index, size: (index < 0).any()),
        "last": (150, lambda index, size: size > 8 and (index == size - 1).any()),
    }
)
def test_indices(row):
    within, wanted = row
    assert_found("take.default", within, lambda drawn: wanted(drawn["index"].flatten(), drawn.input().elements))


@pytest.mark.parametrize("op", ["mul.Tensor", "amax.default", "_softmax.default", "_to_copy.default"])
def test_every_dtype_that_eager_accepts(op):
    def accepts(dtype):
        x = torch.ones(2, 2, dtype=dtype)
        try:
            operators.resolve(f"aten.{op}")(x, *{"mul.Tensor": [x], "_softmax.default": [0, False]}.get(op, []))
        except RuntimeError:
            return False
        return True

    for seed in SEEDS:
        seen = {drawn.case.inputs[0].dtype for drawn in stream(op, seed, 300)}
        assert seen == set(filter(accepts, dtypes.ALL))


def test_mixed_dtypes():
    assert_found("maximum.default", 50, lambda drawn: drawn.input().dtype is not drawn.input("other").dtype)


@pytest.mark.parametrize("dtype", dtypes.FLOAT8, ids=dtypes.name)
def test_casts_to_float8(dtype):
    assert_found("_to_copy.default", 200, lambda drawn: drawn["dtype"] is dtype)


@table(
    {
        "set": ("clamp.default", "min", 10, lambda value: value is not None),
        "unset": ("clamp.default", "min", 50, lambda value: value is None),
        "0": ("mul.Scalar", "other", 100, lambda value: value == 0),
        "1": ("mul.Scalar", "other", 100, lambda value: value == 1),
        "negative": ("mul.Scalar", "other", 50, lambda value: value < 0),
        "fractional": ("mul.Scalar", "other", 40, lambda value: value % 1 > 0),
        "tiny": ("mul.Scalar", "other", 400, lambda value: 0 < value < 1e-6),
        "infinite": ("masked_fill.Scalar", "value", 250, lambda value: value == -math.inf),
        "a number for a tensor": ("add.Tensor", "other", 50, lambda value: isinstance(value, int | float)),
        "negative dim": ("cumsum.default", "dim", 20, lambda value: value < 0),
        "negative dims": ("amax.default", "dim", 30, lambda value: any(dim < 0 for dim in value)),
    }
)
def test_arguments(row):
    op, name, within, wanted = row
    assert_found(op, within, lambda drawn: wanted(drawn.argument(name)))
