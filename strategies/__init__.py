"""Hypothesis strategies for tensors and for calls of an operator."""

from difftest.strategies.public import Example, cases, tensors

__all__ = ["Example", "cases", "tensors"]
