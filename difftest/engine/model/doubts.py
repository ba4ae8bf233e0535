"""How far the verdict on a whole model can be trusted, and what is left of it when the search settles nothing."""

import math
from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.case import Case
from difftest.core.verdict import Accuracy, Verdict
from difftest.engine.model.locating import Locator
from difftest.engine.model.tracing import Trace
from difftest.semantics import operators

# A budget of more than this share of a typical element would let a real fault through.
_WIDE = 0.01
_TINY = 1e-4  # as a relative root mean square: less than one rounding to 16 bits adds
# Honest implementations differ from float64 by about as much: within this factor, give or take as many ulps.
_AS_EAGER = 4.0
# A small fault in every layer adds up, though each subgraph stays within its budget. Beyond this factor, subgraphs that
# pass do not clear the whole.
_CLEARED = 8.0


def convincing(whole: Verdict, epsilon: float) -> bool:
    # However wide the budget, nothing hides in it when the error itself is far too small to matter.
    tiny = all(
        row.backend_ulps * epsilon < _WIDE and row.backend and row.backend.noise < _TINY for row in _telling(whole)
    )
    return whole.status == "pass" and (tiny or not is_wide(whole, epsilon)) and as_accurate_as_eager(whole)


def _telling(whole: Verdict) -> list[Accuracy]:
    """The errors that could cast doubt on a verdict.

    A weight's gradient is often zero but for rounding, as that of a bias before a norm is, so its error in ulps says
    nothing once it has passed.
    """
    return [row for row in whole.accuracy if not (row.of_state and whole.status == "pass")]


def is_wide(whole: Verdict, epsilon: float) -> bool:
    return any(row.budget_ulps * epsilon > _WIDE for row in _telling(whole))


def coarsest_epsilon(case: Case, autocast: torch.dtype | None) -> float:
    """The epsilon of the coarsest floats that a model is known to compute on, without a trace."""
    model = operators.callee(case.calls[0].target)
    weights = model.parameters() if isinstance(model, torch.nn.Module) else ()
    found = {autocast, *(item.dtype for item in case.inputs), *(weight.dtype for weight in weights)}
    return max((dtypes.limits(dtype).eps for dtype in found if dtype and dtype.is_floating_point), default=0.0)


def unsettled(whole: Verdict, why: str) -> Verdict:
    """The search gave no answer. A failure stands without it; a pass that needed it does not."""
    if whole.status == "pass":
        doubt = "its budget is wide" if as_accurate_as_eager(whole) else "it is far less accurate than eager"
        whole = replace(whole, status="undecided", message=f"{doubt}, and the search inside it did not settle that")
    return noting(whole, why)


def as_accurate_as_eager(whole: Verdict, factor: float = _AS_EAGER) -> bool:
    return all(row.backend_ulps <= factor * (row.eager_ulps + _AS_EAGER) < math.inf for row in _telling(whole))


def cleared(whole: Verdict, trace: Trace, locator: Locator) -> Verdict:
    """No subgraph fails. That settles an undecided model only if its own build is about as accurate as eager."""
    left = locator.unjudged()
    note = f"the whole settles little, so its {len(trace)} calls were also judged in short subgraphs: "
    if left:
        ops = sorted({str(trace.graph.calls[index].target) for index in left})
        note += f"none fails, and {len(left)} could not be judged ({', '.join(ops[:4])})"
        if as_accurate_as_eager(whole) and len(left) < len(trace):
            return noting(whole, note)
        return unsettled(whole, note)
    if trace.left_out and not as_accurate_as_eager(whole):
        return unsettled(whole, f"{note}those that were traced pass")
    if not as_accurate_as_eager(whole, _CLEARED):
        return unsettled(whole, f"{note}all pass, which a small fault in every layer would too")
    if whole.accuracy and as_accurate_as_eager(whole) and not trace.left_out:
        whole = replace(whole, status="pass", message="")
    return noting(whole, f"{note}all pass")


def standing(whole: Verdict) -> str:
    if whole.status == "fail":
        return "wrong"
    return "as accurate as eager" if as_accurate_as_eager(whole) else "far less accurate than eager"


def noting(verdict: Verdict, *notes: str) -> Verdict:
    return replace(verdict, notes=(*verdict.notes, *notes))
