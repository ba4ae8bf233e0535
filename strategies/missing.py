"""The ATen operators that torch has and no rule draws, each with the reason."""

import functools

from difftest.core.runtime import internals
from difftest.core.runtime.internals import OpOverload
from difftest.semantics import declarations, operators
from difftest.strategies import rules

# In the order of a listing: what a new rule would add most to comes first.
NO_RULE = "it has a kernel of its own, and no rule yet"
BORROWED = "campaigns leave it out, but it borrows a relative's rule when you name it"
INTERNAL = "it is internal to torch, and has no rule"
COMPOSITE = "torch runs it as other operators, and it has no rule of its own"
BACKWARD = "it is a backward, which only the gradients of its forward reach"
NOT_DENSE = "it has no kernel for dense tensors on a CPU, so there is no reference"
NO_TENSOR = "it neither returns nor writes a tensor"
SCRIPT = "only TorchScript has it, so no backend is ever handed it"
REASONS = (NO_RULE, BORROWED, INTERNAL, COMPOSITE, BACKWARD, NOT_DENSE, NO_TENSOR, SCRIPT)


@functools.cache
def _overloads() -> dict[str, list[OpOverload]]:
    """Every form that the dispatcher has, by stem."""
    found: dict[str, list[OpOverload]] = {}
    for name in sorted(internals.operator_names()):
        if (
            name.startswith("aten.")
            and operators.exists(name)
            and isinstance(op := operators.resolve(name), OpOverload)
        ):
            found.setdefault(operators.stem(name), []).append(op)
    return found


def stems() -> list[str]:
    """The operators of which no form has a rule."""
    return sorted(_overloads().keys() - set(map(operators.stem, rules.table())))


def reason(stem: str) -> str:
    """Why an ATen operator without a rule is not drawn."""
    if not (forms := _overloads().get(stem)):
        return SCRIPT
    # torch derives an `out=` form for most operators, which says nothing of the kernel behind it.
    forms = [op for op in forms if not any(p.written and p.keyword_only for p in internals.parameters(op))] or forms
    if not any(internals.returns_tensors(op) or any(p.written for p in internals.parameters(op)) for op in forms):
        return NO_TENSOR
    if not any(map(internals.runs_on_cpu, forms)):
        return NOT_DENSE
    if "backward" in stem:
        return BACKWARD
    if declarations.is_pointwise(stem) and any(rules.find(str(op)) for op in forms):
        return BORROWED
    if stem.startswith("_") and not stem.endswith("__"):
        return INTERNAL
    return COMPOSITE if all(map(internals.eager_runs_in_parts, forms)) else NO_RULE
