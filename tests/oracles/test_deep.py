"""A deep model is judged with one pair of replays at most."""

import pytest
import torch
from torch import nn

import difftest
from difftest.semantics.rounding.replays import Rounding


@pytest.fixture
def judged(monkeypatch):
    torch.manual_seed(0)
    replays, run = [], Rounding.run
    monkeypatch.setattr(Rounding, "run", lambda self, views: replays.append(self) or run(self, views))
    layers = (one for _ in range(16) for one in (nn.Linear(384, 384), nn.Tanh(), nn.LayerNorm(384)))
    model, x = nn.Sequential(*layers).requires_grad_(False), torch.randn(4, 384)

    def judge(change, then=lambda y: y):
        replays.clear()
        verdict = difftest.compare(lambda x: change(then(model(x))), x, like=lambda x: then(model(x)))
        return verdict.status, len(replays)

    return judge


def at_one_element(amount):
    return lambda y: y.index_put((torch.tensor(1), torch.tensor(7)), torch.tensor(amount), accumulate=True)


def test_what_is_as_accurate_as_eager_needs_no_replay(judged):
    assert judged(lambda y: y * (1 + 2**-23)) == ("pass", 0)


@pytest.mark.parametrize("amount", [0.5, torch.nan, torch.inf])
def test_one_grossly_wrong_element_needs_one_pair(judged, amount):
    assert judged(at_one_element(amount)) == ("fail", 2)


def test_an_error_near_the_budget_is_not_passed(judged):
    statuses = [judged(at_one_element(amount))[0] for amount in (1e-4, 3e-3)]
    assert statuses == ["pass", "undecided"]


def test_an_open_element_is_excused_and_a_wrong_one_beside_it_is_not(judged):
    def with_an_open_column(y):
        return torch.cat([(y[:, :1].abs() + 1).mul(1e30).int().float() * 1e-9, y], 1)

    def other_cast(y):
        return torch.cat([y[:, :1].neg(), y[:, 1:]], 1)

    assert judged(other_cast, with_an_open_column)[0] == "pass"
    assert judged(lambda y: at_one_element(0.5)(other_cast(y)), with_an_open_column)[0] == "fail"
