"""`pytest --pyargs difftest.suite`, as a kernel's author runs it."""

import shutil

import pytest

pytestmark = pytest.mark.slow
KERNELS = """
import torch

def neg(x):
    return x.neg() + (x.dtype is torch.int8) + ({second} and x.dtype is torch.float16)

kernels = {{"aten.neg.default": neg, "aten.abs.default": torch.abs}}
"""


def suite(pytester, *options):
    mine = ("--difftest-backend", "mine.py:kernels", "--difftest-cases", "60")
    return pytester.runpytest_subprocess("--pyargs", "difftest.suite", "-p", "no:cacheprovider", *mine, *options)


@pytest.mark.exhaustive
def test_under_xdist_a_fault_fails_and_once_known_masks_only_its_own_triggers(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    pytester.makepyfile(mine=KERNELS.format(second=False))
    result = suite(pytester, "-n", "2", "--difftest-out", "first")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["*triggers*int8 only*", "mine.py:kernels: 2 of 2 operators judged*", "1 new findings in *"]
    )
    assert result.stdout.str().count("operators judged") == 1
    shutil.copytree(pytester.path / "first" / "findings", pytester.path / "known")
    suite(pytester, "--difftest-known", "known", "--difftest-fuzz").assert_outcomes(passed=1, xfailed=1)

    pytester.makepyfile(mine=KERNELS.format(second=True))
    result = suite(pytester, "--difftest-known", "known")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*input*float16*", "1 new findings in *, 1 known; --difftest-seed 0"])


def test_a_kernel_file_that_fails_to_import_is_named_with_its_line(pytester):
    pytester.makepyfile(mine="\nx = 1\nimport no_such_module")
    result = suite(pytester)
    assert result.ret == 2
    result.stdout.fnmatch_lines(["*mine.py:2: importing it raised ModuleNotFoundError*"])
