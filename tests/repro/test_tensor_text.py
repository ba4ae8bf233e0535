"""Inputs as the source that a reproducer runs."""

import pytest
import torch

from difftest.core.runtime import tensors
from difftest.repro import tensor_text

VIEWS = {
    "one": lambda cache: [cache[:, 0]],
    "two": lambda cache: [cache[0, :3], cache[-1, :3]],
    "expanded": lambda cache: [cache[-1, :3].expand(2, 3)],
}


@pytest.mark.parametrize("views", VIEWS)
def test_views_of_a_large_storage_are_rebuilt(monkeypatch, views):
    monkeypatch.setattr(tensors, "MOST_GUARDED_BYTES", 64)
    given = dict(zip("kv", VIEWS[views](torch.arange(400.0).view(4, 100)), strict=False))
    items, values = tensors.describe(list(given.items()))
    scope = {"torch": torch}
    exec("\n".join(tensor_text.inputs(items, list(given), values, "cpu", False, {})), scope)
    for name, view in given.items():
        assert torch.equal(scope[name], view)
        assert (scope[name].stride(), scope[name].storage_offset()) == (view.stride(), view.storage_offset())
    assert len({scope[name].untyped_storage().data_ptr() for name in given}) == 1
