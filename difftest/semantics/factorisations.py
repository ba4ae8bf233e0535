"""The factorisations on a tape whose factors a case returns, so that a backend's own choices can be seen."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from difftest.core.outcome import Outcome
from difftest.semantics.baseline import Baseline, Subject
from difftest.semantics.matrices import conditions, structure
from difftest.semantics.properties import Factors
from difftest.semantics.reference.replay import same, widen
from difftest.semantics.reference.tape import Entry, Tape, View

# An entry's results as a backend returned them, with None for each that the case does not return.
Chosen = tuple[torch.Tensor | None, ...]


class Shown(NamedTuple):
    """Where a case returns one factor. It may return the transpose or the conjugate, as `torch.svd` does."""

    subject: Subject
    transposed: bool
    conjugated: bool


@dataclass(frozen=True, slots=True)
class Factorisation:
    """One entry, with the place of each of its results that is returned. Oracles and reproducers judge by it."""

    entry: Entry
    shown: tuple[Shown | None, ...]
    source: int | None  # the input that holds the matrix, unless the case computes that

    @property
    def errors(self) -> Callable[..., conditions.Errors]:
        assert self.entry.properties.factors is not None
        return conditions.ERRORS[self.entry.properties.factors]

    @property
    def options(self) -> dict[str, Any]:
        """The call's arguments that `errors` needs."""
        wanted = [*inspect.signature(self.errors).parameters][1 + len(self.shown) :]
        return {name: self.entry.named[name] for name in wanted if name in self.entry.named}

    @property
    def is_whole(self) -> bool:
        """Whether the matrix and enough of the factors can be seen for `errors`. Eigenvalues alone are enough."""
        kind = self.entry.properties.factors
        made = [0 not in view.shape for view in self.entry.produces]
        missing = [place for place, shown in enumerate(self.shown) if shown is None and made[place]]
        if kind in (Factors.SVD, Factors.EIGH) and not all(made):  # values without vectors are unique
            return False
        if 0 in self.entry.reads[0].shape:
            return False
        return self.source is not None and (not missing or (kind is Factors.EIG and missing == [1]))

    @property
    def has_free_derivative(self) -> bool:
        """Whether it returns vectors that may turn as the matrix moves: complex ones, or a basis of what is left."""
        kind, shape = self.entry.properties.factors, self.entry.reads[0].shape
        vectors = [view for view, shown in zip(self.entry.produces, self.shown, strict=False) if shown]
        vectors = [view for view in vectors if len(view.shape) == len(shape)]
        if kind in (Factors.SVD, Factors.QR) and any(min(view.shape[-2:]) > min(shape[-2:]) for view in vectors):
            return True
        return kind in (Factors.SVD, Factors.EIGH, Factors.EIG) and any(view.dtype.is_complex for view in vectors)

    def factors(self, outcome: Outcome, baseline: Baseline) -> Chosen:
        """The outcome's factors in double precision, as the entry's operator returns them."""

        def factor(shown: Shown | None) -> torch.Tensor | None:
            if shown is None or (found := shown.subject.of(outcome, baseline.values)) is None:
                return None
            found = widen(found.mT if shown.transposed else found)
            return (found.conj() if shown.conjugated else found).resolve_conj()

        return tuple(map(factor, self.shown))


def of(baseline: Baseline) -> list[Factorisation]:
    found, tape = [], baseline.tape
    for entry in tape.entries:
        if entry.properties.factors is None or entry.in_backward:
            continue
        operand = structure.operand(entry.properties, entry.named)
        # The report of success that some operators add is no factor.
        results = entry.produces[:2] if "check_errors" in entry.named else entry.produces
        shown = tuple(_shown(baseline, entry, view) for view in results)
        if any(shown):
            found.append(Factorisation(entry, shown, _source(baseline, tape, operand)))
    return found


def following(baseline: Baseline, outcome: Outcome) -> Baseline:
    """The baseline whose reference makes the free choices that this outcome shows."""
    every = of(baseline)
    chosen = {id(found.entry): found.factors(outcome, baseline) for found in every}
    if all(_same(entry.chosen, chosen[id(entry)]) for entry in baseline.tape.entries if id(entry) in chosen):
        return baseline
    followed = _with_choices(baseline, chosen)
    eagers = {id(found.entry): found.factors(baseline.eager, baseline) for found in every}
    if not all(_same(eagers[key], chosen[key]) for key in chosen):
        followed.eager = _carried_over(_with_choices(baseline, eagers), followed)
    return followed


def choosing_like(tape: Tape, other: Tape) -> Tape:
    """The tape with the choices of another one, which starts with the same factorisations."""
    chosen = (entry.chosen for entry in other.entries if entry.properties.factors)
    entries = [entry._replace(chosen=next(chosen, ())) if entry.properties.factors else entry for entry in tape.entries]
    return replace(tape, entries=entries)


def _with_choices(baseline: Baseline, chosen: Mapping[int, Chosen]) -> Baseline:
    entries = [entry._replace(chosen=chosen.get(id(entry), ())) for entry in baseline.tape.entries]
    return replace(baseline, tape=replace(baseline.tape, entries=entries))


def _carried_over(own: Baseline, other: Baseline) -> Outcome:
    """Eager's outcome, had it made the other's choices with its own errors. Its choices alone are no error."""
    eager = own.eager

    def carried(kind: str, position: int, tensor: Any) -> Any:
        ours, theirs = own.reference.values, other.reference.values
        if (view := own.views.get(Subject(kind, position))) is None or tensor is None or view not in theirs:
            return tensor
        moved = (widen(tensor) - ours[view] + theirs[view]) if tensor.dtype is not torch.bool else theirs[view]
        return tensor.where(same(ours[view], theirs[view]), moved.to(tensor.dtype))

    return replace(
        eager,
        outputs=[carried("output", *pair) for pair in enumerate(eager.outputs)],
        changed={position: carried("input", position, tensor) for position, tensor in eager.changed.items()},
        gradients=eager.gradients and [carried("gradient", *pair) for pair in enumerate(eager.gradients)],
    )


def _same(ours: Chosen, theirs: Chosen) -> bool:
    pairs = zip(ours, theirs, strict=True)
    return bool(ours) and all(a is b if a is None or b is None else torch.equal(a, b) for a, b in pairs)


def _shown(baseline: Baseline, entry: Entry, result: View) -> Shown | None:
    rewritten = (before.storage for later in baseline.tape.after(entry) for before, _ in later.writes)
    if 0 in result.shape or result.storage in rewritten:
        return None
    for subject, view in baseline.views.items():
        plain = replace(view, conjugated=result.conjugated)
        if subject.kind != "gradient" and result in (plain, _transposed(plain)):
            return Shown(subject, plain != result, view.conjugated != result.conjugated)
    return None


def _transposed(view: View) -> View:
    shape, strides = ((*sizes[:-2], *sizes[-2:][::-1]) for sizes in (view.shape, view.strides))
    return replace(view, shape=torch.Size(shape), strides=strides)


def _source(baseline: Baseline, tape: Tape, operand: View) -> int | None:
    return None if tape.writes_to(operand.storage) or operand not in baseline.starts else baseline.starts.index(operand)
