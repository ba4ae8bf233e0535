"""Modules in `check` and `compare`: their weights, the weights' gradients, and their buffers."""

import copy
import ctypes
import json

import pytest
import torch
import torch.nn.functional as F
from hypothesis import Phase, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

import difftest
from difftest.backends import Compiled
from difftest.core.user_code import assembly
from difftest.engine.storage import finding_files, setups

X = torch.linspace(-2, 3, 40).cos().reshape(5, 8)


@pytest.fixture(autouse=True)
def seeded_and_not_reduced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    settings.register_profile("not-reduced", settings(), phases=[Phase.generate])
    settings.load_profile("not-reduced")
    yield
    settings.load_profile("difftest-tests")


def check(kernel, like, **options):
    return difftest.check(kernel, like=like, **{"inputs": [(X,)], "dtypes": "float32", "cases": 6} | options)


def mismatch(kernel, like, **options):
    with pytest.raises(difftest.Mismatch) as caught:
        check(kernel, like, **options)
    return caught.value


class Shift(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(8))

    def forward(self, x):
        return x + self.offset


class AveragesTheOffsetsGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, offset):
        return x + offset

    @staticmethod
    def backward(ctx, grad):
        return grad, grad.mean(0)


class WrongBackward(Shift):
    def forward(self, x):
        return AveragesTheOffsetsGradient.apply(x, self.offset)


class NoOffset(Shift):
    def forward(self, x):
        return x + 0 * self.offset


class OffsetThroughHalf(Shift):
    def forward(self, x):
        return x + self.offset.float().to(x.dtype)


class BiasedVariance(nn.BatchNorm1d):
    def forward(self, x):
        before = self.running_var.clone()
        result = super().forward(x)
        if self.training:
            self.running_var = 0.9 * before + 0.1 * x.detach().var(0, correction=0)
        return result


class ReplacesItsBuffers(nn.BatchNorm1d):
    def forward(self, x):
        if self.training:
            self.running_mean, self.running_var = self.running_mean.clone(), self.running_var.clone()
        return super().forward(x)


class ForgetsTheMeanInEvaluation(nn.BatchNorm1d):
    def forward(self, x):
        if self.training:
            return super().forward(x)
        return F.batch_norm(x, torch.zeros_like(self.running_mean), self.running_var, self.weight, self.bias)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", (torch.arange(8) < 4).float())

    def forward(self, x):
        return x * self.mask


class KnowsTheMask(Masked):
    def forward(self, x):
        return torch.cat([x[:, :4], x[:, 4:] * 0], 1)


