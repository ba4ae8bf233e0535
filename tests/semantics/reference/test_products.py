"""Products with no float64 kernel are held to their definitions, and `flex_attention` to the steps that eager runs."""

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import difftest
from difftest.semantics.own_operators import OWN_OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore")
aten = torch.ops.aten


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def levels(*shape):
    return torch.randint(16, shape, generator=torch.Generator().manual_seed(0), dtype=torch.int32)


def eight_bit(*shape):
    return normal(*shape).to(torch.float8_e4m3fn)


OFFSETS = torch.tensor([8, 8, 16], dtype=torch.int32)
PACKED = aten._convert_weight_to_int4pack_for_cpu(levels(80, 64), 1)
CALLS = {
    "int8": (aten._weight_int8pack_mm.default, normal(3, 32), levels(5, 32).to(torch.int8) - 8, normal(5)),
    "int4": (aten._weight_int4pack_mm_for_cpu.default, normal(3, 64), PACKED, 32, normal(2, 80, 2)),
    "groups of rows": (aten._grouped_mm.default, normal(16, 8), normal(3, 8, 4), OFFSETS),
    "groups of columns": (aten._grouped_mm.default, normal(3, 5, 8), normal(8, 16), OFFSETS),
    "groups of terms": (aten._grouped_mm.default, normal(5, 16), normal(16, 4), OFFSETS),
    "scaled": (
        *(aten._scaled_mm.default, eight_bit(3, 16), eight_bit(16, 16).t(), torch.tensor(0.3), torch.tensor(2.0)),
        *(None, None, torch.float32),
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_product_is_compared_with_its_definition_in_float64(name):
    op, *args = CALLS[name]
    verdict = difftest.compare(op, *args, backend="eager")
    assert (verdict.status, verdict.notes) == ("pass", ()), verdict
    assert verdict.accuracy[0].eager_ulps > 0
    assert difftest.compare(lambda *given: op(*given) * 1.001, *args, like=op).status == "fail"


def windowed(query, key, value, slopes, window=5):
    blocks = create_block_mask(lambda b, h, q, k: (q >= k) & (q - k < window), None, None, 20, 20, "cpu")
    return flex_attention(query, key, value, lambda s, b, h, q, k: s + slopes[h] * (k - q), blocks, enable_gqa=True)


@pytest.mark.slow
def test_a_function_that_calls_flex_attention_is_judged_and_agrees_with_our_definition():
    def ours(window):
        return lambda *args: OWN_OPERATORS["difftest.flex_attention.default"](*args, causal=True, window=window)

    args = normal(1, 4, 20, 16), normal(1, 2, 20, 16, seed=1), normal(1, 2, 20, 16, seed=2), normal(4) / 8
    verdict = difftest.compare(ours(5), *args, like=windowed, search=False)
    assert (verdict.status, verdict.notes) == ("pass", ()), verdict
    assert difftest.compare(ours(6), *args, like=windowed, search=False).status == "fail"


@pytest.mark.parametrize(("error", "status"), [(0.0, "pass"), (1e-35, "fail")])
def test_subnormal_terms_may_be_flushed_although_they_would_have_cancelled_the_rest(error, status):
    a, b = torch.tensor([[5.1e-19, *[-1e-19] * 5], [1e-10] * 6, [1e-9] * 6]), torch.full((6, 1), 1e-19)

    def flushing(a, b):
        terms = a * b.T
        return terms.masked_fill(terms.abs() < torch.finfo().tiny, 0).sum(1, keepdim=True) + torch.eye(3, 1) * error

    assert difftest.compare(flushing, a, b, like=torch.mm, search=False).status == status
