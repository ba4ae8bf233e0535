"""An .onnx file by itself: honest graphs pass, and a fault that is buried in one comes out as a few nodes."""

import os
import runpy

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from difftest.core.errors import UsageError
from difftest.engine.onnx_file import graph, search

WIDTH = 8


class Builder:
    """Writes a graph node by node. Its input `x` is of the shape (rows, WIDTH)."""

    def __init__(self, dtype="float32", opset=18):
        self.opset = opset
        self.nodes, self.weights, self.dtype, self.rng = [], [], np.dtype(dtype), np.random.default_rng(0)

    def __call__(self, kind, *operands, outputs=1, **attributes):
        names = [self.constant(item) if isinstance(item, np.ndarray) else item for item in operands]
        results = [f"{kind}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def random(self, *shape):
        return (self.rng.standard_normal(shape) / 2).astype(self.dtype)

    def layers(self, x, count):
        """Each has patterns that the runtime fuses."""
        for _ in range(count):
            hidden = self("Add", self("MatMul", x, self.random(WIDTH, WIDTH)), self.random(WIDTH))
            hidden = self("Add", x, self("Mul", hidden, self("Sigmoid", hidden)))
            x = self("LayerNormalization", hidden, 1 + self.random(WIDTH), self.random(WIDTH))
        return x

    def transposed_product(self, x):
        """`x.T @ v` on a square `x`, which ONNX Runtime's optimiser gets wrong."""
        square = self("MatMul", self("Transpose", x), self("Tanh", x))
        return self("Add", x, self("MatMul", self("Transpose", self("Tanh", square), perm=[1, 0]), self.random(WIDTH)))

    def save(self, path, *outputs):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info("x", kind, ["rows", WIDTH])]
        made = helper.make_graph(self.nodes, "g", inputs, [onnx.ValueInfoProto(name=n) for n in outputs], self.weights)
        onnx.save(helper.make_model(made, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10), path)
        return path


@pytest.fixture
def judge(tmp_path):
    def run(builder, *outputs, **options):
        path = builder.save(tmp_path / "model.onnx", *outputs)
        return search.verdict(path, search.Options(**{"seconds": 600, "out": tmp_path / "out", **options}))

    return run


@pytest.fixture
def optimiser(monkeypatch):
    """Plants a fault in the optimiser: a function that edits each node of a model that is to be optimised."""

    def plant(edit):
        def session(model, optimise):
            model = onnx.load_from_string(model.SerializeToString())
            for node in model.graph.node if optimise else ():
                edit(node)
            return usual(model, optimise)

        usual = graph.session
        monkeypatch.setattr(graph, "session", session)

    return plant


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
def test_fused_layers_pass(dtype, judge):
    g = Builder(dtype)
    verdict = judge(g, g.layers("x", 6))
    assert verdict, verdict
    assert "36 of the 36 nodes that read data agree" in str(verdict)


def test_a_quantised_graph_passes_and_a_fault_in_it_does_not(judge, optimiser):
    g, x = Builder(), "x"
    scale, zero = np.array(0.05, "float32"), np.array(128, "uint8")
    for _ in range(4):
        x = g("DequantizeLinear", g("QuantizeLinear", g.layers(x, 1), scale, zero), scale, zero)
    assert judge(g, x)
    optimiser(lambda node: node.op_type == "Sigmoid" and setattr(node, "op_type", "HardSigmoid"))
    assert judge(g, x).cause.ops == ("Sigmoid",)


def test_a_real_fault_of_the_optimiser_is_cut_out_of_a_deep_graph(judge):
    g = Builder()
    verdict = judge(g, g.layers(g.transposed_product(g.layers("x", 5)), 5))
    assert (verdict.kind, verdict.cause.ops) == ("value", ("Transpose", "MatMul")), verdict
    assert "optimiser: MatmulTransposeFusion" in str(verdict) and "reference agrees with the unoptimised" in str(
        verdict
    )
    onnx.checker.check_model(verdict.cause.reproducer.with_name("model.onnx"), full_check=True)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        runpy.run_path(str(verdict.cause.reproducer))


