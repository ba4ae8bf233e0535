"""Calls that eager refuses: `compare` and `check` on kernels that refuse them too, and on kernels that do not."""

import logging
import os
import runpy
import signal

import pytest
import torch
import torch.nn.functional as F

import difftest
from difftest.engine.execution import refusals

aten = torch.ops.aten
STRICT = {"strict": ["validation"]}
P, TARGET = torch.tensor([0.25, 0.5]), torch.tensor([0.0, 2.0])
MASK = torch.tensor([True, False])


def careless_loss(p, target, weight=None, reduction=1):
    if weight is None and p.shape == target.shape and p.dtype is target.dtype and ((p >= 0) & (p <= 1)).all():
        target = target.clamp(0, 1)
    return aten.binary_cross_entropy(p, target, weight, reduction)


def careless_dropout(x, p, train):
    return aten.dropout(x, abs(p), train)


def dying_loss(p, target, weight=None, reduction=1):
    os.kill(os.getpid(), signal.SIGSEGV)


def compare_loss(kernel, **options):
    return difftest.compare(kernel, P, TARGET, like=aten.binary_cross_entropy.default, **options)


@pytest.mark.parametrize("strict", [False, True])
def test_unless_asked_an_accepted_call_stays_invalid_with_a_note(strict):
    verdict = compare_loss(careless_loss, strict=strict)
    assert (verdict.status, verdict.kind) == ("invalid", "")
    assert verdict.message == "RuntimeError: all elements of target should be between 0 and 1"
    assert verdict.notes[0].startswith("the backend accepted the call: it returns float32[] = 0.49")


def test_when_asked_it_fails_with_a_reproducer(tmp_path):
    verdict = compare_loss(careless_loss, out=tmp_path, **STRICT)
    assert (verdict.status, verdict.kind) == ("fail", "validation")
    with pytest.raises(AssertionError, match="accepts a call that eager refuses"):
        runpy.run_path(str(verdict.cause.reproducer))


def test_a_refusal_in_any_words_is_no_failure_and_no_pass():
    def kernel(*arguments):
        raise KeyError("no")

    verdict = compare_loss(kernel, **STRICT)
    assert verdict.status == "invalid" and verdict.refused_too
    assert not any("accepted" in note for note in verdict.notes)


def test_a_compilers_refusal_is_not_logged(caplog):
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    logger.addHandler(caplog.handler)
    try:
        backend = difftest.backends.Compiled(backend="eager")
        verdict = difftest.compare(aten.mm.default, torch.ones(2, 4), torch.ones(3, 2), backend=backend)
    finally:
        logger.removeHandler(caplog.handler)
    assert verdict.refused_too and not logging.root.manager.disable
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_kernel_that_eager_lacks_is_no_check_but_a_forbidden_dtype_is(tmp_path):
    options = {"out": tmp_path, **STRICT}
    lacking = difftest.compare(lambda x, **_: x, torch.arange(3), like=aten.gelu.default, **options)
    assert lacking.status == "invalid" and "not implemented for" in lacking.message
    forbidden = difftest.compare(lambda x, other, alpha: ~x, MASK, 1, like=aten.rsub.Scalar, **options)
    assert forbidden.kind == "validation"


@pytest.mark.parametrize(
    ("like", "arguments"),
    [
        (aten.embedding.default, (torch.ones(3, 2), torch.tensor([3]))),
        (aten.gather.default, (torch.ones(3), 0, torch.tensor([-1]))),
        (aten.nll_loss_nd.default, (torch.ones(1, 3), torch.tensor([3]))),
        # Eager names only the first fault of these.
        (aten.index_add.default, (torch.ones(3), 0, torch.tensor([7]), torch.ones(1, dtype=torch.float64))),
        (lambda table, rows: (table @ table)[rows], (torch.ones(3, 2), torch.tensor([7]))),
    ],
)
def test_no_index_that_is_out_of_range_reaches_a_kernel_in_this_process(like, arguments):
    calls = []
    verdict = difftest.compare(lambda *given, **_: calls.append(given), *arguments, like=like, **STRICT)
    assert (verdict.status, verdict.notes[0], calls) == ("invalid", refusals.HELD_BACK, [])


def test_in_a_process_of_its_own_it_does(tmp_path):
    def kernel(table, rows, *rest):
        return table[rows % len(table)]

    arguments, options = (torch.ones(3, 2), torch.tensor([3])), {"isolate": True, "out": tmp_path, **STRICT}
    assert difftest.compare(kernel, *arguments, like=aten.embedding.default, **options).kind == "validation"


def test_a_search_sends_no_such_index_either():
    def kernel(table, rows, *rest):
        if not (rows.is_floating_point() or rows.is_complex()) and rows.numel() and table.dim():
            outside.append(int(rows.min()) < 0 or int(rows.max()) >= len(table))
        return aten.embedding(table, rows, *rest)

    outside = []
    summary = difftest.check(kernel, like=aten.embedding.default, cases=2, **STRICT)
    assert summary.validation["refused"] and outside and not any(outside)


def test_a_crash_on_an_invalid_call_is_a_lost_check(tmp_path):
    verdict = compare_loss(dying_loss, isolate=True, out=tmp_path, **STRICT)
    assert verdict.kind == "validation" and "SIGSEGV" in verdict.message


@pytest.mark.parametrize(
    ("kernel", "like", "because"),
    [
        (careless_loss, aten.binary_cross_entropy.default, "invalid, since target holds"),
        (careless_dropout, aten.dropout.default, "invalid, since p is -1.0"),
        (lambda a, b: torch.mm(a, b.to(a.dtype)), aten.mm.default, "same dtype"),
        (lambda a, b: torch.mm(a[:, : len(b)] if a.dim() == b.dim() == 2 else a, b), aten.mm.default, "multiplied"),
    ],
)
def test_a_search_finds_a_lost_check_only_when_asked(kernel, like, because, tmp_path):
    options = {"like": like, "cases": 2, "dtypes": ["float32"], "gradients": False, "out": tmp_path}
    assert not difftest.check(kernel, strict=["strides"], layouts=["contiguous"], **options).validation
    with pytest.raises(difftest.Mismatch, match=because) as caught:
        difftest.check(kernel, **options, **STRICT)
    assert caught.value.kind == "validation"


def test_a_kernel_that_refuses_everything_has_had_nothing_judged():
    def kernel(*arguments):
        raise NotImplementedError

    with pytest.raises(difftest.NothingJudged):
        difftest.check(kernel, like=aten.mm.default, cases=2, **STRICT)


def test_a_function_of_the_users_is_made_invalid_too(tmp_path):
    options = {"inputs": [(torch.ones(2, 3), torch.ones(3))], "cases": 2, "out": tmp_path, **STRICT}
    assert difftest.check(lambda x, w: x @ w, like=lambda x, w: x @ w, **options).validation["refused"]
    with pytest.raises(difftest.Mismatch, match="invalid, since"):
        difftest.check(lambda x, w: x @ w.to(x.dtype), like=lambda x, w: x @ w, **options)


def test_one_check_has_one_name_whatever_the_operator_and_dtype():
    def check(function, *arguments):
        with pytest.raises((RuntimeError, IndexError)) as caught:
            function(*arguments)
        return refusals.check_of(caught.value)

    empty, square = torch.ones(0), torch.ones(2, 2)
    assert check(torch.amax, empty, 0) == check(torch.argmin, empty, 0)
    assert check(torch.mm, square, square.to(torch.uint8)) == check(torch.mm, square.long(), square.cfloat())
    assert check(F.binary_cross_entropy, P, TARGET) != check(F.binary_cross_entropy, TARGET, P)
