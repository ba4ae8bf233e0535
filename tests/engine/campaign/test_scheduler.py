"""How a campaign shares its time among backends."""

import math

import pytest

from difftest.core.case import PROGRAMS
from difftest.core.finding import Analysis, Finding, Observation, Standing
from difftest.core.summary import Summary
from difftest.core.traits import Traits
from difftest.core.verdict import fail
from difftest.engine.campaign.planning import Plan
from difftest.engine.campaign.scheduler import Scheduler
from difftest.engine.campaign.tasks import Explore, ExplorePrograms
from difftest.engine.sampling.sampler import CaseKey, Mode, Sampler
from difftest.engine.sampling.schedule import Schedule
from difftest.engine.storage.settings import Settings
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Generator

OPS = [f"op{number}" for number in range(40)]


def played(cases, seconds, tasks):
    """The backend of each task in turn, where a batch on it takes its `seconds`."""
    schedules = {name: Schedule(OPS, Traits(batch=40, gradients=False), 0, cases) for name in seconds}
    scheduler, found = Scheduler(schedules, Summary()), []
    for _ in range(tasks):
        name = next(name for name in scheduler.order() if schedules[name].batches_left)
        scheduler.running.append(task := Explore(name, schedules[name].take(), seconds=seconds[name]))
        scheduler.end(task)
        found.append(name)
    return found


def test_backends_get_equal_time_at_first():
    found = played(None, {"slow": 3.0, "quick": 1.0}, 8)
    assert (found.count("slow"), found.count("quick")) == (2, 6)


def test_a_backend_that_has_been_round_its_operators_often_gives_way():
    found = played(None, {"slow": 100.0, "quick": 1.0}, 300)
    assert 100 * found.count("slow") > 4 * found.count("quick")


def test_a_dynamic_form_starts_on_other_operators_and_draws_other_cases():
    first, cases = [], []
    for dynamic in (False, True):
        traits = Traits(batch=20, gradients=False, dynamic=dynamic)
        first += [case_key.op for case_key in Schedule(OPS, traits, 0, None).take()]
        sampler = Sampler(lambda op: Generator(op, Scope()), traits, 0)
        cases += [sampler.trial(CaseKey("aten.addmm.default", 0, Mode.OPEN)).drawn.case.steps[0]]
    assert sorted(first) == sorted(OPS)
    assert cases[0] != cases[1]


def test_a_quick_backend_keeps_its_last_batches_until_a_slow_one_has_none():
    found = played(12, {"slow": 3.0, "quick": 1.0}, 24)
    assert found[1] == "quick" and found[-5:] == ["quick"] * 5


@pytest.mark.parametrize(
    ("batch", "left", "whole", "late"),
    [
        (80, 110, 3600, True),
        (80, 170, 3600, False),
        (3, 10, 3600, False),
        (80, 25, 120, False),
        (80, 15, 120, True),
        (80, math.inf, math.inf, False),
    ],
)
def test_a_slow_batch_is_not_begun_when_its_failures_could_not_be_confirmed(batch, left, whole, late):
    scheduler = Scheduler({"slow": Schedule(["aten.neg.default"], Traits(), 0, None)}, Summary())
    scheduler.done["slow", Explore], scheduler.seconds["slow", Explore] = 2, 2 * batch
    assert scheduler.too_late("slow", left, whole) == late


def share_of_programs(kind="value", found_at=90.0, known=False, features=()):
    """After three such findings of programs, in a campaign that has run for 100 seconds."""
    seen = Observation(("a", "b"), "a+b", fail(kind, ""), {"dtype": "float32", **dict(features)}, None, None, 1)
    standing = Standing(known, seconds_to_find=found_at)
    findings = {name: Finding(name, "only", seen, Analysis(triggers=()), standing) for name in "xyz"}
    scheduler = Scheduler({"only": Schedule(OPS, Traits(), 0, None)}, Summary(findings=findings, seconds=100.0))
    for _ in range(60):
        scheduler.running.append(task := scheduler.searches("only")[0]("only", [], seconds=1.0))
        scheduler.end(task)
    return scheduler.spent("only", ExplorePrograms) / scheduler.spent("only")


def test_time_goes_where_findings_of_consequence_are_still_being_made():
    assert share_of_programs() == pytest.approx(2 / 3)
    assert 0.5 < share_of_programs("error") < share_of_programs(features={"a NaN": True}) < 0.6
    assert share_of_programs(found_at=10.0) == share_of_programs(known=True) == 0.5


def test_tasks_shrink_as_time_runs_out_unless_cases_are_counted():
    def sizes(cases):
        schedule = Schedule(OPS, Traits(batch=40, gradients=False), 0, cases)
        return [len(schedule.take(left)) for left in (120, 3600, 120, 5)]

    assert (sizes(None), sizes(9)) == ([10, 40, 20, 8], [40] * 4)


@pytest.mark.parametrize(("batch", "cases", "share"), [(40, None, 0.25), (40, 400, 1.0), (1, None, 1.0)])
@pytest.mark.parametrize("shard", [(0, 1), (1, 3)])
def test_minor_operators_get_fewer_builds_only_when_time_is_shared(batch, cases, share, shard):
    ops = ["aten.add.Tensor", "aten.hstack.default"]
    schedule = Schedule(ops, Traits(batch=batch, gradients=False), 0, cases, shard, minor=frozenset(ops[1:]))
    taken = [case_key.op for _ in range(20) for case_key in schedule.take()]
    assert taken.count(ops[1]) / taken.count(ops[0]) == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize("named", [(), ("add", "sinc")])
def test_programs_call_a_minor_operator_only_if_it_is_named(named):
    plan = Plan(Settings(backends=("eager",), ops=named, max_calls=3))
    minor = "aten.sinc.default"
    assert (minor in plan.executors()["eager"]._generator(PROGRAMS).patterns.ops) == bool(named)
    assert (minor in plan.schedules(Summary())["eager"].minor) != bool(named)
