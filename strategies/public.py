"""The rules and recipes as Hypothesis strategies, for a user's own `@given` tests."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from hypothesis import reject
from hypothesis import strategies as st

from difftest import corpus as corpora
from difftest.core import dtypes as all_dtypes
from difftest.core import source
from difftest.core import tensors as placing
from difftest.core.case import Case, Values
from difftest.core.errors import UsageError, unknown
from difftest.core.internals import OpOverload, OpOverloadPacket
from difftest.semantics import operators, validity
from difftest.strategies import catalogue
from difftest.strategies import layouts as all_layouts
from difftest.strategies import values as recipes
from difftest.strategies.choices import Choices, Rejected, Source
from difftest.strategies.draw import Draw, Scope

Dtypes = Iterable[torch.dtype | str] | torch.dtype | str | None
Names = Iterable[str] | str | None
Paths = Sequence[str | os.PathLike[str]] | str | os.PathLike[str]


def scope(dtypes: Dtypes = None, layouts: Names = None, gradients: bool = False) -> Scope:
    """From what a user wrote."""
    given = [dtypes] if isinstance(dtypes, str | torch.dtype) else dtypes
    chosen = all_dtypes.ALL if given is None else tuple(all_dtypes.parse(dtype) for dtype in given)
    allowed = frozenset(_known("layout", layouts, sorted(all_layouts.ANY)))
    return Scope(chosen, all_layouts.DEFAULT if layouts is None else allowed, gradients)


def operator_name(op: object) -> str:
    """The name of an operator that a user gave as an object or as text."""
    if isinstance(op, OpOverloadPacket):
        if "default" not in op.overloads():
            raise UsageError(f"{op} has several overloads; name one, such as {op}.{op.overloads()[0]}")
        op = op.default
    if not isinstance(op, str | OpOverload):
        raise UsageError(f"{op!r} is not an operator, such as torch.ops.aten.add.Tensor or 'aten.add.Tensor'")
    operators.resolve(str(op))
    return str(op)


def load_corpus(paths: Paths) -> corpora.Corpus:
    return corpora.load([os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)])


def _known(what: str, given: Names, known: Sequence[str]) -> list[str]:
    names = [name.replace("_", "-") for name in ([given] if isinstance(given, str) else given or ())]
    for name in names:
        if name not in known:
            raise unknown(what, name, known, f"Choose from {', '.join(known)}.")
    return names


def _source(draw: st.DrawFn) -> Source:
    # Not `integers`, which favours the ends of a range and constants from the user's modules.
    return lambda count: draw(st.sampled_from(range(count)))


def _recipe(draw: st.DrawFn, classes: Sequence[str]) -> recipes.Recipe:
    return recipes.Recipe(draw(st.sampled_from(classes or recipes.POOL)), draw(st.integers(0, 2**32)))


def tensors(
    shape: Sequence[int] | st.SearchStrategy[Sequence[int]] | None = None,
    *,
    dtypes: Dtypes = all_dtypes.FLOATS,
    layouts: Names = None,
    values: Names = None,
    device: torch.device | str = "cpu",
) -> st.SearchStrategy[torch.Tensor]:
    """Tensors of any of these dtypes, layouts and value classes. They shrink to small, contiguous and ordinary."""
    narrowed, classes = scope(dtypes, layouts), _known("value class", values, recipes.VALUE_CLASSES)

    @st.composite
    def tensors(draw: st.DrawFn) -> torch.Tensor:
        d = Draw("", Choices(_source(draw)), narrowed, narrowed.dtypes)
        sizes = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
        d.tensor("self", d.shape("self") if sizes is None else sizes)
        recipe = _recipe(draw, classes)
        value = recipes.elements(d.inputs[0], recipe.value_class, np.random.default_rng(recipe.seed))
        return placing.place(d.inputs, (value,), torch.device(device)).tensors[0]

    return tensors()


@dataclass(frozen=True, repr=False)
class Example:
    """A valid call of `op`. `example(function)` calls a function with its arguments."""

    _case: Case
    _values: Values
    _device: torch.device

    @property
    def op(self) -> Any:
        return operators.callee(self._case.calls[0].target)

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """Positional and keyword arguments, with new tensors each time, since a call may write to them."""
        placed = placing.place(self._case.inputs, self._values, self._device)
        return operators.arguments(self._case.calls[0], placed.tensors, (), self._device)

    def __call__(self, function: Any) -> Any:
        args, kwargs = self.arguments()
        return function(*args, **kwargs)

    def __repr__(self) -> str:
        call = source.body(self._case, str(self._device))[0][0].partition(" = ")[2]
        names = source.parameter_names(self._case)
        shown = (
            f"{name}={value!r} with strides {item.strides}"
            for name, item, value in zip(names, self._case.inputs, self._values, strict=False)
        )
        return f"Example({', '.join([call, *shown])})"


def cases(
    op: object,
    *,
    dtypes: Dtypes = None,
    layouts: Names = None,
    values: Names = None,
    device: torch.device | str = "cpu",
    corpus: Paths = (),
) -> st.SearchStrategy[Example]:
    """Calls of an operator, as campaigns draw them: from its rule, often starting from a record of the corpus."""
    generator = catalogue.generator(operator_name(op), load_corpus(corpus), scope(dtypes, layouts))
    classes = _known("value class", values, recipes.VALUE_CLASSES)
    if not generator.dtypes():
        raise UsageError(f"eager takes {generator.op} in none of these dtypes")

    @st.composite
    def cases(draw: st.DrawFn) -> Example:
        try:
            case = generator.draw(_source(draw)).case
        except Rejected:
            reject()
        filled = recipes.fill(case, _recipe(draw, classes))
        if validity.traps(case, filled):
            reject()
        return Example(case, filled, torch.device(device))

    return cases()
