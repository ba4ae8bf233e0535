import logging
import math

import pytest
import torch
import torch.nn.functional as F

from difftest.semantics.reference.replay import unless


def test_arithmetic_is_replayed_in_float64(taped):
    reference, view = taped(lambda x: x + 1e8 - 1e8, torch.tensor([0.5]))
    assert reference.values[view].tolist() == [0.5]
    assert torch.get_default_dtype() is torch.float32


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x.half(), torch.tensor([0.1])),
        (lambda x: x == 0.1, torch.tensor([0.1])),
        (torch.nan_to_num, torch.tensor([math.inf, -math.inf, math.nan]).half()),
        (lambda x: torch.nextafter(x, x + 1), torch.tensor([1.0])),
    ],
    ids=["a narrowing cast", "a comparison", "the limits of the dtype", "bits"],
)
def test_widening_keeps_what_depends_on_the_dtype(taped, function, x):
    reference, view = taped(function, x)
    assert reference.values[view].tolist() == function(x).tolist()


def test_a_write_through_a_view_reaches_its_base(taped):
    def doubled_column(x):
        x[:, 1].mul_(2)
        return x

    reference, view = taped(doubled_column, torch.ones(2, 2))
    assert reference.values[view].tolist() == [[1, 2], [1, 2]]


def test_the_tape_leaves_out_views_and_notes_an_escape(taped):
    reference, _ = taped(lambda x: x.t().reshape(-1).exp(), torch.ones(2, 3))
    assert [str(entry.op) for entry in reference.tape.entries] == ["aten.clone.default", "aten.exp.default"]
    assert not reference.tape.escaped
    assert taped(lambda x: x * x.tolist()[0], torch.ones(2))[0].tape.escaped


@pytest.mark.parametrize(
    ("function", "terms"),
    [
        (lambda: torch.ones(2, 7) @ torch.ones(7, 3), 8),
        (lambda: torch.ones(4, 6).sum(1), 6),
        (lambda: torch.ones(4, 6).cumsum(0), 4),
        (lambda: F.conv1d(torch.ones(1, 2, 9), torch.ones(5, 2, 3)), 7),
    ],
)
def test_the_terms_of_a_sum_are_counted(taped, function, terms):
    assert taped(function)[0].tape.entries[-1].terms == terms


def test_a_fallback_is_logged_and_hides_no_other_error(caplog):
    with caplog.at_level(logging.DEBUG, "difftest"), unless("it refuses"):
        raise ValueError("bad operand")
    assert "it refuses" in caplog.text and "bad operand" in caplog.text
    with pytest.raises(KeyError), unless("it refuses"):
        raise KeyError
