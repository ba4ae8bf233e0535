"""What a special function's series or recurrence may lose, and what it may not."""

import pytest
import torch

import difftest

aten = torch.ops.aten


@pytest.mark.parametrize(
    ("op", "args"),
    [
        (aten.special_bessel_j0.default, (torch.tensor([1, 2, -71, 87, 3]),)),
        (aten.special_airy_ai.default, (torch.tensor([1, 2, -3790263, 0, -1]),)),
        (aten.special_chebyshev_polynomial_t.default, (torch.tensor([0.3, 0.0, 0.5, 0.9]), torch.tensor(9))),
        (aten.special_hermite_polynomial_h.default, (torch.tensor([0.3, 1e12, 0.5, 2.0]), torch.tensor(9))),
    ],
    ids=["the phase of an integer", "a phase of many periods", "a root", "an overflow"],
)
@pytest.mark.parametrize(("factor", "expected"), [(1, "pass"), (1.001, "fail")])
def test_eagers_float32_passes_and_a_wrong_element_beside_it_fails(op, args, factor, expected):
    def kernel(*args):
        result = op(*args)
        result[0] *= factor
        return result

    assert difftest.compare(op, *args, backend="eager").status == "pass"
    assert difftest.compare(kernel, *args, like=op).status == expected


def test_a_wrong_logit_without_eps_fails():
    x = torch.tensor([0.25, 0.75])
    assert difftest.compare(lambda x, *_: x.logit() * 1.01, x, like=aten.logit.default).status == "fail"
