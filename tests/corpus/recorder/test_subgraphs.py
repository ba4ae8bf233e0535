import pickle

import pytest
import torch
import torch.nn.functional as F

import difftest
from difftest.core import cuts
from difftest.core.case import Call, InputRef, ResultRef
from difftest.core.runtime import internals
from difftest.core.text import source
from difftest.corpus import load
from difftest.corpus.loading import SHIPPED_SUBGRAPHS
from difftest.semantics import operators

VERSION_1 = """{"format":"difftest-corpus","version":1,"models":["old"]}
{"op":"aten.mm.default","models":[0]}
{"args":[{"bf16":[512,64],"dynamic":[0]},{"bf16":[64,32],"strides":[1,64]}],"counts":{"0":2},"at":[4,9]}
"""


def texts(corpus):
    bodies = (source.body(subgraph.case, "cpu")[0] for subgraph in corpus.subgraphs())
    return ["; ".join(body).replace("torch.ops.aten.", "") for body in bodies]


def block(x, weight):
    a, b = F.linear(x, weight).chunk(2, -1)
    return F.layer_norm(F.dropout(a * b, training=False), (3,))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_forward_calls_are_wired_as_they_were_made(tmp_path, mode):
    x, weight = torch.ones(4, 2).t(), torch.ones(6, 4, requires_grad=True)
    with mode(), difftest.record(tmp_path, model="m"):
        result = block(x, weight)
        if result.requires_grad:
            result.backward(result)
    corpus = load([tmp_path])
    whole = "t0 = linear.default(x0, x1); t1 = chunk.default(t0, 2, -1); t2 = mul.Tensor(t1[0], t1[1]); t3 = layer_norm"
    longest = max(corpus.subgraphs(), key=lambda subgraph: len(subgraph.case.calls))
    assert len(longest.case.calls) == 4 and any(text.startswith(whole) for text in texts(corpus))
    assert [(item.sizes, item.strides) for item in longest.case.inputs] == [((2, 4), (1, 2)), ((6, 4), (4, 1))]
    assert longest.model == "m" and pickle.loads(pickle.dumps(corpus)).subgraphs() == corpus.subgraphs()


def test_autocasts_casts_are_links_in_the_chain(tmp_path):
    x, weight = torch.ones(2, 4), torch.ones(3, 4, dtype=torch.bfloat16)
    with torch.autocast("cpu"), difftest.record(tmp_path):
        F.linear(x.sin(), weight)
    assert any("sin" in text and "bfloat16" in text and "linear" in text for text in texts(load([tmp_path])))


def test_a_cut_returns_what_is_read_elsewhere():
    x, t = InputRef(0), [ResultRef(index) for index in range(3)]
    calls = [Call("a", (x,)), Call("b", (t[0],)), Call("c", (t[1], t[0], x)), Call("d", (t[1], t[2]))]
    cut = cuts.Graph(calls).cut([1, 2])
    assert cut.calls == (Call("b", (x,)), Call("c", (t[0], x, InputRef(1))))
    assert (cut.sources, cut.outputs) == ((t[0], x), (t[0], t[1]))
    assert cuts.Graph(calls).cut([2, 3]).outputs == (t[1],)


def test_older_recordings_open_whole_and_marking_keeps_subgraphs(tmp_path, write):
    write("old.jsonl", VERSION_1)
    for x in (torch.ones(3), torch.ones(5)):
        with difftest.record(tmp_path, model="new"):
            x.sin().cos()
    corpus = load([tmp_path])
    assert [subgraph.case.inputs[0].sizes for subgraph in corpus.subgraphs()] == [(3,), (5,)]
    assert corpus.records("aten.sin.default")[0].args[0].dynamic == (0,)
    old = corpus.of_models("old")
    assert [record.count for record in old] == [2] and not old.subgraphs()


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ('"subgraphs":1', '"subgraphs":2', ":6: 2 subgraphs should follow, and 1 do"),
        ('[{"t":0}]', '[{"t":1}]', ":7: .* neither an input nor an earlier call"),
        ('{"x":0}', '{"x":1}', ":7: .* neither an input nor an earlier call"),
        ('{"x":0}', '{"x":-1}', ":7: .* is not a literal"),
        ('[{"x":0}]', '[{"x":0}],{"a=b":1}', ":7: expected a subgraph"),
        ('"model":0', '"model":3', ":7: expected a subgraph"),
        ('["aten.sin.default"', '["sin()"', ":7: .* not an operator name"),
        ('"outputs":[{"t":1}]', '"outputs":[]', ":7: a subgraph has 2 to 12 calls, and an output"),
    ],
)
def test_a_damaged_subgraph_is_reported_with_its_line(tmp_path, good, bad, message):
    x = torch.ones(3)
    with difftest.record(tmp_path):
        x.sin().cos()
    (path,) = tmp_path.iterdir()
    path.write_text(path.read_text().replace(good, bad))
    with pytest.raises(difftest.UsageError, match=message):
        load([tmp_path])


def test_the_shipped_subgraphs_are_distinct_connected_and_valid():
    corpus = load()
    found = corpus.subgraphs()
    assert len({cuts.form(subgraph.case.calls) for subgraph in found}) == len(found) > 1000
    assert SHIPPED_SUBGRAPHS.stat().st_size < 1_000_000
    assert {subgraph.model for subgraph in corpus.of_models("llama").subgraphs()} == {"transformers/llama"}
    for subgraph in found:
        graph, reached = cuts.Graph(subgraph.case.calls), {0}
        for _ in subgraph.case.calls:
            reached = reached.union(*map(graph.neighbours, reached))
        assert len(reached) == len(subgraph.case.calls), subgraph
    with internals.fake_tensors():
        for subgraph in corpus.of_models(["llama", "resnet18", "bert"]).subgraphs():
            given = [torch.empty_strided(item.sizes, item.strides, dtype=item.dtype) for item in subgraph.case.inputs]
            assert operators.execute(subgraph.case, given, torch.device("cpu")) is not None
