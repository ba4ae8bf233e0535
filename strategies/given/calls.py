"""`cases` and `programs`: the strategies for calls of one operator and of several, and what they draw."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, overload

import torch
from hypothesis import assume, reject
from hypothesis import strategies as st

from difftest.core.case import Call, Case, InputRef, Values
from difftest.core.errors import UsageError
from difftest.core.runtime import tensors
from difftest.core.text import literals, source, tensor_source
from difftest.semantics import operators, validity
from difftest.semantics.own_operators import OWN_OPERATORS
from difftest.strategies import catalogue, examples, public, rules
from difftest.strategies.choices import Rejected
from difftest.strategies.generators import Drawn, Generator
from difftest.strategies.given import drawing, provider
from difftest.strategies.program import patterns
from difftest.strategies.program.programs import Programs
from difftest.strategies.public import Dtypes, Names, Paths
from difftest.strategies.tensor import values as recipes

_MOST_STEPS = 5
_WITH_GRADIENTS = 100  # percent of draws, where the user asked for gradients


@dataclass(frozen=True, repr=False, eq=False)
class Example:
    """A valid call of `op`. `example(function)` calls a function with its arguments. It prints as code."""

    _case: Case
    _values: Values
    _device: torch.device

    @classmethod
    def of(cls, op: object, /, *args: Any, **kwargs: Any) -> "Example":
        """The example of exactly this call, as for Hypothesis' `@example`."""
        case, values = examples.case_of(public.operator_name(op), args, kwargs)
        return cls(case, values, _device_of([*args, *kwargs.values()]))

    @property
    def op(self) -> Any:
        return operators.callee(self._case.calls[0].target)

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """Positional and keyword arguments, with new tensors each time, since a call may write to them."""
        placed = tensors.place(self._case.inputs, self._values, self._device)
        return operators.arguments(self._case.calls[0], placed.tensors, (), self._device)

    def __call__(self, function: Any) -> Any:
        args, kwargs = self.arguments()
        return function(*args, **kwargs)

    def __repr__(self) -> str:
        return _constructor("Example", self._case.calls[0], self._case, self._values, self._device)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # or Hypothesis would list the fields of the dataclass


@dataclass(frozen=True, repr=False, eq=False)
class Program:
    """A function of several operators, with arguments on which eager runs it. It prints as code that rebuilds it."""

    source: str  # defines `fn`
    _case: Case
    _values: Values
    _device: torch.device

    @classmethod
    def of(cls, source: str, /, *args: torch.Tensor) -> "Program":
        """The program with this definition of `fn` and these arguments, as for Hypothesis' `@example`."""
        inputs, values = tensors.describe([(f"arg{index}", tensor) for index, tensor in enumerate(args)])
        return cls(source, Case.single(Call("fn", ()), inputs), values, _device_of(args))

    @cached_property
    def function(self) -> Callable[..., Any]:
        scope: dict[str, Any] = {"torch": torch, "inf": math.inf, "nan": math.nan}
        scope |= {name.split(".")[1]: function for name, function in OWN_OPERATORS.items()}
        exec(compile(self.source, "<program>", "exec"), scope)
        function: Callable[..., Any] = scope["fn"]
        return function

    def arguments(self) -> list[torch.Tensor]:
        """New tensors each time, since the program may write to them."""
        return tensors.place(self._case.inputs, self._values, self._device).tensors

    def __call__(self, function: Any) -> Any:
        return function(*self.arguments())

    def __repr__(self) -> str:
        call = Call(self.source, tuple(map(InputRef, range(len(self._values)))))
        return _constructor("Program", call, self._case, self._values, self._device)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def _device_of(arguments: Sequence[Any]) -> torch.device:
    return next((leaf.device for leaf in literals.leaves(arguments) if isinstance(leaf, torch.Tensor)), tensors.CPU)


def _constructor(name: str, call: Call, case: Case, values: Values, device: torch.device) -> str:
    """`difftest.strategies.NAME.of(target, arguments...)` as one expression."""
    uses = [leaf.index for leaf in call.leaves() if isinstance(leaf, InputRef)]
    order = list(dict.fromkeys(uses))  # as Python evaluates them
    texts = tensor_source.expressions([case.inputs[at] for at in order], tuple(values[at] for at in order), device)
    unwritten = dict(zip(order, texts, strict=True))

    def leaf(value: Any) -> str:
        if not isinstance(value, InputRef):
            return repr(str(device)) if value is literals.DEVICE else repr(value)
        if value.index not in unwritten:
            return f"tensor{value.index}"
        text = unwritten.pop(value.index)
        return f"(tensor{value.index} := {text})" if uses.count(value.index) > 1 else text

    parts = [literals.to_python(value, leaf) for value in call.args]
    parts += [f"{keyword}={literals.to_python(value, leaf)}" for keyword, value in call.kwargs]
    target = str(call.target)
    first = f'"""\n{target}\n"""' if "\n" in target and not {*'"\\'} & {*target} else repr(target)
    return f"difftest.strategies.{name}.of({', '.join([first, *map(tensor_source.qualified, parts)])})"


