"""How a matrix algorithm rounds: it mixes whole rows, so a small element carries the roundings of the largest."""

import functools
from typing import Any

import torch

from difftest.core import dtypes
from difftest.semantics.matrices import structure
from difftest.semantics.properties import Structure
from difftest.semantics.reference import matrices
from difftest.semantics.reference.replay import Replay, unless
from difftest.semantics.reference.tape import Entry, View
from difftest.semantics.rounding.perturbation import Perturbation

# Substitution and reflection round each element of such an operand at its own size.
_BY_ELEMENT = (Structure.TRIANGULAR, Structure.CHOLESKY, Structure.LU, Structure.LDL, Structure.REFLECTORS)


def perturbed(replay: Replay, perturb: Perturbation, entry: Entry, plain: list[torch.Tensor]) -> list[torch.Tensor]:
    """The results for a nearby matrix, with other free choices, each moved by roundings of its largest element."""
    operand, form = structure.operand(entry.properties, entry.named), structure.of(entry.properties, entry.named)
    assert form is not None
    if 0 in operand.shape:
        return list(plain)
    share = structure.backward_error(operand.dtype, operand.shape, perturb.least)

    # A pseudoinverse may be told that its matrix is Hermitian and make no use of that, so its errors need not be.
    general = entry.properties.truncates and form is Structure.HERMITIAN
    called = entry._replace(kwargs=entry.kwargs | {"hermitian": False}) if general else entry

    def noise(like: torch.Tensor) -> torch.Tensor:
        part = functools.partial(perturb.noise, like.real)
        return torch.complex(part().double(), part().double()) if like.is_complex() else part()

    def adjust(value: Any, view: View | None) -> Any:
        if view is None or not dtypes.inexact(view.dtype):
            return value
        if view is not operand or form in _BY_ELEMENT:
            return perturb.move(value, share)
        value = structure.represented(form, entry.named, value) if general else value
        return value + share * structure.largest(structure.read(form, entry.named, value)) * noise(value)

    def moved(result: torch.Tensor) -> torch.Tensor:
        if not (dtypes.inexact(result.dtype) and result.numel()):
            return result
        top = structure.largest(result.nan_to_num(0.0, 0.0, 0.0), structure.trailing(result.dim(), len(operand.shape)))
        # What is zero although every element of the matrix moved, is zero by its structure.
        return result + share * top * noise(result) * (result != 0)

    generator = torch.Generator().manual_seed(perturb.rng.getrandbits(32))
    with unless("the operator refuses its perturbed operands", (RuntimeError, ValueError)):
        results = replay.call(called, adjust, functools.partial(matrices.call, entry, generator))
        if all(result.shape == before.shape for result, before in zip(results, plain, strict=True)):
            return [moved(result) for result in results]
    return list(plain)