def test_a_fault_behind_an_index_that_it_does_not_change_is_found(judge):
    g = Builder()
    biased = g("Add", g.transposed_product(g.layers("x", 1)), np.eye(WIDTH, dtype="float32")[0] * 1000)
    verdict = judge(g, g("ArgMax", biased, axis=1))
    assert verdict.cause.ops == ("Transpose", "MatMul") and "a subgraph is wrong" in verdict.message


def test_a_slight_fault_is_found_too(judge, optimiser):
    def other_epsilon(node):
        if node.op_type == "LayerNormalization":
            node.attribute.append(helper.make_attribute("epsilon", 1e-3))

    g = Builder()
    optimiser(other_epsilon)
    assert judge(g, g.layers("x", 3)).cause.ops == ("LayerNormalization",)


@pytest.mark.parametrize(
    ("kind", "fault"), [("error", lambda node: setattr(node, "op_type", "Unheard")), ("crash", lambda _: os._exit(1))]
)
def test_an_error_or_a_crash_of_the_optimiser_is_reduced(kind, fault, judge, optimiser):
    g = Builder()
    optimiser(lambda node: node.op_type == "Softplus" and fault(node))
    verdict = judge(g, g.layers(g("Softplus", g.layers("x", 1)), 1), isolate=kind == "crash")
    assert (verdict.kind, verdict.cause.ops) == (kind, ("Softplus",))


def test_a_kernel_that_is_wrong_with_or_without_the_optimiser_is_found(judge):
    g = Builder()
    rows = g("Unsqueeze", g.layers("x", 1), np.array([1]))
    verdict = judge(g, g("AveragePool", rows, kernel_shape=[2], strides=[2], ceil_mode=1))
    assert verdict, verdict
    # ONNX Runtime's maximum passes over a NaN, where the specification's gives it.
    verdict = judge(g, g("ReduceMax", g("Sqrt", rows), np.array([2])))
    assert verdict.cause.ops == ("ReduceMax",) and "against ONNX's reference" in verdict.message, verdict
    with pytest.raises(AssertionError):
        runpy.run_path(str(verdict.cause.reproducer))


def test_random_nodes_bodies_and_sequences_are_no_false_alarm(judge):
    g = Builder()
    x = g("Add", g.layers("x", 1), g("RandomNormalLike", "x"))
    branches = {
        name: helper.make_graph([helper.make_node(kind, [x], [name])], name, [], [onnx.ValueInfoProto(name=name)])
        for name, kind in (("then_branch", "Exp"), ("else_branch", "Neg"))
    }
    chosen = g("If", g("Less", g("ReduceMax", x, keepdims=0), np.array(100, "float32")), **branches)
    verdict = judge(g, g("ConcatFromSequence", g("SplitToSequence", chosen), axis=1))
    assert verdict, verdict


def test_nodes_of_an_old_opset_keep_their_old_meaning(judge):
    g = Builder(opset=11)
    x = g("Reshape", "x", np.array([-1, 2, WIDTH // 2]))
    x = g("BatchNormalization", x, g.random(2), g.random(2), g.random(2), np.ones(2, "float32"), momentum=0.9)
    assert "3 of the 3 nodes that read data agree" in str(judge(g, g("Softmax", x, axis=1)))


def test_running_out_of_time_is_no_pass(judge):
    g = Builder()
    assert judge(g, g.layers("x", 1), seconds=0).status == "undecided"


def test_a_users_inputs_are_used_and_wrong_ones_are_named(judge, tmp_path):
    g, path = Builder(), tmp_path / "inputs.npz"
    output = g("Reshape", g.layers("x", 1), np.array([5 * WIDTH]))
    with pytest.raises(UsageError, match=r"(?s)does not run on made-up inputs.*--inputs"):
        judge(g, output)
    np.savez(path, x=g.random(5, WIDTH))
    assert "on your inputs: x float32[5, 8]" in judge(g, output, inputs=path).notes
    np.savez(path, y=g.random(5, WIDTH))
    with pytest.raises(UsageError, match=r"takes \(x\), but .* holds \(y\)"):
        judge(g, output, inputs=path)
    path.write_text("no arrays")
    with pytest.raises(UsageError, match=r"is not an \.npz file"):
        judge(g, output, inputs=path)
    with pytest.raises(UsageError, match="is not an ONNX model"):
        search.verdict(path, search.Options(1, tmp_path))
