"""Drawn cases through the whole `onnx` backend."""

import pytest

from difftest.backends import Onnx


@pytest.mark.slow
def test_onnx_sorts_what_it_lacks_from_what_it_has_in_one_batch(explore):
    results = explore(Onnx(), ["aten.lgamma.default", "aten.neg.default", "aten.relu_.default"], 2)
    statuses = {(result.op, result.last.status) for result in results}
    assert statuses == {
        ("aten.lgamma.default", "unsupported"),
        ("aten.neg.default", "pass"),
        ("aten.relu_.default", "pass"),
    }
    assert not any(kind == "layouts" for result in results for kind, _ in result.exercised)


@pytest.mark.slow
def test_a_dynamic_onnx_model_serves_many_sizes(explore):
    results = explore(Onnx(dynamic=True), ["aten.neg.default"], 3)
    assert max(len(result.judged) for result in results) > 5 and not any(result.failures for result in results)
