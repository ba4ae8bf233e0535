"""A torch.library operator with its own backward. Its bug: the scale is treated as a constant."""

import torch

import difftest

EPS = 1e-5


def reference(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS) * weight


def define(name, through_scale):
    def save(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    def backward(ctx, gradient):
        x, weight = ctx.saved_tensors
        scale = torch.rsqrt(x.square().mean(-1, keepdim=True) + EPS)
        normalised, incoming = x * scale, gradient * weight
        if through_scale:  # the fix
            incoming = incoming - normalised * (incoming * normalised).mean(-1, keepdim=True)
        return incoming * scale, (gradient * normalised).sum(0)

    operator = torch.library.custom_op(f"rms_norm_example::{name}", reference, mutates_args=())
    operator.register_autograd(backward, setup_context=save)
    return operator


buggy = define("buggy", through_scale=False)
fixed = define("fixed", through_scale=True)


def check(kernel):
    x, weight = torch.randn(5, 16, requires_grad=True), torch.randn(16, requires_grad=True)
    difftest.check(kernel, like=reference, inputs=[(x, weight)], dtypes="float32", cases=30)


if __name__ == "__main__":
    check(fixed)
    print("The fixed kernel passes.")
    check(buggy)
