"""Real bugs and harmless differences, through `difftest.compare`.

Each bug is given with its right answer. The test first asks the backend directly whether it is still wrong, and
then requires the verdict to say the same, so that it holds on the day upstream mends the bug.
"""

import importlib.util
import math
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import difftest

pytestmark = pytest.mark.slow
SHARED = Path(__file__).parents[2] / "shared" / "real_cases.py"
tensor, inf, nan = torch.tensor, math.inf, math.nan


def counting(*shape, start=0):
    return torch.arange(start, start + math.prod(shape)).float().view(shape)


def directly(backend, function, args):
    if backend == "compiled":
        torch.compiler.reset()  # torch's own functions share one wrapper, and so one limit of recompilations
        return torch.compile(function, fullgraph=True)(*args)

    class Model(torch.nn.Module):
        def forward(self, *given):
            return function(*given)

    return torch.onnx.export(Model().eval(), args, verbose=False)(*args)[0]


BUGS = {
    "remainder by infinity": (
        "compiled",
        lambda x: torch.remainder(x, inf),
        (torch.full((7,), 5.0),),
        torch.full((7,), 5.0),
    ),
    "minimum of bytes": ("compiled", lambda x: torch.amin(x, 0), (counting(16, start=9).byte(),), tensor(9).byte()),
    "any of bytes": ("compiled", torch.any, (tensor([0, 7]).byte(),), tensor(1).byte()),
    "ignored bias": (
        "compiled",
        lambda bias, a, b: torch.addmm(bias, a, b, beta=0),
        (torch.full((2,), nan), torch.ones(1, 2), counting(2, 2)),
        tensor([[2.0, 4.0]]),
    ),
    "alpha after a product": (
        "compiled",
        lambda a, c: torch.add(a @ a, c, alpha=3),
        (torch.eye(2), torch.ones(2, 2)),
        tensor([[4.0, 3.0], [3.0, 4.0]]),
    ),
    "argmax after a transpose": (
        "compiled",
        lambda x: torch.argmax(x.t() * 2),
        (tensor([[0.0, 8, 1], [2, 3, 4]]),),
        tensor(2),
    ),
    "maximum with NaN": ("onnx", lambda x: torch.amax(x, 0), (tensor([3.0, nan, 4.0]),), tensor(nan)),
    "pool divisor": (
        "onnx",
        lambda x: F.avg_pool2d(x, 2, divisor_override=2),
        (torch.ones(1, 1, 2, 2),),
        tensor([[[[2.0]]]]),
    ),
    "tiny epsilon": ("onnx", lambda x: x / (x + 1e-8), (tensor([0.0, 1.0]),), tensor([0.0, 1.0])),
    "label smoothing": (
        "onnx",
        lambda x, target: F.cross_entropy(x, target, label_smoothing=1.0),
        (tensor([[0.0, math.log(3)]]), tensor([1])),
        tensor(-(math.log(0.25) + math.log(0.75)) / 2),
    ),
    "large integer division": (
        "onnx",
        lambda x, y: torch.div(x, y, rounding_mode="trunc"),
        (tensor([2**25 + 1]), tensor([1])),
        tensor([2**25 + 1]),
    ),
    "log sigmoid far out": ("onnx", F.logsigmoid, (tensor([-30.0]),), tensor([-30.0])),
}


@pytest.mark.parametrize("name", BUGS)
def test_the_verdict_says_whether_the_backend_is_right(name):
    backend, function, args, right = BUGS[name]
    torch.testing.assert_close(function(*args), right, equal_nan=True)
    got = directly(backend, function, args)
    correct = got.dtype == right.dtype and torch.allclose(got.double(), right.double(), 1e-5, equal_nan=True)
    correct = correct and (right.is_floating_point() or torch.equal(got, right))
    assert difftest.compare(function, *args, backend=backend, search=False).status == ("pass" if correct else "fail")


def shared(group):
    if not SHARED.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason="the shared cases are absent"))]
    spec = importlib.util.spec_from_file_location("real_cases", SHARED)
    module = sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))  # Dynamo imports it by name
    spec.loader.exec_module(module)
    return [pytest.param(case, id=case.id) for case in getattr(module, group) if case.needs != "sequence"]


def verdict_on(case):
    args = case.args()
    if case.needs == "gradient":
        args[0].requires_grad_()
    return difftest.compare(case.fn, *args, backend=case.backend, isolate=case.needs == "crash", search=False)


def stands(case):
    """Whether the bug shows without difftest's help."""
    if case.needs == "crash":
        return False  # a pass means that eager came back

    def observe(run):
        args = case.args()
        args[0].requires_grad_(case.needs == "gradient")
        out = run(args)
        shares = out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()
        return torch.autograd.grad(out.sum(), args[0]) if out.requires_grad else out, shares

    def tested(args):
        if case.needs == "layout":
            return case.fn(*(arg.contiguous() for arg in args))
        return directly(case.backend, case.fn, args)

    try:
        torch.testing.assert_close(observe(tested), observe(lambda args: case.fn(*args)), equal_nan=True)
    except AssertionError:
        return True
    return False


@pytest.mark.parametrize("case", shared("BUGS"))
def test_shared_bugs_fail(case):
    verdict = verdict_on(case)
    if verdict.status == "pass" and not stands(case):
        pytest.skip("the bug does not show on this version or processor")
    assert verdict.status == "fail", str(verdict)
    if case.needs in ("dtype", "alias", "gradient", "crash"):
        assert verdict.kind == case.needs


@pytest.mark.parametrize("case", shared("BENIGN"))
def test_shared_harmless_differences_do_not_fail(case):
    verdict = verdict_on(case)
    assert verdict.status in (("unsupported", "pass") if case.needs == "error" else ("pass", "undecided")), str(verdict)
