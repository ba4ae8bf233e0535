"""The lines with which a reproducer works out a derivative from differences of the float64 forward."""

from collections.abc import Sequence

from difftest.core.case import Case
from difftest.core.runtime.derivatives import UPSTREAM
from difftest.core.runtime.forms import subscripts
from difftest.core.transform import Derivative
from difftest.core.verdict import Evidence

# A script takes the first of these steps that gives the verdict's value.
STEPS = (1e-4, 1e-3, 1e-5, 1e-6, 1e-2)
_FORMULAS = {
    1: "(moved(h) - moved(-h)) / (2 * h)",
    2: "(moved(h, h) - moved(h, -h) - moved(-h, h) + moved(-h, -h)) / (4 * h * h)",
}


def expected(
    case: Case, evidence: Evidence, outputs: int, wide: str, weighted: Sequence[str], step: float, is_complex: bool
) -> list[str]:
    """Statements that bind `expected` to the evidence's one element.

    `outputs` is how many the case has, and `wide` the expression for float64 copies of its arguments. For a plain
    backward, `weighted` are the statements that return the sum of `out` times the upstream gradient.
    `is_complex` is said of the tensor that is compared.
    """
    transform, meant = case.transform, Derivative((), evidence.position)
    if transform:
        meant = transform.derivatives[evidence.position - outputs]
    lengths = ["s", "t"][: len(meant.along) + (meant.by is not None)]
    body = [f"args = {wide}"]
    for number, length in zip(meant.along, lengths, strict=False):
        assert transform is not None
        variables = ", ".join(f"args[{index}]" for index in transform.inputs)
        body.append(f"along = {transform.directions.__name__}([{variables}], {number})")
        body += [f"args[{i}] = args[{i}] + {length} * along[{place}]" for place, i in enumerate(transform.inputs)]
    element = str(list(evidence.element)) if evidence.element else "[...]"
    if meant.by is not None:
        moving = f"args[{meant.by}].data"
        moving = f"torch.view_as_real({moving})" if case.inputs[meant.by].dtype.is_complex else moving
        body.append(f"{moving}{element} += {lengths[-1]}")
    body.append("out = fn(*args)" + (subscripts((0, *transform.output)) if transform else ""))
    if meant.by is None:
        body.append(f"return {'torch.view_as_real(out)' if is_complex else 'out'}{element.removesuffix('[...]')}")
    elif transform:
        body.append(f"return (out.conj() * directions([out], {UPSTREAM})[0]).real.sum()")
    else:
        body += weighted
    header = f"def moved({', '.join(lengths)}):  # the forward in float64, a small step away"
    return [header, *(f"    {line}" for line in body), "", f"h = {step:g}", f"expected = {_FORMULAS[len(lengths)]}"]
