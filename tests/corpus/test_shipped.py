import collections
import importlib.util

import pytest
import torch

from difftest.core import strides
from difftest.core.record import TensorSpec
from difftest.core.runtime import internals
from difftest.core.text.literals import leaves
from difftest.corpus import load, rebuild
from difftest.corpus.architectures import ARCHITECTURES
from difftest.corpus.loading import SHIPPED
from difftest.corpus.stored import Entry


@pytest.fixture(scope="module")
def corpus():
    return load()


def test_it_holds_the_listed_architectures_within_its_size(corpus):
    assert corpus.models == tuple(sorted(architecture.model for architecture in ARCHITECTURES))
    assert len(corpus.models) >= 150
    assert SHIPPED.stat().st_size < 5_000_000


def test_parsing_on_demand_gives_what_parsing_at_once_does(corpus):
    whole = load([SHIPPED])
    assert [whole.models_of(op) for op in whole.operators] == list(map(corpus.models_of, corpus.operators))
    assert len(whole) == len(corpus)


def test_it_has_what_the_public_traces_lack(corpus):
    llama = corpus.of_models(["llama"])
    query = llama.records("aten.scaled_dot_product_attention.default")[0].args[0]
    assert (query.dtype, query.sizes, query.dynamic) == (torch.bfloat16, (4, 32, 2048, 128), (0, 2))
    assert {"aten.rsqrt.default", "aten.cos.default"} <= set(llama.operators)  # RMS norm, rotary embedding
    assert "transformers/mixtral" in corpus.models_of("aten.topk.default")
    images = [record.args[0] for record in corpus.records("aten.conv2d.default")]
    layouts = collections.Counter(name for x in images for name in strides.layouts(x.sizes, x.strides))
    assert min(layouts["channels-last"], layouts["contiguous"]) > 100


def test_records_fit_their_operators_schemas(corpus):
    known = set(internals.operator_names())
    present = [op for op in corpus.operators if op in known]
    assert len(present) > 0.95 * len(corpus.operators)  # the rest belong to a library or a newer torch
    for op in present:
        namespace, name, overload = op.split(".")
        parameters = internals.parameters(getattr(getattr(getattr(torch.ops, namespace), name), overload))
        for record in corpus.records(op):
            given = {parameter.name for parameter in parameters[: len(record.args)]} | set(dict(record.kwargs))
            assert {parameter.name for parameter in parameters if parameter.required} <= given, record


def test_selection_keeps_the_unusual_call():
    def relu(size, stride):
        return Entry("aten.relu.default", (TensorSpec(torch.float32, (size,), (stride,)),), ())

    calls = [relu(size, 0 if size == 50 else 1) for size in range(2, 100)]
    sizes = [next(leaves(entry.args)).sizes[0] for entry in rebuild.select(calls)]
    assert len(sizes) == rebuild.CALLS_KEPT
    assert {2, 50, 99} <= set(sizes)


@pytest.mark.slow
def test_rebuilding_gives_the_shipped_records(corpus, tmp_path, monkeypatch):
    for library in rebuild.LIBRARIES:
        if not importlib.util.find_spec(library):
            pytest.skip(f"{library} is not installed")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(rebuild, "ARCHITECTURES", [a for a in ARCHITECTURES if a.name == "alexnet"])
    assert rebuild.main(["--out", str(tmp_path / "again.jsonl")]) == 0
    again, shipped = load([tmp_path]), corpus.of_models(["alexnet"])
    assert set(again.records("aten.conv2d.default")) == set(shipped.records("aten.conv2d.default"))
