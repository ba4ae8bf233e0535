"""Which finding explains a program's failure before it is cut down."""

from dataclasses import replace

import pytest
import torch

from difftest.core.case import PROGRAMS, Call, Case, InputRef, ResultRef, Step
from difftest.core.finding import Sample
from difftest.core.runtime import tensors
from difftest.core.triggers import Trigger
from difftest.core.verdict import fail
from difftest.engine.execution import failures
from difftest.engine.triage import investigation, programs
from difftest.strategies.generators import Drawn

SITE = "the pattern fuse_attention._sfdp_pattern_1"
WRONG = fail("value", "wrong", question="close", scale=1.0)


def failure(*names, site="", verdict=WRONG, x=None):
    x = torch.ones(3) if x is None else x
    inputs, _ = tensors.describe([("x", x)])
    reads = [InputRef(0), *map(ResultRef, range(len(names)))]
    calls = tuple(Call(f"aten.{name}.default", (read,)) for read, name in zip(reads, names, strict=False))
    drawn = Drawn(PROGRAMS, Case(calls, (Step(tuple(inputs)),)))
    return replace(failures.of(drawn, Sample((x,)), verdict, "ordinary"), site=site)


def explains(reduced, program, *triggers):
    finding = investigation.draft("compiled", reduced).with_analysis(site=reduced.site, triggers=triggers)
    return programs.explaining([(finding, finding.fingerprint)], program) is finding


def test_a_finding_explains_a_program_that_has_its_calls():
    assert explains(failure("cos", "exp"), failure("abs", "cos", "exp"))
    assert not explains(failure("cos", "exp"), failure("abs", "cos", "sin"))


@pytest.mark.parametrize(
    ("site", "explained"),
    [
        (SITE, True),
        (f"{SITE}3", True),
        (f"{SITE}, given softmax's dim", False),
        ("the pattern other", False),
        ("", False),
    ],
)
def test_a_finding_explains_other_calls_only_at_its_site(site, explained):
    assert explains(failure("cos", "exp", site=SITE), failure("abs", "sin", site=site)) is explained


def test_no_site_is_not_a_site_in_common():
    assert not explains(failure("cos", "exp"), failure("abs", "sin"))


def test_a_site_hides_no_other_failure_there():
    known, half = failure("cos", "exp", site=SITE), Trigger("dtype", "in", ("float16",))
    assert not explains(known, failure("abs", "sin", site=SITE), half)
    assert not explains(known, failure("abs", "sin", site=SITE, verdict=fail("shape", "wrong", question="shape")))
    at_an_edge = failure("cos", "exp", site=SITE, x=torch.ones(()))
    assert not explains(at_an_edge, failure("abs", "sin", site=SITE))


def test_a_finding_that_needs_only_some_write_explains_no_program_unseen():
    """Most programs about memory have a view and a write, whatever is wrong with them."""
    assert failure("t", "neg_").stem == "t+write+program"
    assert not explains(failure("t", "neg_"), failure("t", "abs", "cos_"))


def test_shared_memory_is_told_by_its_site_alone():
    shared, half = fail("alias", "shared", question="alias"), Trigger("dtype", "in", ("float16",))
    known = failure("cos", "exp", site=SITE, verdict=shared)
    assert explains(known, failure("abs", "sin", site=SITE, verdict=shared), half)
    assert not explains(known, failure("abs", "sin", site="the pattern other", verdict=shared), half)
    assert not explains(known, failure("abs", "sin", site=SITE), half)
