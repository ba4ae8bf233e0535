"""`tensors`: the strategy for one tensor."""

import functools
import math
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from difftest.core import dtypes as all_dtypes
from difftest.core.case import Input
from difftest.core.errors import UsageError
from difftest.core.record import TensorSpec
from difftest.core.runtime import tensors as placing
from difftest.core.text import literals, tensor_source
from difftest.corpus import Corpus
from difftest.strategies import public
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Draw
from difftest.strategies.given import drawing, provider, ranges, shapes
from difftest.strategies.public import Dtypes, Names, Paths
from difftest.strategies.tensor import values as recipes

_DRAWABLE = (*all_dtypes.ALL, torch.uint16, torch.uint32, torch.uint64)
# A traced tensor of up to this many elements keeps its own sizes half of the time. The others are scaled down.
_MOST_AS_TRACED = 2**18


def tensors(
    shape: Sequence[shapes.Size] | int | str | st.SearchStrategy[Any] | None = None,
    *,
    dtypes: Dtypes | st.SearchStrategy[torch.dtype | str] = all_dtypes.FLOATS,
    layouts: Names = None,
    values: Names = None,
    min_value: float | None = None,
    max_value: float | None = None,
    elements: st.SearchStrategy[Any] | None = None,
    requires_grad: bool | st.SearchStrategy[bool] = False,
    device: torch.device | str = "cpu",
    corpus: Paths = (),
    model: Names = None,
) -> st.SearchStrategy[torch.Tensor]:
    """Tensors of any of these dtypes, layouts and value classes. They shrink to small, contiguous and full of ones.

    Each size in `shape` is a number, None for any, a strategy, or a name. Equal names are equal sizes in all the
    tensors of one example. With `corpus` or `model`, shapes and strides start from those of traced calls.
    """
    scope, classes, place = public.scope(None, layouts), drawing.value_classes(values), drawing.device(device)
    bounded = min_value is not None or max_value is not None
    _validate(min_value, max_value, elements, bool(classes), requires_grad)

    def usable(given: Any) -> tuple[torch.dtype, ...]:
        found = public.scope(given).dtypes
        for dtype in found or [None]:
            if dtype not in _DRAWABLE:
                raise UsageError(f"dtypes= needs one or more of {', '.join(map(all_dtypes.name, _DRAWABLE))}")
            if requires_grad is True and not all_dtypes.inexact(dtype):
                raise UsageError(f"requires_grad=True cannot go with {all_dtypes.name(dtype)}")
            if bounded:
                ranges.of(dtype, min_value, max_value)
        return found

    fixed_dtypes = () if isinstance(dtypes, st.SearchStrategy) else usable(dtypes)
    fixed_shape = None if shape is None or isinstance(shape, st.SearchStrategy) else shapes.read(shape)
    if (corpus or model) and shape is not None:
        raise UsageError("give a shape, or a corpus= or model= to take shapes from, not both")
    loaded = public.load_corpus(corpus).of_models(model or ()) if corpus or model else None
    traced = functools.cache(lambda: _traced(loaded) if loaded else ())

    @st.composite
    def tensors(draw: st.DrawFn) -> torch.Tensor:
        choices = Choices(drawing.source(draw))
        kinds = usable(draw(dtypes)) if isinstance(dtypes, st.SearchStrategy) else fixed_dtypes
        recorded = {"self": choices.one_of(traced())} if traced() else {}
        if recorded and recorded["self"].elements <= _MOST_AS_TRACED:
            choices.faithful = choices.chance(50)
        d = Draw("", choices, replace(scope, dtypes=kinds), kinds, recorded)
        wanted = shapes.read(draw(shape)) if isinstance(shape, st.SearchStrategy) else fixed_shape
        item = d[d.tensor("self", d.shape("self") if wanted is None else shapes.drawn(draw, choices, wanted))]
        if elements is not None:
            value = _of_elements(draw, item, elements)
        else:
            value = _of_recipe(draw, item, classes, ranges.of(item.dtype, min_value, max_value) if bounded else None)
        differentiable = draw(requires_grad) if isinstance(requires_grad, st.SearchStrategy) else requires_grad
        item = replace(item, requires_grad=bool(differentiable) and all_dtypes.inexact(item.dtype))
        held = placing.settle([item], (value,))
        tensor = placing.place([item], held, place).tensors[0].requires_grad_(item.requires_grad)
        provider.print_as(tensor, lambda: tensor_source.expressions([item], held, place)[0])
        return tensor

    return tensors()


def _validate(min_value: Any, max_value: Any, elements: Any, has_classes: bool, requires_grad: Any) -> None:
    for name, bound in (("min_value", min_value), ("max_value", max_value)):
        if bound is not None and (not isinstance(bound, numbers.Real) or math.isnan(bound)):
            raise UsageError(f"{name}= takes a real number, not {bound!r}")
    if elements is not None and not isinstance(elements, st.SearchStrategy):
        raise UsageError(f"elements= takes a strategy, such as st.floats(0, 1), not {elements!r}")
    if elements is not None and (has_classes or min_value is not None or max_value is not None):
        raise UsageError("elements= says what every element is, so it cannot go with values=, min_value= or max_value=")
    if not isinstance(requires_grad, bool | st.SearchStrategy):
        raise UsageError(f"requires_grad= takes True, False or a strategy of these, not {requires_grad!r}")


def _traced(corpus: Corpus) -> list[TensorSpec]:
    """The distinct sizes and strides of the corpus' tensors, the smallest first."""
    leaves = (leaf for record in corpus for leaf in literals.leaves(record.args))
    distinct = {(leaf.sizes, leaf.strides): leaf for leaf in leaves if isinstance(leaf, TensorSpec)}
    if not distinct:
        raise UsageError("the corpus has no call that takes a tensor")
    return sorted((spec for spec in distinct.values() if len(spec.sizes) <= 5), key=lambda spec: spec.elements)


def _of_recipe(draw: st.DrawFn, item: Input, classes: Sequence[str], bounds: ranges.Range | None) -> torch.Tensor:
    recipe = drawing.recipe(draw, classes)
    rng = np.random.default_rng(recipe.seed)
    value = recipes.elements(item, recipe.value_class, rng)
    if bounds is None:
        return drawing.shrinkable(draw, value, classes)
    return ranges.clamped(drawing.shrinkable(draw, ranges.within(value, bounds, rng), classes), bounds)


def _of_elements(draw: st.DrawFn, item: Input, elements: st.SearchStrategy[Any]) -> torch.Tensor:
    """Floats are rounded to the dtype. An element that the dtype cannot come near is an error."""
    name = all_dtypes.name(item.dtype)
    if all_dtypes.inexact(item.dtype):
        name = "complex128" if item.dtype.is_complex else "float64"
    exact = torch.from_numpy(draw(arrays.arrays(name, item.sizes, elements=elements)))
    value = exact.to(item.dtype)
    if all_dtypes.inexact(item.dtype) and (lost := exact.isfinite() & ~value.to(exact.dtype).isfinite()).any():
        raise UsageError(
            f"elements= gave {exact[lost][0].item()}, which is too large for {all_dtypes.name(item.dtype)}"
        )
    return value
