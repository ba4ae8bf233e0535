"""Hypothesis strategies for tensors, for calls of an operator, and for programs of several calls."""

from difftest.strategies.given.calls import Example, Program, cases, programs
from difftest.strategies.given.tensor import tensors

__all__ = ["Example", "Program", "cases", "programs", "tensors"]
