"""Is a derivative really that of the forward?

The reference replays eager's own formula, so it cannot tell. Differences of the float64 forward first test that
formula. If it stands, the usual budget judges the backend. If not, the backend is held to the differences themselves.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import torch

from difftest.core import dtypes
from difftest.core.outcome import Outcome
from difftest.core.runtime import derivatives, tensors
from difftest.core.text import numbers
from difftest.core.transform import Derivative
from difftest.core.verdict import Evidence, Verdict, fail
from difftest.oracles import accuracy, budget, factors
from difftest.oracles.base import MAIN, Check, Outcomes
from difftest.oracles.budget.comparison import MOST_EXCUSED, describe_failure
from difftest.semantics import baseline, declarations, validity
from difftest.semantics.baseline import Subject
from difftest.semantics.bounds import real
from difftest.semantics.derivatives import dependence, differences
from difftest.semantics.derivatives.claims import Answer, Claim, Wrong
from difftest.semantics.derivatives.differences import Forward, NoDifferences
from difftest.semantics.reference.replay import Replay, unless, widen

_log = logging.getLogger(__name__)
_KINK = "it is at a kink, or differences of the forward are too coarse there"
# A backward that agrees with eager's formula is tried against differences only if its tape is at most this long.
_SHORT_TAPE = 64
_SMALL = 1 << 11  # in a search, larger inputs test a backend's tiles, and tell nothing new of eager's formula
_NUDGE = 1 / 32  # the share of their size by which inputs are moved off a special point


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    """The derivatives that a transform returns."""
    if check.case.transform is None:
        return None
    outcome, eager = outcomes[MAIN], check.baseline.eager
    subjects = [Subject("output", index) for index in check.derivatives]
    for subject in subjects:
        ours, theirs = (subject.of(run, check.values) for run in (outcome, eager))
        assert theirs is not None
        if ours is None or ours.shape != theirs.shape:
            message = f"{check.label(subject)} does not have the shape {list(theirs.shape)}"
            return fail("gradient", message, question="shape", position=subject.position)
    by_formula = accuracy.weigh(check, outcome, subjects, "gradient")
    assert by_formula is not None
    if by_formula.status != "fail" and not (check.traits.is_eager or check.explain) and check.case.elements > _SMALL:
        return by_formula
    try:
        return _Second(check, outcome).opinion(by_formula, demanded=True)
    except NoDifferences as why:
        if check.traits.is_eager:
            return _undecided(by_formula, f"the derivative has nothing to be compared with: {why}")
        finite = all(bool(widen(output).isfinite().all()) for output in eager.outputs if output is not None)
        if by_formula.status == "fail" and not (check.moderate and finite):
            return _undecided(by_formula, "formulas for a derivative may differ on such values")
        return replace(by_formula, notes=(*by_formula.notes, f"the derivative was compared with eager's only: {why}"))


def of_backward(check: Check, outcome: Outcome, by_formula: Verdict | None) -> Verdict | None:
    """The verdict on a backward, given that against eager's formula."""
    if by_formula is None or check.case.context or len(check.case.calls) > 1:
        return by_formula
    # A kernel's own backward is independent of eager's formula already, so their agreeing is enough.
    shares_formulas = check.traits.batch > 1 and len(check.baseline.tape.entries) <= _SHORT_TAPE
    # On eager nothing else tests a user's own backward, so it is tried on every value set.
    due = check.thorough or (check.traits.is_eager and check.case.own)
    if by_formula.status == "fail" or (due and (check.traits.is_eager or shares_formulas)):
        with unless("differences do not apply to this backward", (NoDifferences,)):
            return _Second(check, outcome).opinion(by_formula, demanded=False)
    return by_formula


def _undecided(verdict: Verdict, why: str, excused: float = 1.0) -> Verdict:
    return Verdict("undecided", "", why, verdict.accuracy, excused=excused, compared=max(verdict.compared, 1))


