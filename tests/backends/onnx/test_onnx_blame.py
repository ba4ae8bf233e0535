"""Switching ONNX Runtime off clears it only on evidence, and both forms of rotary embedding reach it as one node."""

import onnx
import pytest
import torch

from difftest.backends import Job, Onnx
from difftest.backends.onnx import evaluator, runtime, single_nodes
from difftest.backends.onnx.exporting import Exporter
from difftest.semantics import operators
from difftest.strategies import examples

CPU, X = torch.device("cpu"), torch.tensor([1.0, -2.0])
STANDARD, CONTRIB = "difftest.rotary_embedding.default", "difftest.contrib_rotary_embedding.default"


def model_of(body, takes="float[2]", gives="float[2]"):
    header = '<ir_version: 10, opset_import: ["" : 20, "vendor" : 1]>'
    return onnx.parser.parse_model(f"{header} main ({takes} x) => ({gives} y) {{ {body} }}")


def refusing(*_):
    raise ValueError("the suspect's own error")


def test_a_valid_model_runs_without_the_suspect_even_in_bfloat16():
    run = evaluator.instead_of(refusing, model_of("y = Neg(x)", "bfloat16[2]", "bfloat16[2]"))
    torch.testing.assert_close(run(X.bfloat16()), [-X.bfloat16()])


def test_on_an_invalid_model_the_suspects_result_stands():
    run = evaluator.instead_of(lambda: lambda x: [x + 7], model_of("y = Neg(x)", gives="int64[2]"))
    torch.testing.assert_close(run(X), [X + 7])


def test_an_error_stands_if_the_evaluator_has_one_too():
    model = model_of("shape = Constant<value_ints = [2]>() y = Reshape(x, shape)", "float[n]")
    with pytest.raises(ValueError, match="suspect"):
        evaluator.instead_of(lambda: refusing, model)(torch.ones(3))


def test_an_operator_that_the_evaluator_lacks_is_no_evidence():
    model = model_of("y = vendor.Secret(x)")
    with pytest.raises(NotImplementedError, match="evaluator cannot run"):
        evaluator.instead_of(lambda: refusing, model)(X)
    torch.testing.assert_close(evaluator.instead_of(refusing, model, lambda: lambda x: [x])(X), [X])


def test_a_provider_is_the_first_layer_and_is_switched_for_the_cpu_alone():
    name, without = Onnx(providers=["VendorExecutionProvider"], opset=21).layers()[0]
    assert (name, without.settings()) == ("VendorExecutionProvider", {"providers": [runtime.CPU], "opset": 21})
    assert not any("Provider" in name for name, _ in Onnx(providers=[runtime.CPU]).layers())


def rotary_arguments(op, rank, batch=2, length=3, scale=1.0):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn((batch, 2, length, 6) if rank == 4 else (batch, length, 12), generator=generator)
    cos, sin = torch.rand(2, 9, 2, generator=generator).unbind()
    ids, heads = torch.randint(9, (batch, length), generator=generator), 2 * (rank == 3)
    return (x, cos, sin, ids, True, heads) if op == STANDARD else (x, ids, cos, sin, True, heads, scale)


def rotary_job(op, rank, **how):
    case, values = examples.case_of(op, rotary_arguments(op, rank, **how), {})
    return Job(case, lambda: values)


@pytest.mark.slow
@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize(("op", "domain"), [(STANDARD, ""), (CONTRIB, "com.microsoft")])
def test_rotary_embedding_is_one_node_that_serves_any_batch_and_sequence(op, domain, rank):
    job = rotary_job(op, rank)
    (exported,) = Exporter(dynamic=True).batch([job])
    assert [node.domain for node in exported.model.graph.node if node.op_type == "RotaryEmbedding"] == [domain]
    later = rotary_arguments(op, rank, batch=5, length=7)
    assert exported.serves(tensor.shape for tensor in later[:4])
    actual = Onnx().load(exported.model, CPU)(*later[:4])
    torch.testing.assert_close(actual, [operators.resolve(op)(*later)])


@pytest.mark.slow
def test_without_onnx_runtime_scale_is_applied_and_a_finding_says_that_this_is_a_reading():
    job = rotary_job(CONTRIB, 4, scale=2.0)
    build = dict(Onnx().layers())[runtime.LAYER].build([job], CPU)
    torch.testing.assert_close(build.run({0: job.example()})[0], [job.function(CPU)(*job.example())])
    assert "but not how" in Onnx().script(job.case, CPU, single=True).lines[0]
    assert not single_nodes.remarks(rotary_job(CONTRIB, 4).case)
