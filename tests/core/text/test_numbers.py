"""Numbers in messages."""

import math

import pytest

from difftest.core.text import numbers


@pytest.mark.parametrize(
    ("actual", "expected", "shown"),
    [
        (2.0, 1.0, ("2", "1")),
        (0.0625608787, -0.429448307, ("0.0625609", "-0.429448")),
        (1.6666667, 5 / 3, ("1.66666670", "1.66666667")),
        (16777216.0, 16777217.0, ("16777216.0", "16777217.0")),
        (1.0, math.nextafter(1.0, 2), ("1.0000000000000000", "1.0000000000000002")),
        (math.nan, math.inf, ("nan", "inf")),
        (2**53, 2**53 + 1, ("9007199254740992", "9007199254740993")),
    ],
)
def test_two_numbers_show_the_digits_in_which_they_differ(actual, expected, shown):
    assert numbers.pair(actual, expected) == shown


def test_an_error_has_its_share_unless_that_is_meaningless():
    assert numbers.error(5.0, -10.0) == "5 (50%)"
    assert numbers.error(2e-6, 4.0) == "2e-06 (5.0e-07 of it)"
    assert numbers.error(3.0, 0.0) == numbers.error(3.0, 1e-40) == "3"
