"""Real bugs and harmless differences, through `difftest.compare`.

Each bug is given with its right answer. The test first asks the backend directly whether it is still wrong, and
then requires the verdict to say the same, so that it holds on the day upstream mends the bug.
"""

import math
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import difftest

pytestmark = pytest.mark.slow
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


def verdict_on(backend, function, *args, **options):
    return difftest.compare(function, *args, backend=backend, search=False, **options)


def assert_fails_only_if(wrong, kinds, verdict):
    assert verdict.status == ("fail" if wrong else "pass"), str(verdict)
    assert not wrong or verdict.kind in kinds, str(verdict)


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
    kinds = ["value", "nonfinite"] if got.dtype == right.dtype else ["dtype"]
    assert_fails_only_if(not correct, kinds, verdict_on(backend, function, *args))


def test_the_gradient_of_a_window_that_hangs_over_the_edge():
    def pool(x):
        return F.avg_pool2d(x, kernel_size=3, stride=2, ceil_mode=True)

    x = counting(1, 2, 6, 6).requires_grad_()
    got, right = (torch.autograd.grad(out.sum(), x)[0] for out in (directly("compiled", pool, (x,)), pool(x)))
    assert right[0, 0, -1, -1] == 1 / 4
    assert_fails_only_if(not torch.allclose(got, right), ["gradient"], verdict_on("compiled", pool, x))


def test_a_product_with_one_is_a_new_tensor():
    def unchanged(x):
        return torch.mul(x, 1.0)

    x = counting(2, 4)
    shares = directly("compiled", unchanged, (x,)).data_ptr() == x.data_ptr()
    assert_fails_only_if(shares, ["alias"], verdict_on("compiled", unchanged, x))


def test_a_scatter_keeps_its_result_when_its_input_is_cleared():
    def patched(base, start):
        result = torch.slice_scatter(base, start, dim=0, end=len(start))
        base.zero_()
        return result

    got = directly("compiled", patched, (counting(6, start=1), torch.full((3,), -1.0)))
    verdict = verdict_on("compiled", patched, counting(6, start=1), torch.full((3,), -1.0))
    assert_fails_only_if(got.tolist() != [-1, -1, -1, 4, 5, 6], ["value", "alias"], verdict)


def test_eagers_gelu_of_infinity_does_not_depend_on_the_layout():
    stepped = torch.full((96, 3), inf)[:, 0]
    differs = F.gelu(stepped).isnan().any() != F.gelu(stepped.contiguous()).isnan().any()
    assert_fails_only_if(differs, ["nonfinite"], verdict_on("eager", lambda x: F.gelu(x), stepped))


@pytest.mark.filterwarnings("ignore:gradients are not tested")
def test_a_division_that_kills_eager_is_a_crash():
    def quotient(x, y):
        return torch.div(x, y, rounding_mode="trunc")

    least = torch.iinfo(torch.int64).min
    script = f"import torch; torch.div(torch.tensor([{least}]), torch.tensor([-1]), rounding_mode='trunc')"
    killed = subprocess.run([sys.executable, "-c", script], capture_output=True).returncode < 0
    verdict = verdict_on("eager", quotient, tensor([least]), tensor([-1]), isolate=True)
    assert verdict.kind == ("crash" if killed else ""), str(verdict)


def there_and_back(small, large):
    return (small + large) - large


SWAMPED = (tensor([0.125, 0.375, 1.0]).half(), torch.full((3,), 4096.0).half())
# The backend's result may differ from eager's, and both are honest.
HARMLESS = {
    "a fused sum is kept in float32": ("compiled", there_and_back, SWAMPED),
    "the runtime adds halves in float32": ("onnx", there_and_back, SWAMPED),
    "a cast there and back is skipped": ("compiled", lambda x: x.bfloat16().float(), (counting(9, start=1) / 7,)),
    "the order of a sum decides it": ("compiled", lambda x: x.sum(), (tensor([3e7, 0.5, -3e7]).repeat(41),)),
    "a mean swamps the spread": ("compiled", lambda x: F.layer_norm(x, [37]), (counting(3, 37).cos() + 2e4,)),
    "a cast is out of range": ("compiled", lambda x: x.char(), (tensor([1e15, -inf, 500, nan]).repeat(10),)),
    "another random stream": ("compiled", lambda x: torch.rand_like(x), (torch.zeros(12),)),
    "either zero is the larger": (
        "compiled",
        lambda x: 1 / torch.maximum(x, -x),
        (tensor([0.0, -0.0, 0.0]),),
    ),
    "rounding makes a tie": ("compiled", lambda x: torch.argmax(x + 2048), (tensor([0.25, 0.75, 0.5]).half(),)),
    "every index ties": ("onnx", lambda x: torch.topk(x, 4), (torch.full((17,), 2.0),)),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_difference_is_no_failure(name):
    backend, function, args = HARMLESS[name]
    verdict = verdict_on(backend, function, *args)
    assert verdict.status in ("pass", "undecided"), str(verdict)


REFUSED = {
    "the runtime lacks the dtype": (lambda x: F.conv2d(x, x[..., :2, :2]), counting(1, 1, 4, 4).double()),
    "the exporter lacks the operator": (lambda x: torch.lgamma(x), counting(3, start=1)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_is_no_failure(name):
    verdict = verdict_on("onnx", *REFUSED[name])
    assert verdict.status in ("unsupported", "pass"), str(verdict)
