"""Custom operators that write to their arguments. A compiler cannot see inside them, and must trust their schemas."""

import torch

NAMESPACE = "difftest_ops"


def define_operators() -> None:
    # Reproducers copy this function's source, so it may use `torch` and nothing else.
    def add_into(self: torch.Tensor, other: torch.Tensor) -> None:
        self.add_(other)

    def swap(self: torch.Tensor, other: torch.Tensor) -> None:
        kept = self.clone()
        self.copy_(other)
        other.copy_(kept)

    if not hasattr(torch.ops.difftest_ops, "swap_"):
        torch.library.define("difftest_ops::add_into_", "(Tensor(a!) self, Tensor other) -> ()")
        torch.library.define("difftest_ops::swap_", "(Tensor(a!) self, Tensor(b!) other) -> ()")
        torch.library.impl("difftest_ops::add_into_", "default", add_into)
        torch.library.impl("difftest_ops::swap_", "default", swap)


def is_custom(op: str) -> bool:
    return op.startswith(f"{NAMESPACE}.")
