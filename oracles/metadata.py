"""Do the outputs have eager's count, dtypes and shapes?"""

from difftest.core import dtypes
from difftest.core.outcome import Outcome
from difftest.core.verdict import Verdict, fail
from difftest.oracles.base import MAIN, Check, Oracle, Outcomes
from difftest.semantics import freedoms
from difftest.semantics.baseline import Subject


def judged_outputs(check: Check) -> list[int]:
    free = freedoms.unspecified_outputs(check.case)
    outputs = enumerate(check.baseline.eager.outputs)
    return [index for index, output in outputs if output is not None and index not in free]


def compare(check: Check, outcome: Outcome) -> Verdict | None:
    eager = check.baseline.eager
    if len(outcome.outputs) != len(eager.outputs):
        message = f"it returns {len(outcome.outputs)} values, expected {len(eager.outputs)}"
        return fail("shape", message, question="count")
    for index in judged_outputs(check):
        expected, actual, label = (
            eager.outputs[index],
            outcome.outputs[index],
            check.label(Subject("output", index)),
        )
        assert expected is not None
        if actual is None:
            return fail("shape", f"{label} is not a tensor", question="shape", position=index)
        if actual.shape != expected.shape:
            message = f"{label} has shape {list(actual.shape)}, expected {list(expected.shape)}"
            return fail("shape", message, question="shape", position=index)
        # A Python number has no dtype, and a backend that returns only tensors must choose one.
        if actual.dtype is not expected.dtype and index not in eager.numbers:
            message = f"{label} is {dtypes.name(actual.dtype)}, expected {dtypes.name(expected.dtype)}"
            return fail("dtype", message, question="dtype", position=index)
    return None


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    outcome, eager = outcomes[MAIN], check.baseline.eager
    if (failure := compare(check, outcome)) is not None or not (
        "strides" in check.leeway.strict and check.traits.strides
    ):
        return failure
    for index in judged_outputs(check):
        output = eager.outputs[index]
        assert output is not None
        pairs = zip(output.shape, outcome.strides[index], eager.strides[index], strict=False)
        if output.numel() and any(size > 1 and ours != theirs for size, ours, theirs in pairs):
            message = f"has strides {list(outcome.strides[index])}, expected {list(eager.strides[index])}"
            return fail(
                "shape",
                f"{check.label(Subject('output', index))} {message}",
                question="strides",
                position=index,
            )
    return None


ORACLE = Oracle("metadata", judge)
