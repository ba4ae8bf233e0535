"""For every operator that treats the samples of a batch apart, trouble in one sample excuses nothing in another."""

import collections
import dataclasses
import itertools
import math
import random

import pytest
import torch

from difftest import oracles
from difftest.core import dtypes
from difftest.core.runtime import tensors
from difftest.core.tolerances import Tolerances
from difftest.core.traits import Traits
from difftest.oracles.base import Check
from difftest.semantics import baseline, operators, validity
from difftest.semantics.properties import Family
from difftest.strategies import rules
from difftest.strategies.choices import Choices, Rejected
from difftest.strategies.draw import Scope
from difftest.strategies.tensor import values

pytestmark = pytest.mark.filterwarnings("ignore")

SCOPE = Scope(dtypes=(torch.float32, torch.complex64), layouts=frozenset({"contiguous"}), gradients=False)
DRAWS = 24
MOST_ELEMENTS = 2000


def first_output(case, given):
    """None where eager refuses the call, or retroubles no tensor."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        try:
            result = operators.execute(case, tensors.place(case.inputs, given).tensors, tensors.CPU)
        except (RuntimeError, IndexError, ValueError):
            return None
    first = next(iter(tensors.flatten(result)), None)
    return tensors.snapshot(first) if isinstance(first, torch.Tensor) else None


def with_first_sample(case, given, batched, change):
    """The values after `change` has worked on sample 0 of each input in `batched`, a dict from input to dimension."""
    given = [value.clone() for value in given]
    for index, dim in batched.items():
        change(given[index].narrow(dim, 0, 1))
    return validity.conform(case, tuple(given))


def scramble(sample):
    if sample.dtype is torch.bool:
        sample.logical_not_()
    else:
        sample.mul_(-1.3).add_(torch.rand(sample.shape, generator=torch.Generator().manual_seed(0)))


def batch_of(case, given):
    """The output's batch dimension and each input's, found by changing one slice and seeing what else changes."""
    output = first_output(case, given)
    for axis in range(min(output.dim(), 2)) if output is not None and output.numel() else ():
        size, batched = output.shape[axis], {}
        for (index, value), dim in itertools.product(enumerate(given), (0, 1)):
            usable = value.is_floating_point() or value.is_complex() or value.dtype is torch.bool
            if index in batched or not usable or size < 2 or value.shape[dim : dim + 1] != (size,):
                continue
            other = first_output(case, with_first_sample(case, given, {index: dim}, scramble))
            if other is not None and other.shape == output.shape:
                same = ((other == output) | (other.isnan() & output.isnan())).movedim(axis, 0)
                if same[1:].all() and not same[0].all():
                    batched[index] = dim
        if any(given[index].dtype is not torch.bool for index in batched):
            return axis, batched
    return None


def one_element(number):
    def change(sample):
        if sample.dtype is not torch.bool and sample.numel():
            sample[tuple(size // 2 for size in sample.shape)] = number

    return change


def masked_row(sample):
    if sample.numel():
        sample[(0,) * (sample.dim() - 1)] = False if sample.dtype is torch.bool else -math.inf


TROUBLES = {"NaN": one_element(math.nan), "infinity": one_element(math.inf), "a masked row": masked_row}


def verdict_with_a_wrong_last_sample(case, given, axis):
    """None where eager has no finite answer in that sample."""
    if validity.set_aside(case, given, may_crash=False) is not None:
        return "set aside"
    taken = baseline.take(case, given, tensors.CPU, None, 0)
    # Memory that nothing has written differs from run to run, which can look like a batch.
    if taken.eager.error is not None or {entry.family for entry in taken.tape.entries} == {Family.UNINITIALISED}:
        return None
    wrong = taken.eager.outputs[0].clone()
    last = wrong.select(axis, -1)
    finite = last.to(torch.complex128).isfinite().nonzero()
    if not len(finite):
        return None
    at = tuple(finite[-1])
    if wrong.dtype is torch.bool:
        last[at] = ~last[at]
    elif not dtypes.inexact(wrong.dtype):
        last[at] = last[at].long() + 100
    else:
        last[at] = last[at].item() - math.copysign(100 + abs(last[at].item()), last[at].item().real)
    outcome = dataclasses.replace(taken.eager, outputs=[wrong, *taken.eager.outputs[1:]])
    check = Check(case, given, taken, Traits(), Tolerances(), thorough=False)
    return oracles.judge(check, collections.defaultdict(lambda: outcome)).status


def batched_cases(op):
    rng = random.Random(op)
    accepted = rules.accepted_dtypes(op)
    wanted = [dtype for dtype in SCOPE.dtypes if dtype in accepted][:1]
    for seed in range(DRAWS if wanted else 0):
        try:
            case = rules.apply(op, Choices(rng.randrange), SCOPE, tuple(wanted), None)
        except Rejected:
            continue
        if not 2 <= case.elements <= MOST_ELEMENTS:
            continue
        given = values.fill(case, values.Recipe("ordinary", seed))
        if validity.set_aside(case, given, may_crash=False) is None and (batch := batch_of(case, given)):
            yield case, given, *batch


@pytest.mark.parametrize(("minor", "least"), [(False, 380), pytest.param(True, 150, marks=pytest.mark.exhaustive)])
def test_trouble_in_one_sample_excuses_no_wrong_value_in_another(minor, least):
    covered, met, missed = set(), set(), []
    troubles = itertools.cycle(TROUBLES.items())
    for op in (op for op in rules.table() if rules.is_minor(op) == minor):
        for case, given, axis, batched in itertools.islice(batched_cases(op), 1):
            # Each primitive that combines elements meets every trouble once. Other calls take the troubles in turn.
            entries = baseline.take(case, given, tensors.CPU, None, 0).tape.entries
            combines = {operators.stem(str(entry.op)) for entry in entries if entry.family is Family.SUMMING} - met
            met |= combines
            for name, trouble in itertools.islice(troubles, len(TROUBLES) if combines else 1):
                status = verdict_with_a_wrong_last_sample(case, with_first_sample(case, given, batched, trouble), axis)
                if status is not None:
                    covered.add(op)
                if status not in (None, "fail"):
                    missed.append((op, name, status))
    assert not missed, "\n".join(map(str, missed))
    assert len(covered) >= least