def _drawn(draw: st.DrawFn, generator: Generator) -> Drawn:
    try:
        drawn = generator.draw(drawing.source(draw))
    except Rejected:
        reject()
    assume(drawn.case.requires_grad or not generator.scope.gradients)
    return drawn


def _values(draw: st.DrawFn, case: Case, classes: Sequence[str]) -> Values:
    filled = recipes.fill(case, drawing.recipe(draw, classes))
    simpler = (
        drawing.shrinkable(draw, value, classes) if item.bounds is None else value
        for item, value in zip(case.inputs, filled, strict=True)
    )
    valid = validity.conform(case, tuple(simpler))
    assume(not validity.traps(case, valid))
    return valid


def _switch(name: str, given: object) -> bool:
    if not isinstance(given, bool):
        raise UsageError(f"{name}= takes True or False, not {given!r}")
    return given


@overload
def cases(op: object, *, dynamic: Literal[False] = False, **options: Any) -> st.SearchStrategy[Example]: ...
@overload
def cases(op: object, *, dynamic: Literal[True], **options: Any) -> st.SearchStrategy[list[Example]]: ...
def cases(  # type: ignore[misc]
    op: object,
    *,
    dtypes: Dtypes = None,
    layouts: Names = None,
    values: Names = None,
    device: torch.device | str = "cpu",
    corpus: Paths = (),
    model: Names = None,
    dynamic: bool = False,
    gradients: bool = False,
) -> st.SearchStrategy[Any]:
    """Calls of an operator, as campaigns draw them: from its rule, often starting from a record of the corpus.

    With `dynamic`, each example is a list of calls that differ only in their sizes and values, for one compiled
    function to serve in turn. With `gradients`, some argument of each call requires them.
    """
    scope = public.scope(dtypes, layouts, _switch("gradients", gradients))
    generator = catalogue.generator(public.operator_name(op), public.load_corpus(corpus).of_models(model or ()), scope)
    generator.with_gradients = _WITH_GRADIENTS
    classes, place = drawing.value_classes(values), drawing.device(device)
    if not generator.dtypes():
        raise UsageError(f"eager takes {generator.op} in none of these dtypes")
    if gradients and not any(dtype.is_floating_point for dtype in generator.dtypes()):
        raise UsageError("gradients=True needs a floating-point dtype")

    @st.composite
    def cases(draw: st.DrawFn) -> Example:
        case = _drawn(draw, generator).case
        return Example(case, _values(draw, case, classes), place)

    @st.composite
    def sequences(draw: st.DrawFn) -> list[Example]:
        first = _drawn(draw, generator)
        count, rng = draw(st.integers(2, _MOST_STEPS)), random.Random(draw(provider.SEEDS))
        case = generator.extend(first, rng, count, wild=draw(st.booleans()), scalars=False).case
        assume(len(case.steps) > 1)
        return [Example(step, _values(draw, step, classes), place) for step in map(case.at, range(len(case.steps)))]

    return sequences() if _switch("dynamic", dynamic) else cases()


def programs(
    ops: Names = None,
    *,
    min_calls: int = 2,
    max_calls: int = 5,
    dtypes: Dtypes = None,
    layouts: Names = None,
    values: Names = None,
    device: torch.device | str = "cpu",
    corpus: Paths = (),
    model: Names = None,
    gradients: bool = False,
) -> st.SearchStrategy[Program]:
    """Programs of several calls that feed each other, as campaigns draw them. `ops` are names or globs."""
    if not (type(min_calls) is type(max_calls) is int and 2 <= min_calls <= max_calls):
        raise UsageError(f"programs need 2 <= min_calls <= max_calls, and these are {min_calls!r} and {max_calls!r}")
    named = [ops] if isinstance(ops, str) else [str(op) for op in ops or ()]
    chosen = catalogue.select(list(rules.table()), named, ()) if named else rules.major(rules.table())
    if not any(map(patterns.kind_of, chosen)):
        raise UsageError(f"programs call none of {', '.join(chosen)}")
    scope = public.scope(dtypes, layouts, _switch("gradients", gradients))
    generator = Programs(scope, public.load_corpus(corpus).of_models(model or ()), max_calls, chosen, min_calls)
    generator.with_gradients = _WITH_GRADIENTS
    classes, place = drawing.value_classes(values), drawing.device(device)

    @st.composite
    def programs(draw: st.DrawFn) -> Program:
        case = _drawn(draw, generator).case
        try:
            held = _values(draw, case, classes)
            with torch.random.fork_rng(devices=[]):
                operators.execute(case, tensors.place(case.inputs, held).tensors, tensors.CPU)
        except (RuntimeError, IndexError, ValueError):  # a later call may refuse what an earlier one makes of them
            reject()
        return Program("\n".join(source.definition(case, "fn", str(place))), case, held, place)

    return programs()
