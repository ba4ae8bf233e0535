"""From a program that no rule drew, such as a piece of a model, to the wiring and choices nearest to it."""

from typing import Any

import torch

from difftest.core.case import Case, InputRef, ResultRef
from difftest.core.record import TensorSpec
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.strategies import rules
from difftest.strategies.choices import Choice, Choices, Rejected, rejecting
from difftest.strategies.draw import Scope
from difftest.strategies.program.wiring import Link, Node, Wiring, choice_name


def of(case: Case, scope: Scope) -> tuple[Wiring, dict[str, Choice]]:
    """The wiring and choices nearest to `case`. Raises `Rejected` if no rule comes near one of its calls."""
    wiring, made = [], dict[str, Choice]()
    owners: dict[InputRef, Link] = {}
    returned = {ref.call % len(case.calls) for ref in case.outputs if isinstance(ref, ResultRef)}
    for number, (call, recorded) in enumerate(zip(case.calls, _records(case), strict=True)):
        op, choices = str(call.target), Choices(faithful=True)
        with rejecting(op, *rules.UNSUITED):
            part = rules.apply(op, choices, scope, rules.accepted_in(scope, op), recorded)
        drawn, links = {item.name for item in part.inputs}, []
        for name, ref in ((name, ref) for name, ref in operators.operands(call) if name in drawn):
            if isinstance(ref, ResultRef):
                links.append((name, Link(ref.call % len(case.calls), item=ref.item)))
            elif owners.setdefault(ref, Link(number, name)) != Link(number, name):
                links.append((name, owners[ref]))
        wiring.append(Node(number, op, tuple(links), number in returned and number < len(case.calls) - 1))
        made |= {choice_name(number, name): choice for name, choice in choices.made.items()}
    return tuple(wiring), made


def _records(case: Case) -> list[dict[str, Any]]:
    """Each call's arguments by name, as a record has them."""
    if not all(isinstance(call.target, str) and rules.find(call.target) for call in case.calls):
        raise Rejected("a call has no rule")
    found = []

    def spec(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return TensorSpec(leaf.dtype, tuple(leaf.shape), leaf.stride())
        return literals.DEVICE if isinstance(leaf, torch.device) else leaf

    def noting(op: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            found.append({k: literals.map_leaves(spec, v) for k, v in operators.bind(op, args, kwargs).items()})
            return operators.resolve(op)(*args, **kwargs)

        return call

    with rejecting("its sizes cannot be followed", Exception), torch.no_grad(), torch.device("meta") as nowhere:
        given = [torch.empty_strided(item.sizes, item.strides, dtype=item.dtype) for item in case.inputs]
        operators.execute(case, given, nowhere, noting)
    return found
