"""An error of a backend's native code is the backend's, although its innermost frame is difftest's."""

import importlib.util

import pytest
import torch

from difftest.backends import own_failures
from difftest.backends.errors import attempt
from difftest.core.runtime import tensors
from difftest.core.text import source


@pytest.mark.parametrize("module", own_failures.HANDING_OVER)
def test_every_module_that_hands_over_exists(module):
    assert importlib.util.find_spec(module)


def test_only_an_error_outside_those_modules_is_ours():
    unreadable = attempt(tensors.snapshot, torch.ones(2, device="meta"))
    assert isinstance(unreadable, Exception) and not own_failures.is_ours(unreadable)
    assert own_failures.is_ours(attempt(source.parameter_names, None))
