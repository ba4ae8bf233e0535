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


@pytest.mark.parametrize("view", [torch.arange(4.0)[::3], torch.arange(2.0).expand(3, 2)], ids=["stepped", "expanded"])
def test_a_detached_input_is_no_view_as_when_it_is_judged(view):
    items, values = tensors.describe([("x", view)])
    scope = {"torch": torch}
    exec("\n".join(tensor_text.inputs(items, ["x"], values, "cpu", False, {}, detached=True)), scope)
    (judged,) = tensors.place(items, values).tensors
    assert torch.equal(scope["x"], view) and scope["x"].stride() == view.stride()
    assert scope["x"]._base is judged._base is None
