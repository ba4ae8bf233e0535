"""What a check is like, in the terms that triggers use."""

import math
from typing import Any

import torch

from difftest.core import dtypes, strides
from difftest.core.case import Case, Formula, InputRef, ResultRef, Step, Values
from difftest.core.text import literals
from difftest.semantics import operators


def of_signature(case: Case) -> dict[str, str | bool | float]:
    """The features that need no values. The likeliest explanations of a failure come first."""
    static, inputs = case.at(len(case.steps) - 1), case.inputs
    found: dict[str, str | bool | float] = {
        "an earlier call": len(case.steps) > 1,
        "requires_grad": case.requires_grad,
        "a formula": any(isinstance(leaf, Formula) for call in case.calls for leaf in call.leaves()),
    }
    named = _arguments(static)
    kinds = [item.dtype for item in inputs] or [value for value in named.values() if isinstance(value, torch.dtype)]
    main = next((dtype for dtype in kinds if dtypes.inexact(dtype)), None)
    main = main or next((dtype for dtype in kinds if dtype is not torch.bool), kinds[0] if kinds else torch.float32)
    found["dtype"] = dtypes.name(main)
    found |= {f"argument {name}": _class(value) for name, value in named.items()}
    found["mixed dtypes"] = len(set(kinds)) > 1
    layouts = layouts_of(case)
    found |= {f"{name} layout": name in layouts for name in strides.LAYOUTS[1:]}
    sizes = [size for item in inputs for size in item.sizes]
    found["an empty input"] = 0 in sizes
    found["an input of rank 0"] = any(not item.sizes for item in inputs)
    found["broadcasting"] = len({item.sizes for item in inputs}) > 1
    found["length"] = max(sizes, default=1)
    found["rank"] = max((len(item.sizes) for item in inputs), default=0)
    found["a size of 1"] = 1 in sizes
    found["elements"] = max((item.elements for item in inputs), default=0)
    return found | surroundings(case)


def surroundings(case: Case) -> dict[str, bool]:
    """The features of its context and its transform. The reducer takes away all of these that it can."""
    return case.context.features() | (case.transform.features() if case.transform else {})


def _arguments(case: Case) -> dict[str, Any]:
    if len(case.calls) == 1 or case.own:
        return operators.named_arguments(case.calls[0])
    return {
        f"{operators.stem(str(call.target))}'s {name}": value
        for call in case.calls
        for name, value in operators.named_arguments(call).items()
    }


def layouts_of(case: Case) -> set[str]:
    found = {name for item in case.inputs for name in item.layouts}
    uses = [case.inputs[leaf.index].storage for leaf in case.calls[0].leaves() if isinstance(leaf, InputRef)]
    shared = len(set(uses)) < len(uses) or len({item.storage for item in case.inputs}) < len(case.inputs)
    return found | ({"shared"} if shared else set())


def of_values(case: Case, values: Values) -> dict[str, str | bool | float]:
    parts = [
        (torch.view_as_real(value) if value.is_complex() else value).double().flatten()
        for item, value in zip(case.inputs, values, strict=True)
        if not item.blank
    ]
    flat = torch.cat(parts) if parts else torch.zeros(0, dtype=torch.float64)
    sizes = flat[flat.isfinite() & (flat != 0)].abs()
    return {
        "a NaN": bool(flat.isnan().any()),
        "an infinity": bool(flat.isinf().any()),
        "a NaN or infinity": not flat.isfinite().all(),
        "a zero": bool((flat == 0).any()),
        "a negative value": bool((flat < 0).any()),
        "largest magnitude": _order(float(sizes.max()), math.floor) if len(sizes) else 0.0,
        "smallest magnitude": _order(float(sizes.min()), math.ceil) if len(sizes) else 1.0,
        "a fraction": bool((sizes != sizes.floor()).any()),
    }


def of_check(case: Case, values: Values) -> dict[str, str | bool | float]:
    return of_signature(case) | of_values(case, values)


def _order(size: float, rounding: Any) -> float:
    return math.ldexp(1.0, min(rounding(math.log2(size)), 1023))


def _class(value: Any) -> str:
    if isinstance(value, InputRef | ResultRef):
        return "a tensor"
    if isinstance(value, tuple):
        classes = sorted({_class(item) for item in value})
        return f"[{', '.join(classes)}]"
    if type(value) in (int, float):
        if not math.isfinite(value) or value in (0, 1):
            return f"{value:g}"
        sign = "negative" if value < 0 else "positive"
        return sign if value == int(value) else f"a {sign} fraction"
    return literals.to_python(value, lambda other: type(other).__name__).removeprefix("torch.")


VALUE_FEATURES = frozenset(of_values(Case((), (Step(()),)), ()))
