"""Each comparison that ends a reproducer fails on its own fault, and passes on an honest implementation."""

import itertools

import pytest
import torch

from difftest.core.case import Call, Case, InputRef
from difftest.core.finding import Finding, Observation, Sample
from difftest.core.runtime import tensors
from difftest.core.verdict import fail
from difftest.repro import comparisons
from difftest.repro.sides import Facts, Sides

BUFFER, COUNTER = torch.empty(2), itertools.count()


def writes_past_its_input(x):
    x.as_strided([3], [1])[2] = 9
    return -x


# For each question, an honest function and a faulty one.
FUNCTIONS = {
    "close": (torch.neg, lambda x: -1.01 * x),
    "equal": (lambda x: x.sum().item(), lambda x: 0.0),
    "oracle": (torch.neg, torch.abs),
    "shape": (torch.neg, lambda x: -x[None]),
    "dtype": (torch.neg, lambda x: -x.double()),
    "strides": (torch.neg, lambda x: torch.empty(4)[::2].copy_(-x)),
    "signs": (lambda x: x * 0, lambda x: x * -0.0),
    "count": (torch.neg, lambda x: (-x, -x)),
    "containers": (torch.neg, lambda x: {"out": -x}),
    "type": (torch.neg, lambda x: (-x).to_sparse()),
    "alias": (torch.clone, lambda x: x),
    "guards": (torch.neg, writes_past_its_input),
    "kept": (torch.neg, lambda x: BUFFER.copy_(-x)),
    "rerun": (torch.neg, lambda x: x + next(COUNTER)),
    "varies": (torch.rand_like, torch.zeros_like),
    "distribution": (torch.rand_like, lambda x: torch.rand_like(x) / 2),
}


@pytest.mark.parametrize("question", FUNCTIONS)
def test_a_comparison_tells_a_faulty_function_from_an_honest_one(question):
    def inputs():
        return (torch.tensor([1.0, 2.0, 0.0])[:2],)

    items, values = tensors.describe([("x", *inputs())])
    case = Case.single(Call("aten.neg.default", (InputRef(0),)), items)
    verdict = fail("value", "", question=question, element=(0,), tolerance=1e-6)
    finding = Finding(
        "id", "eager", Observation(case.ops, "neg", verdict, {"dtype": "float32"}, case, Sample(values), 2)
    )
    sides = Sides(case, verdict, Facts(eager=-values[0], oracle=torch.equal), {})
    script = "\n".join(comparisons.write(finding, sides, "float64"))
    honest, faulty = FUNCTIONS[question]
    scope = {"torch": torch, "inputs": inputs, "fn": honest}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        exec(script, scope | {"tested": honest})
        with pytest.raises(AssertionError):
            exec(script, scope | {"tested": faulty})
