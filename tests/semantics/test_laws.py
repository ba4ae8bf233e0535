"""Each distribution takes eager's draws, and refuses those of a near miss."""

import pytest
import torch

import difftest

aten = torch.ops.aten
IMAGES = torch.linspace(-3, -1, 600).view(10, 20, 3)
WEIGHTS = torch.tensor([8.0, 0.0, 1.0, 3.0]).repeat(100, 1)


def sorted_after_the_first(weights, count, replacement=False):
    drawn = aten.multinomial(weights, 3)
    return torch.cat([drawn[:, :1], drawn[:, 1:].sort().values], 1)


MISSES = {
    "cauchy": (aten.cauchy_, (IMAGES, 1.0, 2.0), lambda x, median, sigma: x.normal_(median, sigma)),
    "log_normal": (aten.log_normal_, (IMAGES, 1.0, 0.5), lambda x, mean, std: x.log_normal_(mean, std**2)),
    "geometric": (aten.geometric_, (IMAGES, 0.25), lambda x, p: x.geometric_(p).sub_(1)),
    "squared weights": (aten.multinomial, (WEIGHTS, 3, True), lambda w, *rest: aten.multinomial(w * w, *rest)),
    "a weight of zero": (aten.multinomial, (WEIGHTS, 3, True), lambda w, *rest: aten.multinomial(w + 0.05, *rest)),
    "replaced": (aten.multinomial, (WEIGHTS, 3), lambda w, count, *_: aten.multinomial(w, count, True)),
    "later draws": (aten.multinomial, (WEIGHTS.flip(1), 3), sorted_after_the_first),
    "rrelu": (aten.rrelu, (IMAGES, 0.1, 0.5, True), lambda x, *_: x * (0.1 + 0.4 * torch.rand_like(x) ** 2)),
    "alpha_dropout": (aten.alpha_dropout, (IMAGES, 0.25, True), aten.dropout),
    "feature_dropout": (aten.feature_dropout, (IMAGES, 0.25, True), aten.dropout),
    "feature_alpha_dropout": (aten.feature_alpha_dropout, (IMAGES, 0.25, True), aten.alpha_dropout),
}


@pytest.mark.parametrize(("op", "args", "miss"), MISSES.values(), ids=MISSES)
def test_a_near_miss_is_told_from_the_distribution(op, args, miss):
    assert difftest.compare(lambda *given: op(*given), *args, like=op.default).status == "pass"
    verdict = difftest.compare(lambda *given: miss(*given), *args, like=op.default)
    assert (verdict.status, verdict.kind) == ("fail", "value")
