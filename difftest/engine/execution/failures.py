"""A failed check, with all that triage and the reducer need to know of it without running anything."""

from dataclasses import replace
from typing import Any

from difftest.core.case import PROGRAMS, Case, Values
from difftest.core.finding import Sample
from difftest.core.runtime import tensors
from difftest.core.runtime.children import logged
from difftest.core.triggers import REFUSED
from difftest.core.verdict import VALIDATION, Verdict
from difftest.engine.execution import sites
from difftest.engine.execution.errors import Account
from difftest.engine.execution.trials import Failure, Part
from difftest.semantics import features, operators
from difftest.strategies import examples
from difftest.strategies.generators import Drawn


def of(drawn: Drawn, sample: Sample, verdict: Verdict, value_class: str, run_eager: bool = True) -> Failure:
    """`drawn` ends at the step that failed."""
    found = features.of_check(drawn.case, sample.values) | ({REFUSED: True} if verdict.kind == VALIDATION else {})
    parts = _parts(drawn.case.at(-1), sample.values) if drawn.op == PROGRAMS and run_eager else ()
    site = sites.raised_in(verdict.details.error) if isinstance(verdict.details, Account) else ""
    return Failure(drawn, sample, verdict, found, value_class, parts=parts, site=site)


def _parts(case: Case, values: Values) -> tuple[Part, ...]:
    """Each call of a program as a case of its own, with the values that it gets in eager."""
    found = []

    def noting(target: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            alone, given = examples.case_of(target, args, kwargs)
            alone = alone.with_inputs(lambda item: replace(item, requires_grad=case.requires_grad))
            found.append(Part(alone, Sample(given), features.of_check(alone, given) | case.context.features()))
            return operators.callee(target)(*args, **kwargs)

        return call

    plain = [tensor.detach() for tensor in tensors.place(case.inputs, values).tensors]
    with logged(RuntimeError):  # only the device under test has a kernel for it
        operators.execute(case, plain, tensors.CPU, noting)
    return tuple(found)
