"""Which values a call may be given.

Eager checks shapes, but trusts many values: it accepts a pooling index past the end of its input. So an
operator with such a precondition has a repair here, which turns arbitrary values into valid ones. Drawn,
replayed and reduced values all pass through it.
"""

import math
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Values
from difftest.core.runtime import tensors
from difftest.core.text import literals
from difftest.core.verdict import Verdict
from difftest.semantics import declarations, operators
from difftest.semantics.properties import Structure
from difftest.semantics.reference.replay import unless
from difftest.semantics.unspecified import freedoms, overlaps
from difftest.semantics.validity import backward, forward, mathematics, matrices, neural, optimisers, products
from difftest.semantics.validity.table import REPAIRS

__all__ = [
    "REPAIRS",
    "backward",
    "conform",
    "forward",
    "mathematics",
    "matrices",
    "neural",
    "ones",
    "optimisers",
    "plain",
    "products",
    "set_aside",
    "traps",
]

_SHORT_TRANSFORM = 128


def conform(case: Case, values: Values) -> Values:
    """Valid values for a static case, as near to these as its repairs allow."""
    values = tensors.settle(case.inputs, tuple(map(_as_state, case.inputs, values)))
    repairs = [REPAIRS.get(operators.stem(op)) for op in case.ops]
    if not any(repairs):
        return values
    values = tuple(value.clone() for value in values)
    scratch = list(values) if len(repairs) == 1 else _laid_out(case, values)
    results: list[Any] = []
    for index, (call, repair) in enumerate(zip(case.calls, repairs, strict=True)):
        if not any(repairs[index:]):
            break
        args, kwargs = operators.arguments(call, scratch, results, tensors.CPU)
        if repair is not None and isinstance(call.target, str):
            used = [leaf.index for leaf in call.leaves() if isinstance(leaf, InputRef)]
            before = {} if len(repairs) == 1 else {i: scratch[i].clone() for i in used}
            repair(SimpleNamespace(**operators.bind(call.target, args, kwargs)))
            for i, old in before.items():
                if not tensors.same_bits(old, scratch[i]):
                    values[i].copy_(scratch[i])
        if any(repairs[index + 1 :]):
            results.append(operators.callee(call.target)(*args, **kwargs))
    return tensors.settle(case.inputs, values)


def _laid_out(case: Case, values: Values) -> list[torch.Tensor]:
    """Copies that lie in memory as a program's views and writes expect, but dense where no repair could write."""
    dense = case.dense().inputs
    inputs = [
        replace(plain, storage=-1 - index) if item.layouts & {"zero-stride", "overlapping"} or _is_huge(item) else item
        for index, (item, plain) in enumerate(zip(case.inputs, dense, strict=True))
    ]
    return [tensor.detach() for tensor in tensors.place(inputs, values).tensors]


def _is_huge(item: Input) -> bool:
    return item.extent * item.dtype.itemsize > tensors.MOST_GUARDED_BYTES


def _as_state(item: Input, value: torch.Tensor) -> torch.Tensor:
    """The nearest values that a module's buffer could hold."""
    if item.state is None:
        return value
    if item.state.fixed is not None:
        return tensors.from_bytes(bytes.fromhex(item.state.fixed), dtypes.wide(item.dtype), item.sizes).to(item.dtype)
    return value.abs() if item.state.positive else value


def ones(case: Case) -> Values:
    """The plainest valid values for a static case."""
    fills = (1 if item.bounds is None else min(max(1, item.bounds[0]), item.bounds[1]) for item in case.inputs)
    pairs = zip(case.inputs, fills, strict=True)
    return conform(case, tuple(torch.full(item.sizes, fill, dtype=item.dtype) for item, fill in pairs))


def plain(case: Case) -> Values:
    """Like `ones`, for a case that may be invalid on purpose. Its values are then wrong only where it says."""
    values = tuple(torch.full(item.sizes, int(dtypes.inexact(item.dtype)), dtype=item.dtype) for item in case.inputs)
    with unless(
        "a repair does not take an invalid call, so its integers are zeros, which index anything", (Exception,)
    ):
        values = ones(case)
    if case.violation and case.violation.input is not None:
        values[case.violation.input].view(-1)[0] = case.violation.value
    return values


