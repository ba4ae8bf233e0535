"""`compare(..., then=[...])`: one compiled function through several calls."""

import pytest
import torch

import difftest
from difftest.backends import Compiled

pytestmark = pytest.mark.slow

X = torch.arange(1.0, 5.0)
HONEST = Compiled(backend="eager")


def stale():
    """A compiler whose guards are as good as missing: it serves every graph with the first that it saw."""
    graphs = []

    def keeping_the_first(graph, example):
        graphs.append(graph)
        return graphs[0]

    return Compiled(backend=keeping_the_first)


class Scaling(torch.nn.Module):
    def forward(self, x):
        return x * (2.0 if self.training else 3.0)


def test_every_call_is_judged_after_the_changes_before_it():
    scales = [2.0]
    then = [lambda: scales.append(3.0), (X + 1,), {"shift": 1}, lambda: scales.append(4.0)]
    verdict = difftest.compare(lambda x, shift=0: x * scales[-1] + shift, X, backend=HONEST, then=then)
    assert verdict and "4 calls were judged" in verdict.notes


def test_a_stale_call_is_named():
    model = Scaling()
    then = [(X,), lambda model: model.eval()]
    verdict = difftest.compare(model, X, backend=stale(), then=then, search=False)
    assert verdict.kind == "value" and verdict.message.startswith("in call 3, output[")
    assert model.training and difftest.compare(model, X, backend=HONEST, then=then)


def test_a_callable_argument_may_change():
    arguments = (lambda x, f: f(x), X, torch.sin)
    assert difftest.compare(*arguments, backend=HONEST, then=[(X, torch.cos)])
    assert "in call 2" in difftest.compare(*arguments, backend=stale(), then=[(X, torch.cos)], search=False).message


MODEL = Scaling()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"then": [X]}, "not a Tensor"),
        ({"then": (X,)}, "is a list"),
        ({"then": [lambda: MODEL.eval()]}, "a copy of the module"),
        ({"then": [MODEL.train]}, "a copy of the module"),
        ({"then": [(X,)], "backend": "eager"}, "on `compiled`"),
        ({"then": [(X,)], "isolate": True}, "isolate"),
    ],
)
def test_a_sequence_that_would_test_nothing_is_refused(keywords, words):
    with pytest.raises(difftest.UsageError, match=words):
        difftest.compare(MODEL, X, **{"backend": HONEST, **keywords})
