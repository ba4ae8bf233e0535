"""What a sandbox keeps within bounds."""

import contextlib
import math

import pytest

from difftest.backends import Eager
from difftest.core import tensors
from difftest.core.leeway import Leeway
from difftest.engine import sandbox
from difftest.engine.lab import Lab


@pytest.mark.parametrize(("size", "kept"), [(10, True), (200_000, False)])
def test_a_compiler_cache_is_emptied_once_it_is_too_large(size, kept, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "_CACHE_BYTES", 100_000)
    monkeypatch.setattr(sandbox, "_WEIGH_SECONDS", -1.0)
    labs = {"eager": Lab(Eager(), tensors.CPU, Leeway())}
    with contextlib.closing(sandbox.Sandbox(lambda: labs, tensors.CPU, tmp_path, sandbox.Limits(), fork=True)) as host:
        assert list(host.stream("eager", "describe", (), math.inf))
        (kernel := tmp_path / "inductor" / "kernel.so").parent.mkdir(exist_ok=True)
        kernel.write_bytes(bytes(size))
        assert list(host.stream("eager", "describe", (), math.inf))
    assert kernel.exists() == kept
