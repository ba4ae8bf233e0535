"""When a program needs no error budget: it only moves, adds and multiplies whole numbers that its dtypes hold."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.case import Case, Values
from difftest.core.runtime import tensors
from difftest.core.text import literals
from difftest.semantics import declarations, operators
from difftest.semantics.properties import Family
from difftest.semantics.reference.replay import unless

# Unsigned integers are left out, since a negative float has no defined cast to them.
DTYPES = (*dtypes.FLOATS, torch.int64, torch.int32, torch.int16, torch.int8, torch.bool)


class Inexact(Exception):
    """Two honest implementations of a call could give different bits."""


def allows(op: str) -> bool:
    return declarations.of(op).keeps_whole or declarations.of(op).only_moves


def _suits(case: Case) -> bool:
    return len(case.calls) > 1 and not case.own and _allows_all(case.ops)


@functools.lru_cache(maxsize=256)
def _allows_all(ops: tuple[str, ...]) -> bool:
    return all(map(allows, ops))


def applies(case: Case, values: Values) -> bool:
    """Whether a static case is a program of the right operators, on whole numbers."""
    return _suits(case) and all(value.dtype in DTYPES and _is_whole(value) for value in values)


def is_needed(case: Case) -> bool:
    """Whether it is such a program, and float64 is no reference for it: it reads bits, or a number out of a tensor."""
    return _suits(case) and any(reinterprets(op) or declarations.of(op).extracts for op in case.ops)


def reinterprets(op: str) -> bool:
    return op in declarations.REINTERPRETING


def holds(case: Case, values: Values) -> bool:
    """Whether every honest implementation gives eager's very numbers for this check."""
    if not applies(case, values):
        return False
    given = [tensor.detach() for tensor in tensors.place(case.inputs, values).tensors]
    reads_bits = any(map(reinterprets, case.ops))
    with unless("a call leaves the whole numbers that its dtype holds", (Inexact, RuntimeError, IndexError)):
        operators.execute(case, given, tensors.CPU, lambda op: functools.partial(_run, str(op), reads_bits))
        return True
    return False


def _run(op: str, reads_bits: bool, *args: Any, **kwargs: Any) -> Any:
    named = operators.bind(op, args, kwargs)
    require(op, named)
    result = operators.resolve(op)(*args, **kwargs)
    floats = (leaf for leaf in tensors.among([result, *named.values()]) if leaf.is_floating_point())
    # Simplifying `x * 0` or `x + 0` may change the sign of a zero, which only its bits show.
    if reads_bits and any(bool((leaf.signbit() & (leaf == 0)).any()) for leaf in floats):
        raise Inexact("a negative zero")
    return result


def require(op: str, named: Mapping[str, Any]) -> None:
    """Raises `Inexact` unless the call is exact on these arguments, in any order of its steps."""
    declared, operands = declarations.of(op), tensors.among([*named.values()])
    if declared.only_moves and not reinterprets(op):
        return
    kinds = {leaf.dtype for leaf in operands} | {value for value in named.values() if isinstance(value, torch.dtype)}
    if not allows(op) or not kinds.issubset(DTYPES) or not all(map(_is_whole, operands)):
        raise Inexact(f"{op} does not keep to whole numbers")
    if reinterprets(op):
        # A kernel may copy a 16-bit float by way of float32, which changes the bits of a NaN.
        if any(kind.is_floating_point and kind.itemsize < 4 for kind in kinds):
            raise Inexact("the bits of a 16-bit float")
        return
    numeric = [item.name for item in operators.parameters(op) if "Tensor" in item.type or "number" in item.type]
    numbers = [leaf for name in numeric for leaf in literals.leaves(named[name]) if isinstance(leaf, int | float)]
    if not all(math.isfinite(number) and number == int(number) for number in numbers):
        raise Inexact(f"{op} is given a fraction")
    if any(isinstance(number, float) for number in numbers) and not any(kind.is_floating_point for kind in kinds):
        kinds.add(torch.float32)
    sizes = {name: _size(named[name], declared.plain_sum) for name in numeric if name not in ("index", "indices")}
    alpha = max(sizes.pop("alpha", 1), 1)
    if named.get("accumulate"):  # one value may be broadcast to every index
        alpha *= max(index.numel() for index in tensors.among(named["indices"]))
    family = declarations.family(operators.resolve(op), [*(leaf.dtype for leaf in operands), torch.float32], named)
    if family is Family.EXACT:
        largest = max(sizes.values(), default=0)
    elif declared.scales_other or declared.plain_sum or declared.counts_steps or declared.divides:
        largest = sum(sizes.values()) * alpha
    else:
        largest = math.prod(size + 1 for size in sizes.values())
    if largest > min(map(_most, kinds), default=math.inf):
        raise Inexact(f"{op} may reach {largest:g}")


def _is_whole(tensor: torch.Tensor) -> bool:
    return not tensor.is_floating_point() or not bool(tensor.frac().any())  # NaN for an infinity or a NaN


def _size(value: Any, summed: bool) -> float:
    """The largest magnitude in an argument, or with `summed` the sum of its magnitudes."""
    found = [0.0]
    for leaf in literals.leaves(value):
        if isinstance(leaf, torch.Tensor) and leaf.numel():
            magnitudes = leaf.double().abs()
            found.append(float(magnitudes.sum() if summed else magnitudes.max()))
        elif isinstance(leaf, int | float):
            found.append(abs(leaf))
    return max(found)


@functools.cache
def _most(dtype: torch.dtype) -> float:
    """The dtype holds every whole number up to this one."""
    if dtype is torch.bool:
        return math.inf
    return 2 / torch.finfo(dtype).eps if dtype.is_floating_point else torch.iinfo(dtype).max
