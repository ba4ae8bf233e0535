"""What goes wrong on any device: sticky errors, and running out of memory."""

import pytest
import torch

import difftest

KERNELS = """
import torch

def negative(x):
    # An index past the end is a device-side assertion, after which every call in the process fails.
    torch.zeros(1, device=x.device)[torch.full((1,), 5, device=x.device)]
    return -x

def absolute(x):
    return x.abs()

kernels = {"aten.neg.default": negative, "aten.abs.default": absolute}
"""
CHECK = """
import runpy, sys
import difftest
[runpy.run_path(name) for name in sys.argv[2:]]
difftest.check(negative, like="aten.neg.default", dtypes="float32", device=sys.argv[1])
"""


def test_a_sticky_error_costs_one_fork_and_lands_on_its_own_case(campaign, caplog, python, tmp_path, device):
    (tmp_path / "sticky.py").write_text(KERNELS)
    with caplog.at_level("INFO", "difftest"):
        _, report = campaign("--backend", "sticky.py:kernels", "--dtype=float32", "--layout=contiguous", "--cases=1")
    assert [(entry["ops"], entry["kind"]) for entry in report["findings"]] == [(["aten.neg.default"], "crash")]
    (innocent,) = (row for row in report["operators"] if row["op"] == "aten.abs.default")
    assert innocent["passed"] and not innocent["failed"]
    started = [line for line in caplog.messages if "started a sandbox" in line]
    assert len(started) > 2 and all("by fork" in line for line in started), started
    (script,) = tmp_path.glob("out/findings/*/repro.py")
    assert device == "standin" or "assert" in python(script).stderr  # the stand-in's first night runs one


def test_check_reports_a_sticky_error_with_its_call(device, imports, python, tmp_path):
    (tmp_path / "sticky.py").write_text(KERNELS + CHECK)
    said = python("sticky.py", device, *imports).stderr.rpartition("difftest.Mismatch: ")[2]
    assert "crash" in said and "torch.neg(x)" in said and "float32[" in said, said
    assert len([*tmp_path.glob("difftest-out/check/findings/*/repro.py")]) == 1


def test_a_bad_index_never_reaches_the_device(device):
    x, index = torch.ones(3, device=device), torch.tensor([7], device=device)
    assert difftest.compare("aten.index_select.default", x, 0, index, backend="eager").status == "invalid"
    assert x.sum().item() == 3


def test_out_of_memory_is_told_from_a_bug(device):
    def greedy(x):
        torch.empty(1 << 42, dtype=torch.uint8, device=x.device)
        return -x

    def broken(x):
        raise RuntimeError("a bug")

    x = torch.ones(3, device=device)
    verdict = difftest.compare(greedy, x, like="aten.neg.default")
    assert (verdict.status, verdict.message) == ("undecided", "the device ran out of memory")
    assert difftest.compare(broken, x, like="aten.neg.default").status == "fail"
    assert difftest.compare(torch.neg, x, like="aten.neg.default").status == "pass"


@pytest.mark.parametrize("past", [0, 1])
def test_a_write_past_an_input_is_seen(device, past):
    def kernel(x):
        if past:
            x.as_strided((1,), (1,), len(x)).fill_(0)
        return -x

    verdict = difftest.compare(kernel, torch.ones(3, device=device), like="aten.neg.default")
    assert (verdict.status, verdict.kind) == (("fail", "memory") if past else ("pass", ""))
