"""Tensors survive being described, placed again and written as source."""

import math

import torch
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import difftest
from difftest.core.runtime import tensors
from difftest.repro import tensor_text

quick = settings(max_examples=150, deadline=None, database=None)


@seed(0)
@quick
@given(difftest.strategies.tensors(dtypes=None), st.booleans())
def test_placing_and_reproducers_keep_bits_strides_and_offset(tensor, guarded):
    inputs, values = tensors.describe([("x", tensor)])
    (placed,) = tensors.place(inputs, values, guarded=guarded).tensors
    files = {}
    lines = tensor_text.inputs(inputs, ["x"], values, "cpu", guarded, files)
    assert tensors.same_bits(placed, tensor)
    assert (placed.stride(), placed.storage_offset()) == (tensor.stride(), tensor.storage_offset())
    if not files:
        scope = {"torch": torch, "inf": math.inf, "nan": math.nan}
        exec("\n".join(lines), scope)
        wide = torch.complex128
        torch.testing.assert_close(scope["x"].to(wide), tensor.to(wide), rtol=0, atol=0, equal_nan=True)
        assert (scope["x"].dtype, scope["x"].stride()) == (tensor.dtype, tensor.stride()) or not tensor.numel()
