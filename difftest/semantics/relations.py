"""Other ways to get a call's result, which test eager and the float64 reference too.

A relation takes the operator under test and the call's arguments, defaults included. Reproducers copy its
source, so it may use `torch` and nothing else.
"""

from collections.abc import Callable
from typing import Any

import torch

from difftest.core.case import Case, InputRef
from difftest.semantics import declarations, operators

Relation = Callable[..., Any]


def on_dense_copies(op: Any, *args: Any, **kwargs: Any) -> Any:
    dense = torch.contiguous_format
    return op(*(a.clone(memory_format=dense) if isinstance(a, torch.Tensor) else a for a in args), **kwargs)


def with_batch_permuted(op: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    return op(x.roll(1, 0), *args, **kwargs).roll(-1, 0)


def as_matrix_product(op: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any, *args: Any) -> Any:
    groups = args[-1]
    left = weight.double().flatten(1).unflatten(0, (groups, -1))
    right = x.double().flatten(2).unflatten(1, (groups, -1))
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
    renamed = {"mul": "multiply", "div": "divide", "neg": "negative", "pow": "power", "mm": "matmul", "bmm": "matmul"}
    name = "arc" + name[1:] if name[:4] in ("asin", "acos", "atan") else renamed.get(name, name)
    with numpy.errstate(all="ignore"):
        result = getattr(numpy, name)(*(a.cpu().double().numpy() for a in args))
    return torch.tensor(result).to(args[0].dtype).to(args[0].device)


def vmapped(op: Any, args: Any, kwargs: Any, chosen: slice, dim: int) -> Any:
    def batch(x: Any) -> Any:
        if isinstance(x, list):
            return [batch(item) for item in x]
        other = x / 2 + 0.25 if x.is_floating_point() else x
        return torch.stack([other, x, other]).movedim(0, dim)  # each sample stays dense, as some kernels need

    def call(batched: Any) -> Any:
        return op(*(batched.get(i, a) for i, a in enumerate(args)), **kwargs)

    places = [i for i, a in enumerate(args) if torch.is_tensor(a[0] if isinstance(a, list) and a else a)]
    out = torch.vmap(call, in_dims=dim)({i: batch(args[i]) for i in places[chosen]})
    return out[1] if torch.is_tensor(out) else [x[1] for x in out]


# The call is the middle one of a batch of three, so a loop over that batch would give the call's own result there.
def under_vmap(op: Any, *args: Any, **kwargs: Any) -> Any:
    return vmapped(op, args, kwargs, slice(None), 0)


def under_vmap_of_the_first_tensor(op: Any, *args: Any, **kwargs: Any) -> Any:
    return vmapped(op, args, kwargs, slice(1), -1)


def under_vmap_of_the_later_tensors(op: Any, *args: Any, **kwargs: Any) -> Any:
    return vmapped(op, args, kwargs, slice(1, None), -1)


_VMAPS = (under_vmap, under_vmap_of_the_first_tensor, under_vmap_of_the_later_tensors)
_ALL = (on_dense_copies, with_batch_permuted, as_matrix_product, group_by_group, out_of_place, with_numpy, *_VMAPS)
RELATIONS = {relation.__name__: relation for relation in _ALL}


def functions(relation: Relation) -> list[Relation]:
    """Those that a reproducer must define for a relation."""
    return [vmapped, relation] if relation in _VMAPS else [relation]


def vmaps(case: Case) -> list[Relation]:
    """The ways to batch a static case that changes no input."""
    call = case.calls[0]
    if len(case.calls) > 1 or case.transform or declarations.of(call.target).reads_layout:
        return []
    firsts = (a[0] if isinstance(a, tuple) and a else a for a in call.args)
    count = sum(isinstance(first, InputRef) for first in firsts)
    return list(_VMAPS[: count + 1]) if count else []


def applicable(case: Case, mutates: bool, eager: bool) -> list[Relation]:
    """The relations for a static case. A relation that never calls the operator under test applies only to eager."""
    if len(case.calls) > 1 or case.transform:
        return []
    call, name, found = case.calls[0], case.ops[0], list[Relation]()
    declared, aten = declarations.of(name), name.startswith("aten.")
    if mutates:
        has_twin = aten and operators.is_in_place(name) and hasattr(torch.ops.aten, operators.stem(name))
        tagged = has_twin and torch.Tag.pointwise in operators.resolve(name).tags  # type: ignore[attr-defined]
        return [out_of_place] if eager and tagged else []
    if not all(item.is_dense for item in case.inputs) and not declared.reads_layout:
        found.append(on_dense_copies)
    if not (aten and call.args and isinstance(call.args[0], InputRef)):
        return found
    first, named = case.inputs[call.args[0].index], operators.named_arguments(call)
    if declared.batched_from and len(first.sizes) >= declared.batched_from and first.sizes[0] > 1:
        found.append(with_batch_permuted)
    floats = all(item.dtype is first.dtype and item.elements for item in case.inputs) and first.dtype.is_floating_point
    if declared.convolves and not declared.backward and floats:
        pointlike = set(case.inputs[named["weight"].index].sizes[2:]) == {1} == set(named["stride"])
        if eager and pointlike and not any(named["padding"]) and not named["transposed"]:
            found.append(as_matrix_product)
        if named["groups"] > 1:
            found.append(group_by_group)
    if eager and floats and declared.in_numpy and all(isinstance(value, InputRef) for value in named.values()):
        found.append(with_numpy)
    return found
