"""The short cut gives the models that `torch.onnx.export` gives, and a dynamic model is held to its guards."""

import onnx
import pytest
import torch

from difftest.backends import Job, Onnx
from difftest.backends.errors import NeedsRebuild
from difftest.backends.onnx import private
from difftest.backends.onnx.exporting import Exporter
from difftest.core import strides
from difftest.core.case import Call, Case, Dimension, Formula, Input, InputRef, ResultRef, ScalarRef, SizeRef, Step
from difftest.core.runtime import tensors
from difftest.semantics import operators

pytestmark = pytest.mark.slow
X, Y, CPU = InputRef(0), InputRef(1), torch.device("cpu")


def case_of(calls, *shapes, outputs=Case.outputs, dtype=torch.float32, dimensions=()):
    inputs = tuple(Input(f"x{i}", dtype, shape, strides.dense(shape), 0, i) for i, shape in enumerate(shapes))
    return Case(tuple(Call(f"aten.{op}", tuple(args)) for op, *args in calls), (Step(inputs),), outputs, dimensions)


def values(*shapes, dtype=torch.float32):
    return [(torch.arange(torch.Size(shape).numel()) - 2).reshape(shape).to(dtype) for shape in shapes]


def job_of(case):
    return Job(case, lambda: values(*(item.sizes for item in case.inputs), dtype=case.inputs[0].dtype))


def structure(model):
    """Each output as an expression of the inputs, which is all of a model but its names."""
    graph = model.graph
    known = {"": None} | {item.name: index for index, item in enumerate(graph.input)}
    known |= {item.name: repr(onnx.numpy_helper.to_array(item)) for item in graph.initializer}
    for node in graph.node:
        call = node.op_type, [known[name] for name in node.input], list(node.attribute)
        known |= {name: (call, index) for index, name in enumerate(node.output)}
    types = [item.type.tensor_type for item in (*graph.input, *graph.output)]
    shapes = [(t.elem_type, ["?" if dim.dim_param else dim.dim_value for dim in t.shape.dim]) for t in types]
    return [known[item.name] for item in graph.output], shapes


THROUGH_A_VIEW = case_of(
    [
        ("t.default", X),
        ("select.int", ResultRef(0), 0, 1),
        ("add_.Tensor", ResultRef(1), 1.5),
        ("mul.Tensor", X, Y),
        ("max.dim", ResultRef(3), 1),
    ],
    (3, 4),
    (3, 4),
    outputs=(ResultRef(4, 1), ResultRef(3), ResultRef(1), X, Y),
)
SIZES = case_of(
    [("reshape.default", X, (Formula("*", SizeRef(0, 0), 2), -1))], (3, 4), dimensions=(Dimension(0, 0, "n"),)
)
CASES = {
    "a program that writes through a view": THROUGH_A_VIEW,
    "a composite operator that ONNX has": case_of([("layer_norm.default", X, (4,))], (3, 4)),
    "one that is decomposed": case_of([("cosine_similarity.default", X, Y)], (3, 4), (3, 4), dtype=torch.float16),
    "type promotion": case_of([("mul.Tensor", X, 0.5)], (3,), dtype=torch.int32),
    "arithmetic on sizes": SIZES,
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_the_short_cut_gives_the_public_model(name, dynamic, monkeypatch):
    exporter, job = Exporter(dynamic=dynamic), job_of(CASES[name])
    with monkeypatch.context() as patch:
        patch.delattr(torch.onnx, "export")
        (quick,) = exporter.batch([job])
    assert structure(quick.model) == structure(exporter.alone(job).model)


def test_without_the_private_stages_cases_are_exported_one_by_one(monkeypatch):
    monkeypatch.setattr(private, "works", lambda: False)
    monkeypatch.delattr(private, "tracing")
    job = job_of(case_of([("neg.default", X)], (3,)))
    assert Onnx().build([job], CPU).run({0: job.example()})[0][0].tolist() == [2, 1, 0]


def test_a_case_that_cannot_be_exported_spoils_no_other_and_leaves_torch_as_it_was():
    scalar = case_of([("add.Tensor", X, ScalarRef(0))], (3,))
    scalar = Case(scalar.calls, (Step(scalar.inputs, (2,)),))
    cases = [scalar, case_of([("lgamma.default", X)], (3,)), case_of([("neg.default", X)], (3,))]
    before = dict(torch.ops.aten.linear.default.py_kernels)
    *refused, exported = Exporter().batch([job_of(case) for case in cases])
    assert all(Onnx().declines(error) for error in refused)
    assert [node.op_type for node in exported.model.graph.node] == ["Neg"]
    assert torch.ops.aten.linear.default.py_kernels == before and not torch.compiler.is_exporting()


def test_a_dynamic_program_serves_other_sizes():
    build = Onnx(dynamic=True).build([job_of(THROUGH_A_VIEW)], CPU)
    expected = tensors.flatten(operators.execute(THROUGH_A_VIEW, values((5, 7), (5, 7)), CPU))
    torch.testing.assert_close(build.run({0: values((5, 7), (5, 7))})[0], expected)


@pytest.mark.parametrize("alone", [False, True])
def test_only_named_dimensions_are_symbols_and_tied_ones_share_theirs(alone):
    tied = Dimension(0, 0, "n"), Dimension(1, 1, "n")
    calls = [("neg.default", X), ("abs.default", Y)]
    job = job_of(case_of(calls, (3, 4), (2, 3), outputs=(ResultRef(0), ResultRef(1)), dimensions=tied))
    exported = Exporter(dynamic=True).alone(job) if alone else Exporter(dynamic=True).batch([job])[0]
    (a, b), (c, d) = (item.type.tensor_type.shape.dim for item in exported.model.graph.input)
    assert a.dim_param == d.dim_param != "" and (b.dim_value, c.dim_value) == (4, 2)
    assert exported.serves(((9, 4), (2, 9)))
    assert not exported.serves(((9, 4), (2, 8))) and not exported.serves(((9, 5), (2, 9)))


def test_a_step_outside_what_the_trace_assumed_is_not_run():
    # The slice is taken to end at 4, which a shorter input would not reach.
    job = job_of(case_of([("narrow.default", X, 0, 0, 4)], (6,)))
    build = Onnx(dynamic=True).build([job], CPU)
    assert build.run({0: values((9,))})[0][0].tolist() == [-2, -1, 0, 1]
    with pytest.raises(NeedsRebuild):
        build.run({0: values((3,))})


def test_a_dynamic_reproducer_marks_and_ties_the_same_dimensions():
    tied = Dimension(0, 0, "n"), Dimension(1, 0, "n")
    case = case_of([("cat.default", (X, Y))], (3,), (3,), dimensions=tied)
    scope = {"torch": torch, "fn": lambda x, y: torch.cat([x, y]), "inputs": lambda: tuple(values((3,), (3,)))}
    with private.remembered_tables():
        exec("\n".join(Onnx(dynamic=True).script(case, CPU, single=True).lines), scope)
    assert len({str(item.shape) for item in scope["program"].model.graph.inputs}) == 1
    assert len(scope["tested"](*values((5,), (5,)))) == 10
