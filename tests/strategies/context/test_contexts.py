"""Contexts are drawn often, are valid by construction, and replay as they were drawn."""

import contextlib
import random

import pytest
import torch

from difftest import corpus
from difftest.core.context.data import Kind
from difftest.core.runtime import tensors
from difftest.semantics import baseline
from difftest.strategies.choices import Rejected
from difftest.strategies.context import contexts
from difftest.strategies.draw import Scope
from difftest.strategies.program.programs import Programs
from difftest.strategies.tensor import values

OPS = """mm.default linear.default add.Tensor mul.Tensor sub.Tensor add_.Tensor relu.default tanh.default t.default
    sum.dim_IntList rand_like.default lt.Scalar"""


def draws(count, kinds=tuple(Kind), scope=Scope(), ops=OPS):  # noqa: B008
    ops = [f"aten.{name}" for name in ops.split()]
    programs, found = Programs(scope, corpus.load(), 4, ops), []
    programs.surround = contexts.Contexts(kinds, scope, ops).add
    programs.with_gradients = 50
    for seed in range(count):
        with contextlib.suppress(Rejected):
            found.append(programs.draw(random.Random(seed).randrange))
    return programs, found


@pytest.fixture(scope="module")
def drawn():
    return draws(160)


def test_every_kind_is_drawn_and_some_programs_stay_plain(drawn):
    cases = [item.case for item in drawn[1]]
    for field in ("parameters", "buffers", "autocast", "region", "spellings", "breaks", "change", "draws", "frozen"):
        assert any(getattr(case.context, field) for case in cases), field
    assert any(case.context.late_writes for case in cases) and any(not case.context for case in cases)
    assert not any(case.context.frozen and case.requires_grad for case in cases)


def test_answers_replay_to_the_same_case_and_without_the_context_s_to_the_plain_one(drawn):
    programs, found = drawn
    for item in [item for item in found if item.case.context][:50]:
        assert programs.replay(item.answers).case == item.case
        off = {name: None for name, choice in item.choices[0].items() if choice.kind == "context"}
        plain = programs.replay(({**item.answers[0], **off},)).case
        assert not plain.context and len(plain.calls) == len(item.case.calls) - len(item.case.context.masking)


def test_eager_runs_them_on_other_values_and_writes_no_constant(drawn):
    for case in [item.case for item in drawn[1] if item.case.context]:
        taken = baseline.take(case, values.fill(case, values.Recipe("ordinary", 5)), tensors.CPU, None, 0)
        assert taken.eager.error is None, case
        assert not set(case.context.constants) & {*taken.written, *taken.eager.aliases}


def test_contexts_keep_to_the_backend_s_kinds_and_the_user_s_operators_and_dtypes():
    scope, ops = Scope(dtypes=(torch.float32,)), "mm.default add.Tensor"
    _, found = draws(40, (Kind.WEIGHTS, Kind.AUTOCAST, Kind.BACKWARD), scope, ops)
    added = {name for item in found for name in item.case.context.features()}
    assert added == {"with weights in a module", "with a write between forward and backward"}
