"""The table of rules, and the way from a rule to a case."""

import functools
import importlib
import logging
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch

from difftest.core import dtypes
from difftest.core.case import Case
from difftest.core.runtime import tensors
from difftest.semantics import declarations, operators, validity
from difftest.strategies import arguments, ops
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Arguments, Draw, Scope

_log = logging.getLogger(__name__)
Rule = Callable[[Draw], Arguments]
_Function = TypeVar("_Function", bound=Callable[..., Arguments])
_RULES: dict[str, Rule] = {}
_MINOR: set[str] = set()
# A rule trusts a record to suit its operator, and raises these on operands that do not.
UNSUITED = (LookupError, ValueError, ZeroDivisionError)


def rule(names: str, **options: Any) -> Callable[[_Function], _Function]:
    """Registers a rule. `add.Tensor` is short for `aten.add.Tensor`, and `abs` for `aten.abs.default`.

    The rule gets `options` as keywords. Operators that differ in what no schema shows are registered apart.
    """

    def register(function: _Function) -> _Function:
        for full in _full_names(names):
            if full in _RULES:
                raise ValueError(f"{full} has two rules")
            _RULES[full] = functools.update_wrapper(functools.partial(function, **options), function)
        return function

    return register


def minor(names: str, **options: Any) -> Callable[[_Function], _Function]:
    """Like `rule`, for aliases, composites of operators that have rules, and operators that hardly any model calls.

    Where a case costs a build they get fewer turns, and programs leave them out.
    """
    _MINOR.update(_full_names(names))
    return rule(names, **options)


def is_minor(op: str) -> bool:
    return op in table() and op in _MINOR


def major(names: Iterable[str]) -> list[str]:
    return [op for op in names if not is_minor(op)]


def _full_names(names: str) -> list[str]:
    return [{0: f"aten.{name}.default", 1: f"aten.{name}"}.get(name.count("."), name) for name in names.split()]


@functools.cache
def table() -> Mapping[str, Rule]:
    """The rule for each operator that this torch has."""
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)
    return {name: _RULES[name] for name in sorted(_RULES) if operators.exists(name)}


@functools.cache
def find(op: str) -> Rule | None:
    """An operator's own rule. Failing that, a near relative's, if eager takes the calls that it gives."""
    if op in table() or not op.startswith("aten."):
        return table().get(op)
    relatives = [name for name in table() if operators.stem(name) == operators.stem(op)]
    own = {item.name for item in operators.parameters(op)}
    relatives.sort(key=lambda name: len(own ^ {item.name for item in operators.parameters(name)}))
    if declarations.is_pointwise(op):
        relatives += ["aten.atan2.default" if "other" in own else "aten.exp.default"]
    for name in relatives:
        if any(_accepts(op, dtype, table()[name]) for dtype in (torch.float32, torch.int64)):
            return table()[name]
    return None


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


def accepted_in(scope: Scope, op: str) -> Sequence[torch.dtype]:
    """Like `accepted_dtypes`, on the scope's device."""
    return (scope.learnt or accepted_dtypes)(op)


def probe(op: str, dtype: torch.dtype, borrowed: Rule | None = None) -> Case:
    """A small call that tells whether eager takes the dtype."""
    simplest = Choices()
    apply(op, simplest, Scope(), [dtype], None, borrowed)
    # On one element many kernels return before they look at the dtype.
    grown: dict[str, Any] = {name: 2 for name, choice in simplest.made.items() if choice.kind == "size"}
    grown |= {n: (2,) * max(len(c.value), 1) for n, c in simplest.made.items() if c.kind == "shape"}
    return apply(op, Choices(given=grown), Scope(), [dtype], None, borrowed)


def _accepts(op: str, dtype: torch.dtype, borrowed: Rule | None = None) -> bool:
    try:
        case = probe(op, dtype, borrowed)
        with torch.random.fork_rng(devices=[]):
            operators.execute(case, validity.ones(case), tensors.CPU)
    except Exception as error:
        _log.debug("%s is not drawn in %s: %s", op, dtype, error)
        return False
    return True
