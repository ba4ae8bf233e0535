"""A CUDA kernel that writes into a buffer, as vLLM's do. Its bug: it ignores a stride. See swiglu.cu."""

import torch

import difftest
from difftest.backends import Extension

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
extension = Extension("swiglu.cu", host=True)
buggy, fixed = extension.buggy, extension.fixed


def reference(gate, up):
    return torch.nn.functional.silu(gate) * up


def check(kernel):
    out, gate, up = (torch.randn(5, 48, device=DEVICE) for _ in range(3))
    difftest.check(kernel, like=reference, inputs=[(out, gate, up)], writes=0, dtypes="float32", cases=30)


if __name__ == "__main__":
    check(fixed)
    print("The fixed kernel passes.")
    check(buggy)
