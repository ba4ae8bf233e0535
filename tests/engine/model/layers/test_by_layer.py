"""A model layer by layer: against another module, on a backend that builds, and in a file."""

import copy

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from torch import nn

import difftest
from difftest.backends import Compiled

WIDTH, WIDE = 32, 1024


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.act, self.down = nn.Linear(WIDTH, WIDE), nn.ReLU(inplace=True), nn.Linear(WIDE, WIDTH)
        self.norm, self.gain = nn.LayerNorm(WIDTH, eps=1e-12), 1.0

    def forward(self, x):
        out = self.down(self.act(self.up(x)))
        out += x * self.gain
        return self.norm(out)


@pytest.fixture
def model():
    return nn.Sequential(Block(), Block(), Block()).eval()


def against(port, model, **options):
    with torch.no_grad():
        return difftest.compare(port, torch.randn(8, WIDTH), like=model, **options)


def changed(model, change):
    change(port := copy.deepcopy(model))
    return port


def in_float16(port):
    port[1].down.weight.data = port[1].down.weight.data.half().float()


class OneByOne(nn.Linear):
    """The least accurate of the honest orders."""

    def forward(self, x):
        return sum((x[:, None] * self.weight).unbind(-1)) + self.bias


def test_float16_weights_that_the_wholes_budget_hides_are_found_in_their_layer(model):
    port = changed(model, in_float16)
    assert against(port, model, search=False).status != "fail"
    verdict = against(port, model)
    assert (verdict.status, verdict.cause.module) == ("fail", "1.down (Linear)")
    assert [layer.name for layer in verdict.layers if layer.wrong] == ["1.down (Linear)"]
    assert "other values for 1.down.weight" in str(verdict)


def test_a_precision_that_the_user_allows_covers_a_layer_but_not_a_mistake_beside_it(model):
    port = changed(model, in_float16)
    assert against(port, model, precision="float16")
    port[2].up.bias.data += 0.5
    assert against(port, model, precision="float16").cause.module == "2.up (Linear)"


def test_the_worst_honest_order_passes_and_one_wrong_column_beside_it_fails(model):
    port = changed(model, lambda port: setattr(port[1].down, "__class__", OneByOne))
    verdict = against(port, model, layers=True)
    assert verdict and verdict.layers[7].added > 2 * verdict.layers[7].eager_added, verdict
    port[1].down.bias.data[3] += 1e-3
    assert against(port, model).cause.module == "1.down (Linear)"


def test_equal_terms_whose_roundings_all_lean_one_way_are_honest():
    class Sum(nn.Module):
        def __init__(self, add):
            super().__init__()
            self.forward = add

    model, port = (nn.Sequential(nn.Tanh(), Sum(add)) for add in (lambda x: x.sum(1), lambda x: sum(x.unbind(1))))
    with torch.no_grad():
        verdict = difftest.compare(port, torch.full((2, 4096), 0.3), like=model, layers=True)
    assert verdict and verdict.layers[1].remark == "rounding explains it", verdict


def test_a_mistake_between_submodules_is_the_callers_and_later_layers_are_clear(model):
    verdict = against(changed(model, lambda port: setattr(port[1], "gain", 0.5)), model)
    assert verdict.cause.module == "1 (Block)"
    assert [layer.name for layer in verdict.layers if layer.suspect] == ["1 (Block), before norm"]
    assert verdict.layers[-1].backend.noise > 0.01 > 1e-6 > verdict.layers[-1].added


def test_submodules_with_other_names_are_found_by_their_results(model):
    port = nn.Sequential(nn.Identity(), changed(model, lambda port: setattr(port[2].norm, "eps", 1e-3)))
    assert against(port, model).cause.module == "2.norm (LayerNorm)"


def test_a_wrong_gradient_is_placed_at_the_last_layer_that_has_one(model):
    class Halved(nn.Linear):
        def forward(self, x):
            return F.linear(x, self.weight / 2 + self.weight.detach() / 2, self.bias)

    port = changed(model, lambda port: setattr(port[1].up, "__class__", Halved))
    verdict = difftest.compare(port, torch.randn(4, WIDTH), like=model)
    assert (verdict.kind, verdict.cause.module) == ("gradient", "1.up (Linear)")


def test_a_pass_has_its_table_and_page_only_when_asked(model, tmp_path):
    assert not against(copy.deepcopy(model), model).layers and not list(tmp_path.iterdir())
    with torch.no_grad():
        verdict = difftest.compare(model, torch.randn(8, WIDTH), backend=Compiled(backend="eager"), layers=True)
    assert verdict and len(verdict.layers) == 15 and all(layer.added == layer.eager_added for layer in verdict.layers)
    assert verdict.page.read_text().count("<polyline") == 4 and str(verdict.page) in str(verdict)


def test_a_modules_name_stays_text_in_the_page():
    model = nn.Sequential()
    model.add_module("<b>first", nn.Linear(WIDTH, 4))
    model.add_module("second", nn.Tanh())
    page = against(changed(model, lambda port: port[0].bias.data.add_(1)), model).page.read_text()
    assert "&lt;b&gt;first" in page and "<b>first" not in page


def file_of(model, path, scale=1.0):
    """Each linear layer and its batch norm are one node, as exporters make them."""
    nodes, weights, name = [], [], "input"
    for at in range(0, len(model), 3):
        linear = torch.nn.utils.fuse_linear_bn_eval(model[at], model[at + 1])
        for part, value in (("w", linear.weight * (scale if at == 3 else 1)), ("b", linear.bias)):
            weights.append(numpy_helper.from_array(np.array(value.numpy(force=True)), f"{part}{at}"))
        nodes.append(helper.make_node("Gemm", [name, f"w{at}", f"b{at}"], [f"sum{at}"], transB=1))
        nodes.append(helper.make_node("Tanh", [f"sum{at}"], [name := f"out{at}"]))
    ends = ([helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, [8, WIDTH])] for end in ("input", name))
    graph = helper.make_graph(nodes, "main", *ends, weights)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]), path)
    return path


@pytest.mark.slow
def test_a_files_merged_layers_are_not_taken_for_wrong_ones():
    layers = [one for _ in range(3) for one in (nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.Tanh())]
    model, x = nn.Sequential(*layers).eval(), torch.randn(8, WIDTH)
    for norm in model[1::3]:
        norm.running_var.uniform_(0.9, 1.1)
    verdict = difftest.compare(model, x, backend=file_of(model, "right.onnx"))
    assert verdict and [layer.name for layer in verdict.layers[:2]] == ["0 to 1 (BatchNorm1d)", "2 (Tanh)"]
    for scale in (1.0001, 3.0):
        verdict = difftest.compare(model, x, backend=file_of(model, "wrong.onnx", scale))
        assert (verdict.status, verdict.cause.module) == ("fail", "3 (Linear)"), verdict
        assert sum(layer.suspect for layer in verdict.layers) == 1
