"""The one operator that a user means by a name or an object."""

import logging

import torch

from difftest.core.errors import UsageError, unknown
from difftest.core.runtime import internals
from difftest.core.runtime.internals import OpOverload, OpOverloadPacket
from difftest.core.text import spellings
from difftest.core.user_code import loading
from difftest.semantics import operators
from difftest.semantics.own_operators import OWN_OPERATORS

_log = logging.getLogger(__name__)


def operator(given: object) -> str:
    """The name, as `str(op)` prints it, of text, an overload, a packet, or a function such as `torch.abs`."""
    given = internals.custom_operator(given) or given
    if isinstance(given, OpOverload):
        return str(given)
    text = str(given) if isinstance(given, str | OpOverloadPacket) else loading.name_in_torch(given)
    if text is None:
        raise UsageError(f"{given!r} is not an operator, such as torch.ops.aten.add.Tensor or 'aten.add.Tensor'")
    if operators.exists(text):
        return text
    if not (found := overloads(text)):
        name = spellings.operator(text)
        name = name if "." in name else f"aten.{name}"
        name = name if name.count(".") > 1 else f"{name}.default"
        raise unknown("operator", name, [*internals.operator_names(), *OWN_OPERATORS])
    usual = [op for overload in ("default", "Tensor") for op in found if op.endswith(f".{overload}")]
    if not usual and len(found) > 1:
        raise UsageError(f"{text} has several overloads; name one of {', '.join(found)}")
    return (usual or found)[0]


def overloads(text: str) -> list[str]:
    """The overload that this text names, or the ordinary overloads of the operator that it names."""
    name = spellings.operator(text)
    every = sorted({*internals.operator_names(), *OWN_OPERATORS})
    for form in (name, f"aten.{name}"):
        if operators.exists(form):
            return [form]
        if exact := [op for op in every if op.lower() == form.lower() and operators.exists(op)]:
            return exact[:1]
        family = [op for op in every if op.rpartition(".")[0].lower() == form.lower() and operators.exists(op)]
        if family:
            return [op for op in family if not _is_special_form(op)] or family
    return []


def of_function(function: object) -> str | None:
    """The operator behind one of torch's own functions, such as `torch.abs`, if there is just one."""
    if not callable(function) or isinstance(function, torch.nn.Module) or not loading.name_in_torch(function):
        return None
    try:
        return operator(function)
    except UsageError:
        _log.debug("%r is not one operator", function, exc_info=True)
        return None


def _is_special_form(op: str) -> bool:
    """Whether the overload takes `out=`, or names its dimensions."""
    named = "name" in op.rpartition(".")[2].lower()
    return named or any(item.written and item.keyword_only for item in operators.parameters(op))
