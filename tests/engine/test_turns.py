"""How a campaign shares its time among backends."""

import math

import pytest

from difftest.core.traits import Traits
from difftest.engine.schedule import Schedule
from difftest.engine.tasks import Explore
from difftest.engine.tickets import Booth, Ticket
from difftest.engine.turns import Turns
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Generator

OPS = [f"op{number}" for number in range(40)]


def played(cases, seconds, tasks):
    """The backend of each task in turn, where a batch on it takes its `seconds`."""
    schedules = {name: Schedule(OPS, Traits(batch=40, gradients=False), 0, cases) for name in seconds}
    turns, found = Turns(schedules), []
    for _ in range(tasks):
        name = next(name for name in turns.order() if schedules[name].batches_left)
        turns.running.append(task := Explore(name, schedules[name].take(), seconds=seconds[name]))
        turns.end(task)
        found.append(name)
    return found


def test_backends_get_equal_time_at_first():
    found = played(None, {"slow": 3.0, "quick": 1.0}, 8)
    assert (found.count("slow"), found.count("quick")) == (2, 6)


def test_one_that_has_been_round_its_operators_often_gives_way():
    found = played(None, {"slow": 100.0, "quick": 1.0}, 300)
    assert 100 * found.count("slow") > 4 * found.count("quick")


def test_a_dynamic_form_starts_on_other_operators_and_draws_other_cases():
    first, cases = [], []
    for dynamic in (False, True):
        traits = Traits(batch=20, gradients=False, dynamic=dynamic)
        first += [ticket.op for ticket in Schedule(OPS, traits, 0, None).take()]
        booth = Booth(lambda op: Generator(op, Scope()), traits, 0)
        cases += [booth.trial(Ticket("aten.addmm.default", 0, "open")).drawn.case.steps[0]]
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
    turns = Turns({"slow": Schedule(["aten.neg.default"], Traits(), 0, None)})
    turns.done["slow", Explore], turns.seconds["slow", Explore] = 2, 2 * batch
    assert turns.too_late("slow", left, whole) == late
