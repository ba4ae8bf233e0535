"""A quantised model passes on its honest loss, and one wrong scale, axis or range beside that loss is placed."""

import copy
import importlib

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

import difftest
from difftest.backends.onnx import quantised, runtime
from difftest.core.quantisation import Format

runtime.module()  # which switches its telemetry off
quantization = importlib.import_module("onnxruntime.quantization")
pytestmark = pytest.mark.slow
WIDTH = 48


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def layers():
    linear = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(3)]
    linear[1].weight.mul_(torch.rand(WIDTH, 1) + 0.25)  # so that its channels have scales of their own
    model = torch.nn.Sequential(linear[0], torch.nn.ReLU(), linear[1], torch.nn.LayerNorm(WIDTH), linear[2])
    return model.eval(), torch.randn(16, WIDTH)


def written(model, epsilon=1e-5):
    """The model as an .onnx file, without the seconds that the exporter takes."""
    nodes, weights, last = [], {}, "x"
    for name, layer in model.named_children():
        weights |= {f"{name}.{kind}": tensor.t().contiguous() for kind, tensor in layer.named_parameters()}
        if isinstance(layer, torch.nn.Linear):
            nodes.append(helper.make_node("MatMul", [last, f"{name}.weight"], [f"product{name}"], f"matmul{name}"))
            nodes.append(helper.make_node("Add", [f"product{name}", f"{name}.bias"], [f"out{name}"], f"add{name}"))
        elif isinstance(layer, torch.nn.ReLU):
            nodes.append(helper.make_node("Relu", [last], [f"out{name}"], name))
        else:
            given = [last, f"{name}.weight", f"{name}.bias"]
            nodes.append(helper.make_node("LayerNormalization", given, [f"out{name}"], name, epsilon=epsilon))
        last = f"out{name}"
    ends = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [16, WIDTH])] for name in ("x", last))
    stored = [numpy_helper.from_array(tensor.numpy(), name) for name, tensor in weights.items()]
    graph = helper.make_graph(nodes, "layers", *ends, stored)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]), "floats.onnx")
    return "floats.onnx"


def dynamic(model, epsilon=1e-5, **options):
    # Without `reduce_range`, ONNX Runtime's sums saturate on a processor that lacks VNNI.
    options = {"per_channel": True, "reduce_range": True} | options
    quantization.quantize_dynamic(written(model, epsilon), "model.onnx", **options)
    return "model.onnx"


def static(model, form):
    batches = iter({"x": torch.randn(16, WIDTH).numpy()} for _ in range(32))
    reader = type("Batches", (), {"get_next": lambda self: next(batches, None)})()
    options = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
    quantization.quantize_static(written(model), "model.onnx", reader, quantization.QuantFormat[form], **options)
    return "model.onnx"


def change(path, name, how):
    file = onnx.load(path)
    stored = next(item for item in file.graph.initializer if item.name == name)
    values = numpy_helper.to_array(stored)
    stored.CopyFrom(numpy_helper.from_array(np.asarray(how(values), values.dtype), name))
    onnx.save(file, path)


def test_the_scheme_is_read_from_the_file():
    model, _ = layers()
    assert quantised.scheme(written(model)) is None
    assert quantised.scheme(dynamic(model)).weights == {WIDTH**2: Format(7, WIDTH)}
    scheme = quantised.scheme(dynamic(model, per_channel=False, reduce_range=False))
    assert scheme.weights == {WIDTH**2: Format(8)} and not scheme.calibrated
    assert quantised.scheme(static(model, "QDQ")).calibrated


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_honest_loss_passes_and_a_wrong_scale_beside_it_is_placed(form):
    model, x = layers()
    path = dynamic(model) if form == "dynamic" else static(model, form)
    verdict = difftest.compare(model, x, backend=path)
    assert verdict and "signal to noise, in dB" in str(verdict), verdict
    change(path, "2.weight_scale", lambda scale: scale * 0.6)
    verdict = difftest.compare(model, x, backend=path)
    assert verdict.status == "fail" and verdict.cause.module == "2 (Linear)", verdict


@pytest.mark.parametrize(
    ("name", "how", "words"),
    [
        ("2.weight_scale", lambda scale: np.where(np.arange(WIDTH) == 5, 2, 1) * scale, "channel 5 is 2.0"),
        ("2.weight_scale", lambda scale: scale[::-1], "scales in the wrong order"),
        ("2.weight_quantized", lambda weight: weight.T, "quantisation gives about"),
    ],
)
def test_a_mistake_is_placed_and_described(name, how, words):
    model, x = layers()
    change(path := dynamic(model), name, how)
    verdict = difftest.compare(model, x, backend=path)
    assert verdict.cause.module == "2 (Linear)" and words in str(verdict), verdict


def test_a_scale_is_no_excuse_for_its_own_coarseness():
    model, x = layers()
    change(path := dynamic(model), "2.weight_scale", lambda scale: scale * 8)
    change(path, "2.weight_quantized", lambda weight: np.round(weight / 8))
    assert difftest.compare(model, x, backend=path).cause.module == "2 (Linear)"


def test_a_range_that_clips_is_named():
    model, x = layers()
    change(path := static(model, "QOperator"), "out0_scale", lambda scale: scale / 6)
    verdict = difftest.compare(model, x, backend=path)
    assert verdict.status == "fail" and "too narrow a range" in str(verdict), verdict


def test_a_layer_that_is_not_quantised_is_held_to_rounding():
    model, x = layers()
    verdict = difftest.compare(model, x, backend=dynamic(model, epsilon=1e-4))
    assert verdict.cause.module == "3 (LayerNorm)" and "nothing in it is quantised" in str(verdict), verdict


def test_a_fault_of_the_optimised_run_alone_fails(monkeypatch):
    model, x = layers()
    path, usual = dynamic(model), runtime.Session.__call__

    def call(session, *arguments):  # only the run for its layers has more than one output
        results = usual(session, *arguments)
        return [results[0] * 1.2] if len(results) == 1 else results

    monkeypatch.setattr(runtime.Session, "__call__", call)
    verdict = difftest.compare(model, x, backend=path)
    assert verdict.status == "fail" and "the runtime's optimiser" in str(verdict), verdict


def test_the_users_own_tolerance_decides_in_its_place():
    model, x = layers()
    assert difftest.compare(model, x, backend=dynamic(model), atol=1e-4, rtol=0, search=False).status == "fail"


def test_a_function_has_no_layers_to_settle_it():
    model, x = layers()
    verdict = difftest.compare(lambda x: model(x), x, backend=dynamic(model))
    assert verdict.status == "undecided" and "a function has no submodules" in verdict.message, verdict


def test_a_module_of_torchao_is_judged_against_its_floats():
    torchao = pytest.importorskip("torchao.quantization", reason="make test-models has it")
    model, x = layers()
    torchao.quantize_(tested := copy.deepcopy(model), torchao.Int8DynamicActivationInt8WeightConfig())
    assert difftest.compare(tested, x, like=model)
    tested[2].weight.scale[5] *= 2
    assert difftest.compare(tested, x, like=model).cause.module == "2 (Linear)"
