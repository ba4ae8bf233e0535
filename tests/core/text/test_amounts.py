"""Durations as people write them."""

import pytest

import difftest
from difftest.core.text import amounts


def test_amounts():
    assert [amounts.seconds("t", text) for text in ("90s", "10m", "1h30m", "2")] == [90, 600, 5400, 2]
    for text in ("soon", "-5s", "0", "5 parsecs"):
        with pytest.raises(difftest.UsageError, match="such as 90s"):
            amounts.seconds("t", text)
