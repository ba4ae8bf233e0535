"""`compiled-triton`: Inductor's code for an H100, run on the CPU."""

import importlib.util
import re

import pytest
import torch
import torch.nn.functional as F

import difftest
from difftest.backends import CompiledTriton, registry
from difftest.backends.builds import Growing
from difftest.backends.errors import NeedsRebuild
from difftest.backends.triton import backend, h100, launches

pytest.importorskip("triton")
pytestmark = pytest.mark.slow


@pytest.fixture
def kernels(monkeypatch):
    """The text of each kernel that Inductor writes. `kernels.fault` is a pattern in it, and its replacement."""
    from torch._inductor.codegen.triton import TritonKernel

    class Written(list):
        fault = ("$^", "")

    def noting(*args, generate=TritonKernel.codegen_kernel, **kwargs):
        written.append(re.sub(*written.fault, generate(*args, **kwargs)))
        return written[-1]

    written = Written()
    monkeypatch.setattr(TritonKernel, "codegen_kernel", noting)
    torch.manual_seed(0)
    return written


def compare(function, *args, **settings):
    return difftest.compare(function, *args, backend=CompiledTriton(**settings), search=False)


def test_a_program_with_a_constant_a_fallback_and_gradients(kernels):
    def program(x, weight):
        return (F.conv2d(x, weight) * torch.tensor([1.0, 2, 3], dtype=x.dtype)).softmax(1)

    x, weight = (torch.randn(shape, dtype=torch.bfloat16, requires_grad=True) for shape in [(2, 3, 4, 4), (5, 3, 2, 2)])
    verdict = compare(program, x, weight)
    assert verdict and launches.INTERPRETED in verdict.notes, verdict
    assert any("gradient" in row.label for row in verdict.accuracy)
    assert kernels and all("type='cuda'" in text and "cc=90" in text for text in kernels)


def test_a_split_reduction_with_dynamic_sizes(kernels):
    assert compare(torch.sum, torch.randn(40_000), dynamic=True)
    assert len(kernels) == 2 and "ks0" in kernels[0]


def test_a_kernel_that_triton_rejects_is_an_error(kernels):
    kernels.fault = r"tl\.store\((.*)", r"tl.store(1.5 + \1"
    assert compare(torch.neg, torch.ones(3)).kind == "error"


def test_what_the_interpreter_cannot_run_is_unsupported(kernels):
    kernels.fault = r"= -(tmp\d)", r'= tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [\1], tl.int32, True, 1)'
    assert compare(torch.neg, torch.ones(3, dtype=torch.int32)).status == "unsupported"


def test_a_call_that_only_a_cpus_graph_holds_is_unsupported():
    verdict = compare(torch.ops.aten.bernoulli_.float, torch.ones(4), 0.9)
    assert verdict.status == "unsupported" and "for a GPU only" in verdict.message


def test_statistics_that_have_another_dtype_on_cuda_are_unsupported():
    def norm(x, weight):
        return torch.ops.aten.native_layer_norm.default(x, [3], weight, None, 0.1)

    verdict = compare(norm, torch.randn(2, 3).half(), torch.ones(3))
    assert verdict.status == "unsupported" and "other dtypes on CUDA" in verdict.message
    assert compare(norm, torch.randn(2, 3), torch.ones(3))


def test_attention_is_generated_and_not_left_to_the_cpus_kernel(kernels):
    def attention(q, k, v):
        return (q @ k.transpose(1, 2)).softmax(-1) @ v

    ones = torch.ones(1, 1, 1)
    assert compare(attention, ones * torch.nan, ones, ones.clone()).status != "fail"
    assert compare(F.scaled_dot_product_attention, *(torch.randn(1, 2, 3, 4) for _ in range(3)))
    assert any("exp" in text for text in kernels)


def test_a_lowering_that_needs_the_gpu_itself_is_unsupported(monkeypatch):
    from torch._inductor import lowering

    monkeypatch.setitem(lowering.lowerings, torch.ops.aten.neg.default, lambda x: torch.cuda._lazy_init())
    assert compare(torch.neg, torch.ones(3)).status == "unsupported"


def test_a_search_compiles_a_dynamic_case_only_a_few_times():
    class Recompiling(Growing):
        def run(self, arguments):
            self.growing()
            return {0: "result"}

    build = backend._Apart([Recompiling(), Recompiling()])
    assert [build.run({0: ()}) for _ in range(3)] == [{0: "result"}] * 3
    with pytest.raises(NeedsRebuild):
        build.run({0: ()})
    assert build.run({1: ()}) == {1: "result"}


def test_a_pass_without_a_kernel_says_so():
    assert backend.NO_KERNEL in compare(torch.mm, torch.ones(3, 3), torch.ones(3, 3)).notes


def test_a_finding_has_a_script_for_cuda_and_one_for_here(kernels, tmp_path):
    kernels.fault = r"(tl\.store\(.*), xmask\)", r"\1, None)"
    options = {"dtypes": "float32", "layouts": "contiguous", "gradients": False, "cases": 1, "out": tmp_path}
    with pytest.raises(difftest.Mismatch, match="not seen on a GPU") as raised:
        difftest.check(torch.ops.aten.neg.default, backend="compiled-triton", inputs=[(torch.ones(3),)], **options)
    assert raised.value.kind == "memory" and "repro_interpreted.py runs on any CPU" in str(raised.value)
    plain = raised.value.reproducer.read_text()
    assert "cuda" in plain and "import difftest" not in plain and "from difftest" not in plain
    assert "inductor_for_h100" in raised.value.reproducer.with_name("repro_interpreted.py").read_text()


def test_results_of_aten_are_laid_out_as_on_cuda():
    x = torch.arange(6.0).view(2, 3)
    assert h100.as_on_cuda(x, (2, 3), (3, 1)) is x
    moved = h100.as_on_cuda(x, (2, 3), (1, 2))
    assert moved.stride() == (1, 2) and torch.equal(moved, x)
    with pytest.raises(NotImplementedError):
        h100.as_on_cuda(x, (6,), (1,))
    with pytest.raises(NotImplementedError):
        h100.as_on_cuda(x, (2, 3), (3, 1), torch.half, "an operator")


def test_it_says_why_it_cannot_run(monkeypatch):
    tested = registry.load("compiled-triton-dynamic")
    with pytest.raises(difftest.UsageError, match="On cuda, compiled-dynamic runs the same kernels"):
        tested.available(torch.device("cuda"))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(difftest.UsageError, match="pip install triton"):
        tested.available(torch.device("cpu"))