class Checkpointed(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.library = nn.Linear(8, 3), ctypes.CDLL(None)  # a library cannot be copied

    def forward(self, x):
        return checkpoint(self.inner, x, use_reentrant=False, preserve_rng_state=False)


def test_both_modules_get_the_same_weights_whatever_they_call_them_and_are_left_as_they_were():
    kernel, like = Checkpointed(), nn.Linear(8, 3)
    before = [(weight, weight.clone()) for weight in (*kernel.parameters(), *like.parameters())]
    check(kernel, like, gradients=True)
    for (weight, value), now in zip(before, (*kernel.parameters(), *like.parameters()), strict=True):
        assert now is weight and torch.equal(now, value) and now.grad is None
    assert kernel.training


def test_tied_weights_and_a_layer_used_twice_stay_tied():
    def network():
        first, second = nn.Linear(8, 8), nn.Linear(8, 8)
        second.weight = first.weight
        return nn.Sequential(first, second, first)

    check(network(), network(), cases=2, gradients=True)


@pytest.mark.parametrize("inputs", [[(X,)], st.integers(1, 4).map(lambda rows: (X[:rows],))], ids=["example", "drawn"])
def test_weights_are_varied(inputs):
    assert mismatch(NoOffset(), Shift(), inputs=inputs, gradients=False).kind == "value"


def test_weights_are_cast():
    check(OffsetThroughHalf(), Shift(), dtypes=["float16", "float32"])
    assert "offset: float64[8]" in str(mismatch(OffsetThroughHalf(), Shift(), dtypes="float64", gradients=False))


def test_sizes_that_the_constructor_settles_stay_and_the_others_vary():
    shapes = set()

    class Noting(nn.Linear):
        def forward(self, x):
            shapes.add(x.shape)
            return super().forward(x)

    check(Noting(8, 5), nn.Linear(8, 5), cases=10)
    assert {width for _, width in shapes} == {8} and len(shapes) > 3


def test_a_weights_gradient_is_judged_with_a_reproducer_and_a_replay():
    found = mismatch(WrongBackward(), Shift())
    assert found.kind == "gradient" and "gradient of offset" in str(found)
    script = found.reproducer.read_text()
    assert "import difftest" not in script and "from difftest" not in script
    with pytest.raises(AssertionError):
        exec(script, {"__name__": "wrong"})
    stored = finding_files.load(found.reproducer.parent / "finding.json", with_code=True)
    kernel = setups.backend(stored.observed.setup, stored.observed.case).kernel_for("model")
    assert type(kernel.module).__name__ == "WrongBackward"
    exec(script.replace("grad.mean(0)", "grad.sum(0)"), {"__name__": "mended"})


def test_gradients_may_be_named():
    check(WrongBackward(), Shift(), gradients="x")
    assert mismatch(WrongBackward(), Shift(), gradients=["offset"]).kind == "gradient"
    difftest.check(AveragesTheOffsetsGradient.apply, like=torch.add, inputs=[(X, X[0])], gradients=0, cases=3)
    with pytest.raises(difftest.UsageError, match="Did you mean offset"):
        check(WrongBackward(), Shift(), gradients="ofset")


def test_gradients_of_an_operators_arguments_may_be_named():
    def kernel(x, other):
        return x * other.detach()

    options = {
        "like": torch.ops.aten.mul.Tensor,
        "dtypes": "float32",
        "cases": 8,
        "where": lambda x, y: torch.is_tensor(y) and x is not y,
    }
    difftest.check(kernel, gradients="x", **options)
    with pytest.raises(difftest.Mismatch):
        difftest.check(kernel, gradients="other", **options)


def test_buffers_are_judged_afterwards_whether_they_are_written_or_replaced():
    check(ReplacesItsBuffers(8), nn.BatchNorm1d(8))
    assert "running_var afterwards" in str(mismatch(BiasedVariance(8), nn.BatchNorm1d(8)))


def test_a_module_is_built_again_with_its_ties_attributes_and_own_tensors():
    first, masked = nn.Linear(8, 8), Masked()
    masked.mask, masked.options = torch.rand(9, 8)[0], {"act": F.gelu, "limit": float("inf"), "dims": [(1,), None]}
    masked.table = torch.rand(100)
    module = nn.Sequential(first, masked, first, nn.Linear(8, 8))
    module[3].weight = first.weight
    stored, lines = json.loads(json.dumps(assembly.take_apart(module, blank=()))), []
    call, scope = assembly.text(stored, lines.extend), {"torch": torch, "assemble": assembly.assemble}
    exec("\n".join(lines), scope)
    for again in (assembly.load(stored), eval(call, scope)):
        assert torch.equal(again(X), module(X)) and torch.equal(again[1].table, masked.table)
        assert again[0] is again[2] and again[3].weight is again[0].weight and again[1].options == masked.options


def test_the_other_mode_is_judged_on_other_statistics():
    assert "in_training=False" in str(mismatch(ForgetsTheMeanInEvaluation(8), nn.BatchNorm1d(8), cases=20))


def test_a_constant_buffer_is_cast_and_not_varied():
    check(KnowsTheMask(), Masked(), dtypes=["float32", "bfloat16"], gradients=False)


def test_a_table_that_no_checkpoint_holds_is_not_mended_by_sharing():
    kernel, like = Masked(), Masked()
    for module in (kernel, like):
        module.register_buffer("mask", module.mask, persistent=False)
    check(kernel, like, dtypes="bfloat16")
    kernel.mask[4] = 1
    assert mismatch(kernel, like).kind == "value"


def test_weights_that_cannot_be_paired_keep_their_values_with_a_warning():
    class Transposed(nn.Module):
        def __init__(self, linear):
            super().__init__()
            self.weight, self.bias = nn.Parameter(linear.weight.detach().t().clone()), copy.deepcopy(linear.bias)

        def forward(self, x):
            return x @ self.weight + self.bias

    like = nn.Linear(8, 8)
    with pytest.warns(RuntimeWarning, match="no tensor like weight"):
        check(Transposed(like), like)


def test_compare_judges_weights_gradients_unless_autograd_is_off():
    assert difftest.compare(WrongBackward(), X, like=Shift()).message.startswith("gradient of offset")
    assert difftest.compare(Shift(), X, like=Shift())
    with torch.no_grad():
        assert difftest.compare(WrongBackward(), X, like=Shift())


def test_compare_judges_buffers_and_leaves_them():
    kernel, like = BiasedVariance(8), nn.BatchNorm1d(8)
    with torch.no_grad():
        assert difftest.compare(kernel, X, like=like).message.startswith("running_var afterwards")
    assert difftest.compare(ReplacesItsBuffers(8), X, like=like)
    assert kernel.num_batches_tracked == like.num_batches_tracked == 0


def test_compare_gives_no_module_anothers_weights():
    verdict = difftest.compare(nn.Linear(8, 2), X, like=nn.Linear(8, 2))
    assert verdict.status == "fail" and "other values in weight, bias" in str(verdict)


def test_a_gradient_that_is_only_rounding_casts_no_doubt_on_a_model():
    model = nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2), nn.Tanh())
    verdict = difftest.compare(model, X, backend="eager")
    assert verdict and "subgraphs" not in str(verdict) and "gradient of 0.bias" in str(verdict)


def test_compare_judges_what_a_compiler_does_to_weights_gradients_and_buffers():
    def compiler(old, new):
        def rewrite(graph, inputs):
            for node in graph.graph.find_nodes(op="call_function", target=old):
                node.target = new
            graph.recompile()
            return graph

        return Compiled(backend=rewrite)

    def frozen_bias(x, weight, bias):
        return F.linear(x, weight, bias.detach())

    def no_statistics(x, mean, variance, *rest):
        return F.batch_norm(x, mean.clone(), variance.clone(), *rest)

    model = nn.Sequential(nn.BatchNorm1d(8), nn.Linear(8, 2))
    assert difftest.compare(model, X, backend=compiler(F.linear, F.linear), search=False)
    wrong = difftest.compare(model, X, backend=compiler(F.linear, frozen_bias), search=False)
    assert wrong.message.startswith("gradient of 1.bias")
    wrong = difftest.compare(model, X, backend=compiler(F.batch_norm, no_statistics), search=False)
    assert wrong.message.startswith("0.running_")
