"""A Triton softmax. Its bug: the padding of a row that is not a power of two long counts as zeros."""

import torch
import triton
import triton.language as tl

import difftest

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # on a CPU, difftest interprets the kernel


@triton.jit
def softmax_row(out, x, length, row_stride, column_stride, padding, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK).to(tl.int64)
    values = tl.load(x + row * row_stride + columns * column_stride, columns < length, padding)
    weights = tl.exp(values - tl.max(values, 0))
    tl.store(out + row * length + columns, weights / tl.sum(weights, 0), columns < length)


def launch(x, padding):
    out = x.new_empty(x.shape)
    if out.numel():
        block = triton.next_power_of_2(x.shape[1])
        softmax_row[(x.shape[0],)](out, x, x.shape[1], *x.stride(), padding, block)
    return out


def buggy(x):
    return launch(x, padding=0.0)


def fixed(x):
    return launch(x, padding=-float("inf"))


def reference(x):
    return torch.softmax(x, -1)


def check(kernel):
    example = torch.randn(4, 32, device=DEVICE)  # on which both kernels are right
    difftest.check(kernel, like=reference, inputs=[(example,)], dtypes="float32", cases=10)


if __name__ == "__main__":
    check(fixed)
    print("The fixed kernel passes.")
    check(buggy)
