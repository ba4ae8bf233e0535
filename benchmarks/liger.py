"""Checks eight of Liger's Triton kernels, forward and backward, with no GPU and no set-up.

    pip install --no-deps liger-kernel
    python benchmarks/liger.py [NAME ...]

Each wrapper only calls Liger's own `autograd.Function`, on copies of the inputs that Liger means to overwrite.
"""

import sys
import tempfile
import time
from typing import Any

import torch
import torch.nn.functional as F
from liger_kernel import ops  # type: ignore[import-not-found]

import difftest

Tensor = torch.Tensor
_TRAINING = ["float32", "float16", "bfloat16"]


def rms_norm(x: Tensor, weight: Tensor) -> Any:
    return ops.LigerRMSNormFunction.apply(x, weight, 1e-6, 0.0, "llama", False)


def eager_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return weight * F.rms_norm(x, x.shape[-1:], eps=1e-6)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return ops.LigerLayerNormFunction.apply(x, weight, bias, 1e-5)


def eager_layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], weight, bias)


def swiglu(a: Tensor, b: Tensor) -> Any:
    return ops.LigerSiLUMulFunction.apply(a, b)


def eager_swiglu(a: Tensor, b: Tensor) -> Tensor:
    return F.silu(a) * b


def geglu(a: Tensor, b: Tensor) -> Any:
    return ops.LigerGELUMulFunction.apply(a, b)


def eager_geglu(a: Tensor, b: Tensor) -> Tensor:
    return F.gelu(a, approximate="tanh") * b


def softmax(x: Tensor) -> Any:
    return ops.LigerSoftmaxFunction.apply(x)


def eager_softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def rope(q: Tensor, k: Tensor, angles: Tensor) -> Any:
    cos, sin = _tables(angles)
    return ops.LigerRopeFunction.apply(q.clone(), k.clone(), cos, sin)  # it rotates them in place


def eager_rope(q: Tensor, k: Tensor, angles: Tensor) -> tuple[Tensor, ...]:
    cos, sin = _tables(angles)
    return tuple(x * cos + torch.cat([-x.chunk(2, -1)[1], x.chunk(2, -1)[0]], -1) * sin for x in (q, k))


def _tables(angles: Tensor) -> tuple[Tensor, Tensor]:
    twice = torch.cat([angles, angles], -1).detach()[None]
    return twice.cos(), twice.sin()


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return ops.LigerGroupNormFunction.apply(x, weight, bias, x.shape[1], 2, 1e-5)


def eager_group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.group_norm(x, 2, weight, bias)


def cross_entropy(x: Tensor, target: Tensor) -> Any:
    return ops.LigerCrossEntropyFunction.apply(x.clone(), target, None)[0]  # it leaves the gradient in its input


def eager_cross_entropy(x: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(x, target)


def _leaves(*shapes: Any) -> tuple[Tensor, ...]:
    return tuple(torch.randn(shape, requires_grad=True) for shape in shapes)


def examples() -> dict[str, tuple[Tensor, ...]]:
    torch.manual_seed(0)
    return {
        "rms_norm": _leaves((5, 48), 48),
        "layer_norm": _leaves((5, 48), 48, 48),
        "swiglu": _leaves((5, 48), (5, 48)),
        "geglu": _leaves((5, 48), (5, 48)),
        "softmax": _leaves((5, 48)),
        "rope": (*_leaves((3, 5, 7, 22), (3, 1, 7, 22)), torch.randn(7, 11)),
        "group_norm": _leaves((5, 6, 17), 6, 6),
        "cross_entropy": (*_leaves((5, 48)), torch.randint(48, (5,))),
    }


def verdict(name: str, example: tuple[Tensor, ...], **options: Any) -> bool:
    """Prints one search's verdict, and says whether it passed."""
    start, found = time.process_time(), None
    with tempfile.TemporaryDirectory() as out:
        try:
            kernel, reference = globals()[name], globals()[f"eager_{name}"]
            difftest.check(kernel, like=reference, inputs=[example], gradients=True, out=out, **options)
        except difftest.Mismatch as mismatch:
            found = mismatch
    title = f"{name}{', without float64 and empty inputs' if options else ''}"
    print(f"{title}: {found.kind if found else 'pass'} in {time.process_time() - start:.1f} CPU seconds", flush=True)
    if found:
        print(found, flush=True)
    return found is None


def main() -> None:
    for name, example in examples().items():
        if name in (sys.argv[1:] or [name]) and not verdict(name, example):
            # A search ends at its first finding, which is mostly at an edge.
            verdict(name, example, dtypes=_TRAINING, where=lambda *args: all(x.numel() for x in args))


if __name__ == "__main__":
    main()
