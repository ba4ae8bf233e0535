"""Models as libraries write them: outputs with names, caches that are objects, and exporters that refuse."""

import onnx
import pytest
import torch
from torch import nn

import difftest
from difftest.backends import Compiled
from difftest.backends.onnx import names


class Slot:
    def __init__(self):
        self.keys = None


class KeyCache:
    def __init__(self):
        self.layers, self.kind = [Slot()], "growing"


class Decoder(nn.Module):
    def __init__(self, gain=1.0):
        super().__init__()
        self.gain = gain

    def forward(self, x, cache):
        slot = cache.layers[0]
        keys = x.tanh() if slot.keys is None else torch.cat([slot.keys, x.tanh()])
        slot.keys = keys * self.gain
        return {"logits": keys.sum(0), "cache": cache}


def filled():
    return Decoder()(torch.randn(3, 4), KeyCache())["cache"]


@pytest.mark.parametrize("cache", [KeyCache, filled])
@pytest.mark.parametrize("backend", [Compiled(backend="eager"), pytest.param("onnx", marks=pytest.mark.slow)])
def test_a_cache_is_judged_and_left_as_it_was(cache, backend):
    before = (given := cache()).layers[0].keys
    verdict = difftest.compare(Decoder().eval(), torch.randn(1, 4), given, backend=backend)
    assert verdict and [row.label for row in verdict.accuracy] == ["logits", "cache.layers[0].keys"], verdict
    assert given.layers[0].keys is before


def test_a_cache_that_is_wrong_fails_though_the_logits_are_right():
    verdict = difftest.compare(Decoder(1.01), torch.randn(1, 4), filled(), like=Decoder())
    assert verdict.kind == "value" and verdict.message.startswith("cache.layers[0].keys[")


def test_prefill_and_decode_go_through_one_compiled_model():
    steps = [(torch.randn(1, 4), filled())]
    assert difftest.compare(Decoder(), torch.randn(3, 4), KeyCache(), then=steps, backend=Compiled(backend="eager"))


def heads(x):
    return {"hidden": x * 2, "other": x * 3, "pooled": x.sum(0)}


def shipped(outputs, body):
    header = '<ir_version: 10, opset_import: ["" : 20]>'
    constants = "<float two = {2}, float three = {3}, int64[1] rows = {0}>"
    onnx.save(
        onnx.parser.parse_model(f"{header} main (float[2, 3] x) => ({outputs}) {constants} {{ {body} }}"), "m.onnx"
    )
    return difftest.compare(heads, torch.randn(2, 3), backend="m.onnx", search=False)


def test_a_file_is_judged_on_the_outputs_that_it_has():
    verdict = shipped("float[2, 3] other, float[2, 3] extra", "other = Mul(x, three) extra = Neg(x)")
    assert verdict and [row.label for row in verdict.accuracy] == ["other"], verdict
    assert "the file has no such output: hidden, pooled" in str(verdict) and "the file's extra" in str(verdict)
    assert shipped("float[2, 3] other", "other = Mul(x, two)").message.startswith("other[")


def test_an_output_with_another_name_goes_by_its_shape_only_if_that_is_plain():
    verdict = shipped("float[3] y", "y = ReduceSum<keepdims = 0>(x, rows)")
    assert verdict and verdict.accuracy[0].label == "pooled"
    verdict = shipped("float[2, 3] y", "y = Mul(x, two)")
    assert verdict.status == "unsupported" and "hidden, other, pooled" in verdict.message


def test_the_names_of_published_caches_are_understood():
    ours = [
        f"cache.{kind}_attention_cache.layers[1].{part}" for kind in ("self", "cross") for part in ("keys", "values")
    ]
    theirs = ["present.1.encoder.key", "past_key_values.1.decoder.value", "present.0.decoder.key"]
    assert names.places(theirs, ours) == [2, 1, None]


def test_the_figures_are_those_that_an_owner_would_work_out():
    x = torch.tensor([3.0, 4.0, 12.0])
    (row,) = difftest.compare(lambda x: x + torch.tensor([0, 1.0, 0]), x, like=lambda x: x * 1.0).accuracy
    cosine = float(torch.cosine_similarity(x + torch.tensor([0, 1.0, 0]), x, dim=0))
    assert (row.backend.absolute, row.backend.relative, row.eager.absolute) == (1.0, 0.25, 0.0)
    assert row.backend.cosine == pytest.approx(cosine) and row.backend.noise == pytest.approx(1 / 13)


@pytest.mark.slow
def test_an_exporters_refusal_says_where_and_what_to_pass():
    class Branching(nn.Module):
        def forward(self, x):
            return x.cos() if x.sum() > 0 else x.sin()

    text = str(difftest.compare(Branching(), torch.randn(4), backend="onnx", search=False))
    assert "it is the exporter that refuses the model at" in text and "if x.sum() > 0" in text
    assert "torch.cond" in text and "model.eval()" in text
