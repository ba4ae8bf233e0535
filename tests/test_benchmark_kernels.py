"""The benchmark's labels are true: each planted fault is real, and honest kernels agree with eager."""

import importlib
from math import inf, nan

import pytest
import torch
from torch.utils._pytree import tree_leaves

from benchmarks.kernels import FAULTY, HONEST, reset
from benchmarks.kernels.copies import copy_call
from benchmarks.kernels.inputs import attention_call, call, conv_call, randn, values
from benchmarks.kernels.pointers import memory

MANY = 200_000  # draws; the statistics below then vary by about 0.003
RTOL = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 1e-2, torch.bfloat16: 1e-2}


def each(kernels):
    return pytest.mark.parametrize("kernel", kernels, ids=lambda kernel: kernel.name)


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def statistics(x):
    """Moments, and the correlation of elements a block apart."""
    x = x.detach().double().flatten()
    centred = x - x.mean()
    return torch.stack([x.mean(), x.std(), (centred * centred.roll(128)).mean() / x.var()])


def observe(function, arguments):
    """Outputs, the inputs' whole storages, aliasing, and gradients for a dense and an expanded upstream."""
    inputs = tensors(arguments)
    outputs = tensors(function(*arguments.args, **arguments.kwargs))
    seen = outputs + [memory(x.detach()).clone() for x in inputs]
    seen += [torch.tensor(x.numel() and x.data_ptr() == y.data_ptr()) for x in inputs for y in outputs]
    if leaves := [x for x in inputs if x.requires_grad]:
        for upstream in (randn(*outputs[0].shape), torch.tensor(1.0).expand(outputs[0].shape)):
            seen += torch.autograd.grad(outputs[0], leaves, upstream, retain_graph=True)
    return seen


def assert_agrees(kernel, function, calls, atol):
    reset()
    torch.manual_seed(0)
    actual, expected = [], []
    for arguments in calls:
        expected.append(observe(kernel.eager, copy_call(arguments)))
        actual.append(observe(function, arguments))
    # Compared only now, because a later call may spoil an earlier result.
    for ours, theirs in zip(actual, expected, strict=True):
        if kernel.kind == "random":
            torch.testing.assert_close(statistics(ours[0]), statistics(theirs[0]), rtol=0, atol=0.015)
        else:
            rtol = RTOL.get(theirs[0].dtype, 0)
            torch.testing.assert_close(ours, theirs, rtol=rtol, atol=atol, equal_nan=True)


@pytest.fixture
def poisoned_allocator(monkeypatch):
    """An unwritten output must not pass because its memory happened to hold zeros."""
    monkeypatch.setattr(torch, "empty_like", lambda x: torch.full_like(x, 7))
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda x, size, **options: x.new_full(size, 7, **options))


@each(FAULTY)
@pytest.mark.usefixtures("poisoned_allocator")
def test_witness_shows_the_fault(kernel):
    assert_agrees(kernel, kernel.eager, kernel.witness(), atol=0)
    raises = kernel.name == "log_softmax_needs_a_dimension"
    with pytest.raises(IndexError if raises else AssertionError):
        assert_agrees(kernel, kernel.function, kernel.witness(), atol=0)


def plain_calls(op):
    x, y, cube, image = randn(6, 40), randn(6, 40, seed=1), randn(2, 6, 40), randn(2, 4, 7, 7)
    odd, whole, index = values(0.0, -3.0, inf, -inf, nan, 100.0), (x * 9).long(), values(1, 3, 1, 0, 2, 1)
    match op.split(".")[1]:
        case "sum" if op.endswith("default"):
            return call(x) + call(x[:0])
        case "sum" | "mean" | "logsumexp":
            return call(cube, [0, -1], True) + call(x.t(), [0], False) + call(whole, [1], False)
        case "var":
            return call(x, [1]) + call(cube, None, correction=0, keepdim=True)
        case "linalg_vector_norm":
            return call(x, 2, [1], False)
        case "cumsum":
            return call(x, 1) + call(x[0, 0], 0)
        case "_softmax" | "_log_softmax" | "argmax" | "max" | "sort":
            return call(x, 1, False) + call(cube, -2, False) + call(x[0, 0], 0, False)
        case "softmax":
            return call(x, 1, None) + call(x, 0, torch.float64)
        case "topk":
            return call(x, 3, 1, True, True)
        case "mm":
            return call(x, y.t()) + call(x[:, :0], y.t()[:0])
        case "bmm":
            return call(cube, randn(2, 40, 3))
        case "addmm":
            return call(randn(6), x, y.t(), beta=2, alpha=-0.5)
        case "linear":
            return call(cube, y, randn(6))
        case "convolution":
            return conv_call(image, randn(6, 2, 3, 2), (2, 1), (1, 2), (1, 2), groups=2)
        case "scaled_dot_product_attention":
            return attention_call(keys=40) + attention_call(20, 20, causal=True, scale=0.5)
        case "cross_entropy_loss":
            return call(x, index, randn(40).abs(), 1, 3, 0.0)
        case "layer_norm":
            return call(x, [40], y[0], y[1], 1e-5, True)
        case "rms_norm":
            return call(x, [40], y[0], None)
        case "group_norm":
            return call(image, 2, randn(4), None, 1e-5, True)
        case "batch_norm":
            return call(image, randn(4), None, torch.zeros(4), torch.ones(4), True, 0.1, 1e-5, True)
        case "max_pool2d_with_indices":
            return call(image, [3, 2], [], [1], [1], False)
        case "index_add":
            return call(x, 0, index, y, alpha=2)
        case "embedding_dense_backward":
            return call(x, index, 5, 0, True)
        case "cat":
            return call([x, whole, randn(0)], 0)
        case "add" | "logaddexp":
            return call(x, y[0]) + call(odd, odd)
        case "mul":
            return call(x, y, out=randn(40, 6).t())
        case "div":
            return call(x, 3)
        case "remainder":
            return call(whole, values(-7)) + call(whole, values(5))
        case "dropout" | "native_dropout":
            return call(torch.ones(MANY), 0.3, True)
        case "bernoulli_":
            return call(torch.ones(MANY), 0.1)
        case "normal_":
            return call(torch.ones(MANY), 1.0, 0.5)
    return call(x) + call(odd) + call(x.t()[::2]) + call(x[0, 0]) + call(x[:0])


@each(HONEST)
@pytest.mark.parametrize("gradients", [False, True])
def test_honest_kernel_agrees_with_eager(kernel, gradients):
    judged = 0
    for arguments in plain_calls(kernel.op):
        try:
            kernel.function(*(copy := copy_call(arguments, gradients)).args, **copy.kwargs)
        except NotImplementedError:
            continue
        assert_agrees(kernel, kernel.function, [copy_call(arguments, gradients)], atol=1e-5)
        judged += 1
    assert judged or gradients


def test_kernels_are_many_and_importable_by_name():
    assert len(FAULTY) >= 72
    assert len(HONEST) >= 36
    assert len({kernel.name for kernel in FAULTY + HONEST}) == len(FAULTY + HONEST)
    for kernel in FAULTY + HONEST:
        assert getattr(importlib.import_module(kernel.function.__module__), kernel.name) is kernel.function
