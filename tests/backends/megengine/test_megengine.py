"""MegEngine. What runs it needs `make test-megengine`; translating does not."""

import os
import subprocess
from math import inf

import pytest
import torch

import difftest
from difftest.backends import MegEngine, check_protocol
from difftest.backends.megengine.program import MODES, translate
from difftest.backends.remote import interpreter
from difftest.core.case import Call, Case, InputRef, ResultRef, Step
from difftest.core.runtime import tensors
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.strategies import rules

PYTHON = os.environ.get("MEGENGINE_PYTHON")
installed = pytest.mark.skipif(not PYTHON, reason="needs MegEngine: make test-megengine")
SEED = torch.Generator().manual_seed(0)


def floats(*shape):
    return torch.randn(shape, generator=SEED)


def weights(*shape):
    return floats(*shape).requires_grad_()


def bytes_of(dtype):
    return torch.arange(0, 120, 8).to(dtype)


# Calls on which the two frameworks' conventions differ, so that each passes only if it is translated.
CONVENTIONS = {
    "promotion": ("aten.add.Tensor", torch.tensor([100], dtype=torch.int8), torch.tensor([200], dtype=torch.uint8)),
    "reversed": ("aten.rsub.Scalar", weights(3), 2),
    "logic of numbers": ("aten.logical_xor.default", torch.tensor([0.0, 0.5, 2.0]), torch.tensor([0, 0, 3]).int()),
    "sign": ("aten.sign.default", floats(5)),
    "abs": ("aten.abs.default", weights(5)),
    "size left as it is": ("aten.expand.default", weights(3, 1), [2, -1, 4]),
    "broadcast": ("aten.broadcast_to.default", floats(1, 3), [2, 3]),
    "depthwise": ("aten.conv2d.default", weights(1, 3, 5, 5), weights(6, 1, 3, 3), weights(6), [1], [1], [1], 3),
    "3d, unbatched": ("aten.conv3d.default", floats(2, 3, 4, 5), floats(3, 2, 2, 2, 2), floats(3)),
    "transposed": ("aten.conv_transpose2d.input", floats(1, 4, 3, 3), floats(4, 3, 2, 2), None, [2], [0], [0], 2),
    "linear": ("aten.linear.default", weights(2, 3, 4), weights(5, 4), weights(5)),
    "padding counted": ("aten.avg_pool2d.default", weights(1, 1, 4, 4), [3], [1], [1], False, True),
    "padding left out": ("aten.avg_pool2d.default", floats(1, 4, 4), [3], [1], [1], False, False),
    "adaptive": ("aten.adaptive_avg_pool2d.default", weights(1, 2, 6, 5), [3, 2]),
    "momentum": (
        *("aten.batch_norm.default", weights(4, 3), weights(3), None, floats(3), floats(3).abs()),
        *(True, 0.1, 1e-5, False),
    ),
    "smoothing": ("aten.cross_entropy_loss.default", weights(3, 4), torch.tensor([0, 3, 1]), None, 1, -100, 0.1),
    "probabilities": (
        *("aten.ctc_loss.IntList", floats(6, 2, 4).log_softmax(-1), torch.tensor([[1, 2], [3, 3]])),
        *([6, 5], [2, 1]),
    ),
    "dropout": ("aten.dropout.default", floats(500), 0.25, True),
    "no dropout": ("aten.dropout.default", floats(5), 0.25, False),
    "qint8": ("difftest.add_int8.default", bytes_of(torch.int8), bytes_of(torch.int8), [0.5, 0.25, 1.0], [0, 0, 0]),
    "zero points": ("difftest.add_int8.default", bytes_of(torch.int8), bytes_of(torch.int8), [1.0] * 3, [3, -5, 1]),
}


def case_of(op, *args):
    given = []

    def leaf(value):
        if not isinstance(value, torch.Tensor):
            return value
        given.append((f"x{len(given)}", value))
        return InputRef(len(given) - 1)

    return Case.single(Call(op, literals.map_leaves(leaf, args)), tensors.describe(given)[0])


