"""One file a family of operators. Each kernel is right on every call that it does not decline."""

from . import autograd, indexing, matmul, normalization, pointwise, randomness, reductions, ties

__all__ = ["autograd", "indexing", "matmul", "normalization", "pointwise", "randomness", "reductions", "ties"]
