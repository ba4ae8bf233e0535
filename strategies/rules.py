"""The table of rules, and the way from a rule to a case."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from difftest.core import dtypes, tensors
from difftest.core.case import Case
from difftest.semantics import families, operators, validity
from difftest.strategies import arguments, ops
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Draw, Rule, Scope

_RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """Register a rule. `add.Tensor` is short for `aten.add.Tensor`, and `abs` for `aten.abs.default`."""

    def register(function: Rule) -> Rule:
        for name in names.split():
            full = {0: f"aten.{name}.default", 1: f"aten.{name}"}.get(name.count("."), name)
            if full in _RULES:
                raise ValueError(f"{full} has two rules")
            _RULES[full] = function
        return function

    return register


@functools.cache
def table() -> Mapping[str, Rule]:
    """The rule for each operator that this torch has."""
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")
    return {name: _RULES[name] for name in sorted(_RULES) if operators.exists(name)}


@functools.cache
def find(op: str) -> Rule | None:
    """An operator's own rule. Failing that, a near relative's, if eager takes the calls that it gives."""
    if op in table() or not op.startswith("aten."):
        return table().get(op)
    relatives = [name for name in table() if operators.stem(name) == operators.stem(op)]
    own = {item.name for item in operators.parameters(op)}
    relatives.sort(key=lambda name: len(own ^ {item.name for item in operators.parameters(name)}))
    if families.is_pointwise(op):
        relatives += ["aten.atan2.default" if "other" in own else "aten.exp.default"]
    rules = (table()[name] for name in relatives)
    return next((one for one in rules if any(_accepts(op, dtype, one) for dtype in (torch.float32, torch.int64))), None)


def apply(
    op: str,
    choices: Choices,
    scope: Scope,
    accepted: Sequence[torch.dtype],
    recorded: Mapping[str, Any] | None = None,
    borrowed: Rule | None = None,
    bound: Mapping[str, Any] | None = None,
) -> Case:
    chosen = borrowed or find(op)
    assert chosen is not None
    d = Draw(op, choices, scope, accepted, recorded, bound)
    d.written = {*scope.written, *(item.name for item in operators.parameters(op) if item.written)}
    named = arguments.complete(d, chosen(d))
    return Case.single(operators.make_call(op, named), d.inputs)


@functools.cache
def accepted_dtypes(op: str) -> tuple[torch.dtype, ...]:
    """The main dtypes for which eager takes this operator, learnt by trying, so that no rule lists them."""
    found = tuple(dtype for dtype in dtypes.ALL if _accepts(op, dtype))
    # An operator that only an accelerator runs is still generated, and reported as unsupported on a CPU.
    return found or dtypes.FLOATS


def _accepts(op: str, dtype: torch.dtype, borrowed: Rule | None = None) -> bool:
    try:
        simplest = Choices()
        apply(op, simplest, Scope(), [dtype], None, borrowed)
        # On one element many kernels return before they look at the dtype.
        grown: dict[str, Any] = {name: 2 for name, choice in simplest.made.items() if choice.kind == "size"}
        grown |= {n: (2,) * max(len(c.value), 1) for n, c in simplest.made.items() if c.kind == "shape"}
        case = apply(op, Choices(given=grown), Scope(), [dtype], None, borrowed)
        with torch.random.fork_rng(devices=[]):
            operators.execute(case, validity.ones(case), tensors.CPU)
    except Exception:
        return False
    return True