def set_aside(case: Case, values: Values, may_crash: bool) -> Verdict | None:
    """The verdict on a check that must not be run, or of which nothing could be said."""
    for op in case.ops:
        if why := declarations.of(op).unsupported:
            return Verdict("unsupported", message=why)
    if any(map(_length_hangs_on_rounding, case.calls)):
        return Verdict("undecided", message="arange's length is documented to depend on rounding here")
    if len(case.calls) > 1 and freedoms.drops_everything(case.calls[0]) and not values[0].isfinite().all():
        return Verdict("undecided", message="a NaN that is dropped may become 0 or stay")
    if any(map(_scales_past_int64, case.calls)):
        return Verdict("undecided", message="the number times alpha overflows int64, which is undefined")
    if why := _race(case, values):
        return Verdict("undecided", message=why)
    if not may_crash and (why := traps(case, values)):
        return Verdict("undecided", message=why)
    return None


def _race(case: Case, values: Values) -> str:
    """Why a write through computed indices has no one result. No repair reaches such indices."""
    writers = (call for call in case.calls if declarations.of(call.target).read_back_by)
    computed = (name for call in writers for name, ref in operators.operands(call) if isinstance(ref, ResultRef))
    if not any(name.startswith("ind") for name in computed):
        return ""
    found = []

    def watching(op: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            found.append(overlaps.race(op, operators.bind(op, args, kwargs)) if isinstance(op, str) else "")
            return operators.callee(op)(*args, **kwargs)

        return call

    with unless("eager refuses the program, which its own run will report"):
        operators.execute(case, _laid_out(case, values), tensors.CPU, watching)
    return next(filter(None, found), "")


def _scales_past_int64(call: Call) -> bool:
    numbers = [leaf for leaf in call.leaves() if type(leaf) is int]
    return declarations.of(str(call.target)).scales_other and abs(math.prod(numbers)) >= 2**63


def _length_hangs_on_rounding(call: Call) -> bool:
    if not (str(call.target).startswith("aten.") and declarations.of(call.target).counts_steps):
        return False
    named = operators.named_arguments(call)
    start, end, step = named.get("start", 0), named["end"], named.get("step", 1)
    exact = all(float(number * 256).is_integer() for number in (start, end, step))
    return not exact and step != 0 and abs((end - start) / step - round((end - start) / step)) < 0.01


def traps(case: Case, values: Values) -> str:
    """Why eager may crash on this check, or an empty string. Only a sandbox runs such a check."""
    if _divides_least_by_minus_one(case, values):
        return "the least integer divided by -1 is undefined, and kills eager"
    if any(_batches_long_transforms(case, call) for call in case.calls):
        return "MKL may overrun the heap in a batch of long transforms of several dimensions"
    if any(_broadcasts_ldl_factors(case, call) for call in case.calls):
        return "eager reads past the pivots of LDL factors that are broadcast"
    return ""


def _broadcasts_ldl_factors(case: Case, call: Call) -> bool:
    if declarations.of(call.target).structure is not Structure.LDL:
        return False
    batches = {case.inputs[ref.index].sizes[:-2] for ref in (call.args[0], call.args[2]) if isinstance(ref, InputRef)}
    return len(batches) > 1


def _batches_long_transforms(case: Case, call: Call) -> bool:
    if not declarations.of(call.target).transform or not isinstance(call.args[0], InputRef):
        return False
    item, named = case.inputs[call.args[0].index], operators.named_arguments(call)
    if not isinstance(dims := named.get("dim"), tuple | list) or len(dims) < 2:
        return False
    dims = {dim % len(item.sizes) for dim in dims}
    batched = any(size > 1 for dim, size in enumerate(item.sizes) if dim not in dims)
    return batched and max(item.sizes[dim] for dim in dims) > _SHORT_TRANSFORM


def _divides_least_by_minus_one(case: Case, values: Values) -> bool:
    if not any(declarations.of(op).divides for op in case.ops):
        return False
    signed = [value for value in values if value.dtype in (torch.int32, torch.int64)]
    numbers = [leaf for call in case.calls for leaf in call.leaves() if literals.is_literal(leaf)]
    least = any(bool((value == torch.iinfo(value.dtype).min).any()) for value in signed)
    whole = (value for value in values if value.dtype.is_signed and not value.dtype.is_floating_point)
    return least and (-1 in numbers or any(bool((value == -1).any()) for value in whole))
