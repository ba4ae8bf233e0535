"""A result against eager's own, for a program that needs no error budget (see `semantics.exactness`)."""

from dataclasses import replace

import torch

from difftest.core.runtime import tensors
from difftest.oracles.base import Check
from difftest.oracles.budget.comparison import PASS, Assessment, describe_failure
from difftest.semantics.baseline import Subject
from difftest.semantics.reference.replay import same, widen


def assess(check: Check, subject: Subject, actual: torch.Tensor) -> Assessment:
    expected = subject.of(check.baseline.eager, check.values)
    assert expected is not None
    if tensors.same_bits(actual, expected):
        return PASS
    if actual.dtype is torch.bool:  # its byte may hold anything, where a kernel left it unwritten
        actual, expected = actual.view(torch.uint8), expected.view(torch.uint8)
    actual, expected = widen(actual), widen(expected)
    if not (wrong := ~same(actual, expected)).any():
        return PASS
    message, evidence = describe_failure(check, subject, actual, expected, wrong, wrong.double() * 2)
    nonfinite = not bool(actual[evidence.element].isfinite() & expected[evidence.element].isfinite())
    return Assessment("fail", message, nonfinite, replace(evidence, whole=0.0))