def test_each_operator_that_is_translated_can_be_drawn():
    assert set(MegEngine().operators()) <= set(rules.table())


@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_translation_is_python(name):
    lines = translate(case_of(*CONVENTIONS[name])).lines("symbolic")
    assert "fn" in compile("\n".join(lines), name, "exec").co_names


@pytest.mark.parametrize(
    ("call", "lacking"),
    [
        (("aten.abs.default", floats(2).double()), "float64"),
        (("aten.abs.default", torch.ones(2, dtype=torch.int64)), "abs in int64"),
        (("aten.mul.Scalar", floats(2).half(), 0.1), "number wider than"),
        (("aten.adaptive_avg_pool2d.default", floats(1, 1, 7, 7), [4, 4]), "uneven windows"),
        (("aten.avg_pool2d.default", floats(1, 1, 5, 5), [2], [2], [0], True), "ceil_mode"),
        (("aten.erf.default", floats(2)), "aten.erf.default"),
    ],
)
def test_what_has_no_translation_is_declined_and_not_drawn(call, lacking):
    with pytest.raises(NotImplementedError, match=lacking):
        translate(case_of(*call))
    assert not MegEngine().wants(case_of(*call))


def test_a_program_passes_results_from_call_to_call():
    calls = (Call("aten.abs.default", (InputRef(0),)), Call("aten.logaddexp.default", (ResultRef(0), InputRef(0))))
    case = Case(calls, (Step(tensors.describe([("x", floats(2))])[0]),))
    assert translate(case).body == ["t0 = F.abs(x)", "t1 = F.logaddexp(t0, x)"]


@installed
@pytest.mark.parametrize("mode", MODES)
def test_it_keeps_the_protocol(mode):
    assert check_protocol(MegEngine(mode)) == ["gradients"]


@installed
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_convention_is_translated(name, mode):
    op, *args = CONVENTIONS[name]
    verdict = difftest.compare(operators.resolve(op), *args, backend=MegEngine(mode))
    if "ctc" in op and mode == "symbolic":
        assert verdict.status == "unsupported", verdict
    elif verdict.status == "undecided" and "ctc" in op:  # the oracle does not vouch for infinite intermediates
        assert verdict.accuracy[0].backend_ulps <= verdict.accuracy[0].budget_ulps, verdict
    else:
        assert verdict.status == "pass", verdict


@installed
def test_flushed_subnormals_are_no_finding():
    for x in (torch.tensor([1e-40]), torch.tensor([1e-20])):
        assert difftest.compare(torch.ops.aten.mul.Tensor, x, x, backend="megengine").status == "unsupported"


@installed
def test_a_search_finds_the_nan_of_two_infinities(findings_of, run_alone, command):
    (finding,) = findings_of("--backend", "megengine", "--op", "logaddexp", "--dtype", "float32", "--cases", 20)
    script = finding["folder"] / "repro.py"
    assert (finding["kind"], finding["elements"]) == ("nonfinite", 1) and "inf" in script.read_text()
    assert "AssertionError" in run_alone(script).stderr
    done = command("replay", finding["folder"], "--backend", "megengine:symbolic")
    assert done.returncode == 1 and "megengine 1.13" in done.stdout


@installed
def test_a_finding_has_a_script_with_no_torch_in_it(findings_of):
    (finding,) = findings_of("--backend", "megengine:trace", "--op", "logaddexp", "--dtype", "float32", "--cases", 20)
    script = finding["folder"] / "repro_megengine.py"
    done = subprocess.run([interpreter.find(PYTHON), "-I", script], capture_output=True, text=True)
    assert "AssertionError" in done.stderr and "nan" in done.stderr


@installed
def test_two_infinities_give_nan_in_every_mode():
    x = torch.tensor([inf])
    verdicts = [difftest.compare(torch.ops.aten.logaddexp.default, x, x, backend=MegEngine(mode)) for mode in MODES]
    assert [verdict.kind for verdict in verdicts] == ["nonfinite"] * 3
