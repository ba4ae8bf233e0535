"""Other ways to get a call's result, which test eager and the float64 reference too.

A relation takes the operator under test and the call's arguments, defaults included. Reproducers copy its
source, so it may use `torch` and nothing else.
"""

from collections.abc import Callable
from typing import Any

import torch

from difftest.core.case import Case, InputRef
from difftest.semantics import operators

Relation = Callable[..., Any]


def on_dense_copies(op: Any, *args: Any, **kwargs: Any) -> Any:
    dense = torch.contiguous_format
    return op(*(a.clone(memory_format=dense) if isinstance(a, torch.Tensor) else a for a in args), **kwargs)


def with_batch_permuted(op: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    return op(x.roll(1, 0), *args, **kwargs).roll(-1, 0)


def as_matrix_product(op: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any, *args: Any) -> Any:
    groups = args[-1]
    left, right = (
        weight.double().flatten(1).unflatten(0, (groups, -1)),
        x.double().flatten(2).unflatten(1, (groups, -1)),
    )
    out = (left @ right).flatten(1, 2)
    out = out if bias is None else out + bias.double()[:, None]
    return out.unflatten(2, x.shape[2:]).to(x.dtype)


def group_by_group(op: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any, *args: Any) -> Any:
    *options, groups = args
    biases = [None] * groups if bias is None else bias.chunk(groups)
    parts = zip(x.chunk(groups, 1), weight.chunk(groups), biases, strict=True)
    return torch.cat([op(*part, *options, 1) for part in parts], 1)


def out_of_place(op: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    return x.copy_(getattr(torch.ops.aten, op.__name__.split(".")[0][:-1])(x, *args, **kwargs))


def with_numpy(op: Any, *args: Any) -> Any:
    import numpy

    name = op.__name__.split(".")[0]
    name = {"mul": "multiply", "div": "divide", "neg": "negative", "mm": "matmul", "bmm": "matmul"}.get(name, name)
    name = "arc" + name[1:] if name[:4] in ("asin", "acos", "atan") else "power" if name == "pow" else name
    with numpy.errstate(all="ignore"):
        result = getattr(numpy, name)(*(a.double().numpy() for a in args))
    return torch.tensor(result).to(args[0].dtype)


RELATIONS = {
    relation.__name__: relation
    for relation in (
        on_dense_copies,
        with_batch_permuted,
        as_matrix_product,
        group_by_group,
        out_of_place,
        with_numpy,
    )
}
_NUMPY_NAMES = """
    abs neg exp exp2 expm1 log log2 log10 log1p sqrt reciprocal square sin cos tan sinh cosh tanh asin acos atan
    asinh acosh atanh floor ceil trunc round mul div pow fmod remainder floor_divide maximum minimum fmax fmin hypot
    atan2 logaddexp logaddexp2 mm bmm matmul outer
"""
_IN_NUMPY = frozenset(_NUMPY_NAMES.split())
# The least rank at which the first dimension of the first argument is a batch, and all other arguments are shared.
_BATCHED = {
    **dict.fromkeys(("mm", "linear", "group_norm"), 2),
    **dict.fromkeys(("convolution", "conv1d", "avg_pool2d", "max_pool2d", "_adaptive_avg_pool2d"), 3),
    **dict.fromkeys(("conv2d", "conv_transpose2d", "upsample_bilinear2d", "upsample_nearest2d"), 4),
    **dict.fromkeys(("gelu", "silu", "sigmoid", "tanh", "exp", "erf"), 1),
}


def applicable(case: Case, mutates: bool, eager: bool) -> list[Relation]:
    """For a static case. Those that do not call the operator under test say something only about eager."""
    if len(case.calls) > 1:
        return []
    call, found = case.calls[0], list[Relation]()
    name, stem = str(call.target), operators.stem(str(call.target))
    if mutates:
        in_place = name.startswith(f"aten.{stem}_.") and torch.Tag.pointwise in operators.resolve(name).tags  # type: ignore[attr-defined]
        return [out_of_place] if eager and in_place and hasattr(torch.ops.aten, stem) else []
    if not all(item.is_dense for item in case.inputs) and "stride" not in stem:
        found += [on_dense_copies] * (
            stem not in ("view", "_unsafe_view", "sym_storage_offset", "sym_is_contiguous", "resize")
        )
    if not (name.startswith("aten.") and call.args and isinstance(call.args[0], InputRef)):
        return found
    first, named = case.inputs[call.args[0].index], operators.named_arguments(call)
    if len(first.sizes) >= _BATCHED.get(stem, 99) and first.sizes[0] > 1:
        found.append(with_batch_permuted)
    floats = all(item.dtype is first.dtype and item.elements for item in case.inputs) and first.dtype.is_floating_point
    if stem == "convolution" and floats:
        pointlike = set(case.inputs[named["weight"].index].sizes[2:]) == {1} == set(named["stride"])
        found += [as_matrix_product] * (eager and pointlike and not any(named["padding"]) and not named["transposed"])
        found += [group_by_group] * (named["groups"] > 1)
    if eager and floats and stem in _IN_NUMPY and all(isinstance(value, InputRef) for value in named.values()):
        found.append(with_numpy)
    return found
