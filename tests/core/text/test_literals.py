"""Literal arguments as JSON."""

import json

import torch
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from difftest.core.text import literals

quick = settings(max_examples=150, deadline=None, database=None)

leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.complex_numbers()
leaves |= st.sampled_from([torch.bfloat16, torch.channels_last, torch.strided, literals.DEVICE])


@seed(0)
@quick
@given(st.recursive(leaves, lambda inner: st.lists(inner, max_size=3).map(tuple)))
def test_literals_survive_strict_json(value):
    assert repr(literals.from_json(json.loads(json.dumps(literals.to_json(value), allow_nan=False)))) == repr(value)
