"""Do the outputs have eager's containers, types, dtypes and shapes?"""

from difftest.core import dtypes
from difftest.core.outcome import Outcome
from difftest.core.runtime import forms
from difftest.core.runtime.forms import TensorType
from difftest.core.verdict import Verdict, fail
from difftest.oracles.base import MAIN, Check, Outcomes
from difftest.semantics.unspecified import freedoms


def judged_outputs(check: Check) -> list[int]:
    free = {*freedoms.unspecified_outputs(check.case), *check.derivatives}  # those have an oracle of their own
    outputs = enumerate(check.baseline.eager.outputs)
    return [index for index, output in outputs if output is not None and index not in free]


def compare(check: Check, outcome: Outcome) -> Verdict | None:
    eager = check.baseline.eager
    if len(outcome.outputs) != len(eager.outputs):
        message = f"it returns {len(outcome.outputs)} values, expected {len(eager.outputs)}"
        return fail("shape", message, question="count")
    for index in judged_outputs(check):
        expected, actual, label = eager.outputs[index], outcome.outputs[index], check.output_label(index)
        assert expected is not None
        if index < len(outcome.forms) and outcome.forms[index].absent:
            continue
        if actual is None:
            return fail("shape", f"{label} is not a tensor", question="shape", position=index)
        if actual.shape != expected.shape:
            message = f"{label} has shape {list(actual.shape)}, expected {list(expected.shape)}"
            sides = {"actual": tuple(actual.shape), "expected": tuple(expected.shape)}
            return fail("shape", message, question="shape", position=index, **sides)
        # A Python number has no dtype, and a backend that returns only tensors must choose one.
        if actual.dtype is not expected.dtype and index not in eager.numbers:
            ours, theirs = dtypes.name(actual.dtype), dtypes.name(expected.dtype)
            message = f"{label} is {ours}, expected {theirs}"
            return fail("dtype", message, question="dtype", position=index, actual=ours, expected=theirs)
    return None


def _containers(check: Check, outcome: Outcome) -> Verdict | None:
    ours, theirs = outcome.forms, check.baseline.eager.forms
    if [form.path for form in ours] == [form.path for form in theirs]:
        return None
    flat = forms.is_flat(ours)
    if flat and (not check.traits.containers or (forms.is_flat(theirs) and len(ours) != len(theirs))):
        return None  # only their number is left to compare
    return fail("shape", f"it returns {forms.outline(ours)}, expected {forms.outline(theirs)}", question="containers")


def _types(check: Check, outcome: Outcome) -> Verdict | None:
    eager = check.baseline.eager
    for index in judged_outputs(check) if len(outcome.forms) == len(eager.forms) else ():
        ours, theirs = outcome.forms[index], eager.forms[index]
        if theirs.tensor is None or ours.tensor == theirs.tensor or ours.absent:
            continue
        if not check.traits.containers and ours.tensor in (TensorType(), TensorType(device=theirs.tensor.device)):
            continue
        message = f"{check.output_label(index)} is {ours}, expected {theirs}"
        return fail("dtype" if ours.tensor else "shape", message, question="type", position=index)
    return None


def _strides(check: Check, outcome: Outcome) -> Verdict | None:
    if not ("strides" in check.tolerances.strict and check.traits.strides):
        return None
    for index in judged_outputs(check):
        output, ours, theirs = outcome.outputs[index], outcome.strides[index], check.baseline.eager.strides[index]
        assert output is not None
        if output.numel() and any(size > 1 and a != b for size, a, b in zip(output.shape, ours, theirs, strict=False)):
            message = f"{check.output_label(index)} has strides {list(ours)}, expected {list(theirs)}"
            return fail("shape", message, question="strides", position=index)
    return None


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    answers = (question(check, outcomes[MAIN]) for question in (_containers, _types, compare, _strides))
    return next((failure for failure in answers if failure is not None), None)
