"""Which kernel, rewrite or line a failure comes down to."""

import onnx
import pytest
import torch

from difftest.backends import Job, Onnx
from difftest.backends.onnx import runtime, sites
from difftest.core.verdict import Evidence
from difftest.engine.execution.sites import raised_in
from difftest.strategies import examples

X = torch.tensor([0.0, 2.0])


def model_of(body, dtype="float"):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 20]> main ({dtype}[2] x) => ({dtype}[2] y) {{ {body} }}'
    )


def test_the_kernel_is_the_first_that_is_wrong_on_right_inputs(monkeypatch):
    model = model_of("a = Neg(x) b = Exp(a) y = Sqrt(b)")
    assert sites.kernel(model, [X]) == ""

    def with_a_bad_exp(alone, **named):
        session = runtime.on_cpu(alone, **named)
        return lambda *given: [out * (1.01 if alone.graph.node[0].op_type == "Exp" else 1) for out in session(*given)]

    monkeypatch.setattr(sites, "on_cpu", with_a_bad_exp)
    assert sites.kernel(model, [X]) == "the Exp kernel"


def test_the_transformer_is_the_one_that_changes_the_result():
    # Fusing turns (1 / x) * x into x / x, which is exactly 1.
    model = model_of("one = Constant<value = float {1}>() a = Div(one, x) y = Mul(a, x)")
    assert sites.transformer(model, [torch.tensor([41.0, 47.0])]) == "DivMulFusion"
    assert sites.transformer(model, [torch.tensor([2.0, 4.0])]) == ""


@pytest.mark.slow
def test_the_rewrite_is_the_one_that_changes_the_result():
    # Dropping the addition keeps the sign of a negative zero.
    model = model_of("zero = Constant<value = float {0}>() a = Add(x, zero) y = Reciprocal(a)")
    assert sites.rewrite(model, [-X]) == "the rule for Add"
    assert sites.rewrite(model, [X]) == ""


@pytest.mark.parametrize(
    ("constant", "actual", "found"),
    [("float", 0.100000001, True), ("float", 0.2, False), ("double", 0.100000001, False)],
)
def test_a_slight_error_beside_a_float32_constant_is_put_down_to_it(constant, actual, found):
    body = f"c = Constant<value = {constant} {{0.1}}>() wide = CastLike(c, x) y = Mul(x, wide)"
    case, values = examples.case_of("aten.mul.Tensor", (torch.ones(2).double(), 0.1), {})
    evidence = Evidence("close", expected=0.1, actual=actual)
    assert bool(sites.narrow_number(model_of(body, "double"), Job(case, lambda: values), evidence)) == found


@pytest.mark.parametrize(("number", "found"), [(1e300, True), (0.1, False)])
def test_so_is_an_infinity_where_the_number_is_too_large_for_float32(number, found):
    model = model_of("c = Constant<value = float {inf}>() wide = CastLike(c, x) y = Mul(x, wide)", "double")
    case, values = examples.case_of("aten.mul.Tensor", (torch.ones(2).double(), number), {})
    evidence = Evidence("close", expected=number, actual=torch.inf)
    assert bool(sites.narrow_number(model, Job(case, lambda: values), evidence)) == found


def test_a_float_attribute_is_the_formats_limit_and_no_bug():
    case, values = examples.case_of("aten.leaky_relu.default", (-torch.ones(2).double(), 0.1), {})
    model, evidence = model_of("y = LeakyRelu<alpha = 0.1>(x)", "double"), Evidence(expected=-0.1, actual=-0.100000001)
    assert sites.narrow_number(model, Job(case, lambda: values), evidence) in Onnx.deliberate


@pytest.mark.parametrize(
    ("call", "site"),
    [
        (lambda: torch.nn.functional.dropout(X, 2.0), "torch.nn.functional.dropout"),
        (lambda: torch.ops.aten.mm.default(X, X), ""),
        (lambda: runtime.Session(b"no model", [runtime.CPU], X.device), ""),
    ],
    ids=["Python", "an operator", "the runtime"],
)
def test_an_error_has_a_site_only_where_python_raised_it(call, site):
    with pytest.raises(Exception) as caught:
        call()
    assert raised_in(caught.value) == site
