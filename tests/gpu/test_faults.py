"""What goes wrong on a device: sticky errors, and running out of memory."""

import pytest
import torch

import difftest

pytestmark = pytest.mark.gpu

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


def test_a_sticky_error_costs_one_worker_and_lands_on_its_own_case(campaign, tmp_path):
    (tmp_path / "sticky.py").write_text(KERNELS)
    _, report = campaign("--backend", "sticky.py:kernels", "--dtype", "float32", "--cases", 2, "--time", "150s")
    assert [(one["ops"], one["kind"]) for one in report["findings"]] == [(["aten.neg.default"], "crash")]
    (innocent,) = (row for row in report["operators"] if row["op"] == "aten.abs.default")
    assert innocent["passed"] and not innocent["failed"]


def test_out_of_memory_is_told_from_a_bug():
    def greedy(x):
        torch.empty(2 * torch.cuda.get_device_properties(x.device).total_memory, dtype=torch.uint8, device=x.device)
        return -x

    def broken(x):
        raise RuntimeError("a bug")

    x = torch.ones(3, device="cuda")
    verdict = difftest.compare(greedy, x, like="aten.neg.default")
    assert (verdict.status, verdict.message) == ("undecided", "the device ran out of memory")
    assert difftest.compare(broken, x, like="aten.neg.default").status == "fail"
    assert difftest.compare(torch.neg, x, like="aten.neg.default").status == "pass"
