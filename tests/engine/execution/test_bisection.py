"""How a failed batch is divided."""

import logging

import pytest

from difftest.core.runtime import bisection


@pytest.mark.parametrize(
    ("batch", "suspects", "kind", "parts"),
    [
        ("abcde", (), None, ["ab", "cde"]),
        ("a", (), None, ["a"]),
        ("", (), None, []),
        ("abcde", (3, 1), None, ["d", "b", "ace"]),
        ("ab", (0, 1), None, ["a", "b"]),
        ("abcd", (9,), None, ["ab", "cd"]),
        ("abAcB", (), str.lower, ["aA", "bcB"]),
        ("abAcB", (4,), str.lower, ["bB", "aAc"]),
        ("aAa", (), str.lower, ["a", "Aa"]),
        ("aAa", (1,), str.lower, ["A", "aa"]),
    ],
)
def test_the_parts(batch, suspects, kind, parts):
    assert ["".join(part) for part in bisection.split(batch, "", suspects, kind)] == parts


def test_the_log_says_why(caplog):
    with caplog.at_level(logging.INFO, "difftest"):
        bisection.split("abc", ValueError("no such type"))
    assert caplog.messages == ["split a batch of 3 into [1, 2]: no such type"]