class _Second:
    """The second opinion on one check's derivatives. Making it raises `NoDifferences` where there can be none."""

    def __init__(self, check: Check, outcome: Outcome) -> None:
        check = factors.given(check, outcome)
        self._check, self._outcome = check, outcome
        case, taken, transform = check.case, check.baseline, check.case.transform
        self._hermitian = bool(declarations.of(case.calls[0].target).hermitian)
        if transform:
            self._variables: Sequence[int] = transform.inputs
            self._meant = {Subject("output", index): meant for index, meant in check.derivatives.items()}
            outputs = [[form.path for form in taken.eager.forms].index((0, *transform.output))]
            upstreams = derivatives.directions([taken.eager.outputs[outputs[0]]], derivatives.UPSTREAM)  # type: ignore[list-item]
        else:
            self._meant = {s: Derivative((), s.position) for s in taken.views if s.kind == "gradient"}
            self._variables = [subject.position for subject in self._meant]
            outputs, upstreams = list(taken.eager.upstream), tuple(taken.eager.upstream.values())
        self._refuse_unfit()
        self._forward = Forward(case, check.values, taken.tape, outputs)
        self._upstream = torch.cat([real(widen(tensors.snapshot(given))).reshape(-1) for given in upstreams])

    def _refuse_unfit(self) -> None:
        check, case, tape = self._check, self._check.case, self._check.baseline.tape
        if check.traits.autocast or check.tolerances.oracle:
            raise NoDifferences("autocast or your own oracle decides what is near enough")
        if any(declarations.of(op).reads_layout for op in case.ops) and not all(x.is_dense for x in case.inputs):
            raise NoDifferences("the result depends on the layout")
        # `as_strided` spreads a gradient evenly over the elements that share one place, which keeps only their sum.
        overlaps = any(case.inputs[index].layouts & {"zero-stride", "overlapping"} for index in self._variables)
        if overlaps and dependence.of(case, check.values, self._variables, tape.device).restrides:
            raise NoDifferences("it restrides an input whose elements overlap")
        # Eager's formulas for a single operator may call such operators themselves.
        if case.own and any(entry.properties.hermitian for entry in tape.entries):
            raise NoDifferences("it calls an operator whose derivative takes its operand to stay Hermitian")
        if case.ops[0].startswith("aten."):
            return
        with unless("the function cannot be run with gradients", (RuntimeError,)):
            found = dependence.of(case, check.values, self._variables, tape.device)
            # On eager, a Function's own derivative is all that there is to test. A backend must follow it as it is.
            if found.stopped or (found.custom and not check.traits.is_eager):
                raise NoDifferences("the function detaches a value, or has a derivative of its own")
            if found.custom and self._is_flat():
                raise NoDifferences("the forward is a step function, so its derivative is an estimator")
            return
        raise NoDifferences("the function cannot be run with gradients")

    def _is_flat(self) -> bool:
        check = self._check
        floats = [
            i for i, out in enumerate(check.baseline.eager.outputs) if out is not None and out.is_floating_point()
        ]
        outputs = [index for index in floats if index not in check.derivatives]
        forward = Forward(check.case, check.values, check.baseline.tape, outputs)
        found = forward.carefully([self._move(derivatives.FIRST)])
        return bool((found.value.abs() <= 8 * found.error).all())

    def _move(self, number: int) -> differences.Move:
        directions = derivatives.hermitian_directions if self._hermitian else derivatives.directions
        made = directions([self._check.values[index] for index in self._variables], number)
        return dict(zip(self._variables, map(widen, made), strict=True))

    def _claim(self, subject: Subject) -> Claim:
        along, by = self._meant[subject]
        moves = [self._move(number) for number in along]
        return Claim(self._forward, self._check.values, self._variables, moves, by, self._upstream, self._hermitian)

    @cached_property
    def _formula(self) -> dict[Subject, torch.Tensor]:
        """What eager's formula gives in float64, for each derivative that has elements."""
        taken = self._check.baseline
        values = taken.reference.values
        views = {s: taken.views[s] for s in self._meant if s in taken.views and all(taken.views[s].shape)}
        if any(entry.properties.casts and dtypes.inexact(entry.reads[0].dtype) for entry in taken.tape.entries):
            replayed = Replay(differences.without_rounding(taken.tape)).run([*views.values()])
            values = dict(zip(views.values(), replayed, strict=True))
        return {subject: values[view] for subject, view in views.items()}

    def _answers(self) -> Iterator[tuple[Subject, Answer]]:
        return ((subject, self._claim(subject).answer(formula)) for subject, formula in self._formula.items())

    def opinion(self, by_formula: Verdict, demanded: bool) -> Verdict:
        """With `demanded`, eager passes only where differences have confirmed it, and nobody is accused at a kink."""
        check, answers = self._check, dict(self._answers())
        doubted = [subject for subject, answer in answers.items() if answer.wrong]
        if doubted and check.case.own and not self._wrong_nearby():
            doubted = []
        for subject in doubted:
            answers[subject] = self._of_backend(subject)
            if wrong := answers[subject].wrong:
                return self._failure(subject, wrong, formula_too=True)
        sizes = {subject: formula.numel() for subject, formula in self._formula.items()}
        confirmed = sum(answers[s].confirmed * size for s, size in sizes.items()) / max(sum(sizes.values()), 1)
        if doubted and (demanded or by_formula.status == "fail"):
            others = accuracy.weigh(check, self._outcome, (s for s in self._meant if s not in doubted), "gradient")
            if others is None or others.status != "fail":
                return self._on_differences(doubted[0], confirmed, sum(sizes.values()))
            by_formula = others
        if not demanded or not sizes:
            return by_formula
        if by_formula.status == "fail":
            return by_formula if self._confirms(by_formula.evidence) else self._beside_kinks(by_formula)
        if check.traits.is_eager and confirmed <= MOST_EXCUSED:
            return _undecided(by_formula, self._at_a_kink(), 1 - confirmed)
        return (
            replace(by_formula, excused=max(by_formula.excused, 1 - confirmed)) if check.traits.is_eager else by_formula
        )

    def _of_backend(self, subject: Subject) -> Answer:
        actual = self._actual(subject)
        return self._claim(subject).answer(actual, budget.limits(self._check, subject, actual))

    def _beside_kinks(self, by_formula: Verdict) -> Verdict:
        """The verdict where the worst element is at a kink, and so only differences can judge the others."""
        least = 1.0
        for subject in self._formula:
            answer = self._of_backend(subject)
            if answer.wrong:
                return self._failure(subject, answer.wrong, formula_too=False)
            least = min(least, answer.confirmed)
        undecided = _undecided(replace(by_formula, accuracy=()), self._at_a_kink(), 1 - least)
        return undecided if least <= MOST_EXCUSED else replace(undecided, status="pass", message="")

    def _actual(self, subject: Subject) -> torch.Tensor:
        actual = subject.of(self._outcome, self._check.values)
        assert actual is not None
        return actual

    def _at_a_kink(self) -> str:
        return f"{self._check.label(next(iter(self._meant)))}: {_KINK}"

    def _confirms(self, evidence: Evidence) -> bool:
        """Whether differences bear out the value that a failure expected."""
        subject = Subject(evidence.subject, evidence.position)
        formula = real(self._formula[subject])
        index = int(torch.arange(formula.numel()).view(formula.shape)[evidence.element])
        return self._claim(subject).confirms(index, float(formula[evidence.element]))

    def _wrong_nearby(self) -> bool:
        """Whether the formula is wrong beside these values too.

        Autograd goes through a user's function step by step, and promises nothing where a step has a kink that the
        whole has not, as `relu(x) - relu(-x)` at zero.
        """
        check, generator = self._check, torch.Generator().manual_seed(0)
        values = list(check.values)
        for index in self._variables:
            wide = widen(values[index])
            noise = torch.rand(wide.shape, generator=generator, dtype=torch.float64) + 0.5
            values[index] = (wide + noise * _NUDGE * wide.abs().clamp(1.0, 8.0)).to(values[index].dtype)
        moved = validity.conform(check.case, tuple(values))
        taken = baseline.take(check.case, moved, check.baseline.tape.device, None, check.seed)
        if taken.eager.error or taken.eager.backward_error:
            return False
        nearby = _Second(replace(check, values=moved, baseline=taken), taken.eager)
        return any(answer.wrong for _, answer in nearby._answers())

    def _on_differences(self, subject: Subject, confirmed: float, compared: int) -> Verdict:
        """The verdict where eager's formula is in doubt, and differences find nothing wrong with the backend."""
        label = self._check.label(subject)
        if confirmed <= MOST_EXCUSED:
            why = f"{label}: eager's formula disagrees with differences, which cannot settle it in this dtype"
            return Verdict("undecided", "", why, excused=1 - confirmed, compared=compared)
        notes = () if self._check.traits.is_eager else (f"{label} agrees with differences, and eager's formula not",)
        return Verdict("pass", notes=notes, excused=1 - confirmed, compared=compared)

    def _failure(self, subject: Subject, wrong: Wrong, formula_too: bool) -> Verdict:
        actual = real(widen(self._actual(subject)))
        expected, place = actual.clone(), torch.zeros_like(actual, dtype=torch.bool)
        expected.view(-1)[wrong.index], place.view(-1)[wrong.index] = wrong.expected, True
        _, evidence = describe_failure(self._check, subject, actual, expected, place, place * 2.0)
        where = str(list(evidence.element)) if actual.numel() > 1 else ""
        ours, theirs = numbers.pair(evidence.actual, wrong.expected)
        message = f"{self._check.label(subject)}{where} is {ours}, and differences of the float64 forward give {theirs}"
        evidence = replace(evidence, tolerance=wrong.tolerance, errors=(), differences=formula_too)
        shared = formula_too and not self._check.traits.is_eager
        notes = ("eager's own formula disagrees with the differences too",) if shared else ()
        return Verdict("fail", "gradient", message, notes=notes, evidence=evidence)
