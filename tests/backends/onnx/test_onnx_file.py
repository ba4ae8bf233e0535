"""A file that the user shipped is judged against their module, and a call that does not fit it is told so."""

import onnx
import pytest
import torch

import difftest
from difftest.backends import Onnx
from difftest.backends.onnx.runtime import CPU
from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.core.case import Function
from difftest.strategies import examples

X, Y = torch.arange(6.0).reshape(2, 3), torch.ones(2, 3)


def subtract(x, y):
    return x - y


@pytest.fixture
def shipped(tmp_path):
    def write(inputs="a, b", body="Sub(a, b)"):
        declared = ", ".join(f"float[batch, 3] {name}" for name in inputs.split(", "))
        header = '<ir_version: 10, opset_import: ["" : 20]>'
        model = onnx.parser.parse_model(f"{header} main ({declared}) => (float[batch, 3] out) {{ out = {body} }}")
        onnx.save(model, tmp_path / "model.onnx")
        return OnnxFile(tmp_path / "model.onnx")

    return write


def test_it_is_the_file_that_runs(shipped):
    assert difftest.compare(subtract, X, Y, backend=shipped())
    assert difftest.compare(subtract, X, Y, backend=shipped(body="Add(a, b)")).kind == "value"


def test_inputs_go_by_name_where_the_names_match(shipped):
    assert difftest.compare(subtract, X, Y, backend=shipped("y, x", "Sub(x, y)"))


def test_one_tensor_can_feed_two_inputs(shipped):
    assert difftest.compare(subtract, X, X, backend=shipped())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, 1.0), r"takes \(a: float32\[batch, 3\], b: float32\[batch, 3\]\), but the call's tensors are \(x\)"),
        ((X, Y.double()), r"takes b: float32\[batch, 3\], but y is float64"),
        ((X, Y[:, :1]), r"but y has the shape \[2, 1\]"),
        ((X, Y[0]), r"but y has the shape \[3\]"),
    ],
)
def test_a_call_that_does_not_fit_is_told_why(shipped, arguments, message):
    case, _ = examples.case_of(Function.of(subtract), arguments, {})
    with pytest.raises(difftest.UsageError, match=message):
        shipped().fit(case)


@pytest.mark.parametrize(("content", "message"), [(None, "no file"), (b"", "no graph"), (b"text", "not an ONNX model")])
def test_what_is_not_a_model_is_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(difftest.UsageError, match=message):
        difftest.compare(subtract, X, Y, backend=OnnxFile(tmp_path / "model.onnx"))


def test_its_part_of_a_reproducer_runs_the_file(shipped):
    case, _ = examples.case_of(Function.of(subtract), (X, Y), {})
    script, scope = shipped("y, x", "Sub(x, y)").script(case, torch.device("cpu"), single=True), {"torch": torch}
    exec("\n".join([*script.imports, *script.lines]), scope)
    assert torch.equal(scope["tested"](X, Y), X - Y)


@pytest.mark.parametrize("fallback", [[], [CPU]])
def test_a_provider_that_takes_no_node_earns_no_pass(shipped, fallback):
    import onnxruntime

    idle = "AzureExecutionProvider"  # it has no kernels, and ships beside the CPU's
    if idle not in onnxruntime.get_available_providers():
        pytest.skip(f"needs {idle}")
    verdict = difftest.compare(subtract, X, Y, backend=OnnxFile(shipped().path, providers=[idle, *fallback]))
    assert verdict.status == "unsupported"


def test_a_variant_names_providers():
    assert Onnx.named("onnx-dynamic", f"A,{CPU}").settings() == {"providers": ["A", CPU], "dynamic": True}
