"""From a backend's exception to a verdict."""

import subprocess

from difftest.backends import Eager
from difftest.engine import errors


def failed_compilation(complaint):
    error = RuntimeError(f"C++ compile error\n\nOutput:\n/scratch/a1.cpp:7:5: error: {complaint}")
    error.__cause__ = subprocess.CalledProcessError(1, ["g++", "/scratch/a1.cpp"])
    return errors.verdict(Eager(), error)


def test_compilations_that_fail_for_different_reasons_are_different_errors():
    first, second = map(failed_compilation, ("no matching function", "redeclaration of tmp"))
    assert first.message == "RuntimeError: C++ compile error: no matching function"
    assert first.evidence.actual != second.evidence.actual
