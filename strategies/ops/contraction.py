"""Products that are written in terms of dimensions: `einsum`, `tensordot`, `kron` and their kin."""

import itertools

from difftest.core import dtypes
from difftest.semantics import operators
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import minor, rule

# Out of alphabetical order, and with a capital, since an implicit output sorts its labels.
_LABELS = "jiakBd"
# Equations that models write, which compilers and exporters have rewrites for.
_USUAL = """ij,jk->ik bij,bjk->bik bhid,bhjd->bhij bhij,bhjd->bhid bqhd,bkhd->bhqk ...ij,...jk->...ik ...i,oi->...o
    i,j->ij ...i,j->...ij bi,bi->b bchw,oc->bohw bi,oij,bj->bo ii ii->i ij->ji"""
_NO_FLOAT8 = (*dtypes.FLOATS, *dtypes.INTEGERS, *dtypes.COMPLEX)


def _equation(d: Draw) -> str:
    """Labels repeat within an operand, where they take a diagonal, and across operands."""
    if not d.flag("is unusual", 65):
        return d.pick("equation", _USUAL.split())
    labels, terms = _LABELS[: d.integer("labels", 2, len(_LABELS))], []
    for index in range(d.pick("operands", (1, 2, 2, 2, 2, 3))):
        term = [d.pick(f"label {index} {dim}", labels) for dim in range(d.pick(f"rank {index}", (1, 2, 2, 2, 3, 3, 0)))]
        if d.flag(f"ellipsis {index}", 15):
            term.insert(d.integer(f"ellipsis {index} at", 0, len(term)), "...")
        terms.append(term)
    equation = ",".join(map("".join, terms))
    if d.flag("is implicit", 30):
        return equation
    kept = [label for label in dict.fromkeys(itertools.chain(*terms)) if label == "..." or d.flag(f"keeps {label}", 55)]
    return f"{equation}->{''.join(kept[place] for place in operands.permutation(d, 'output', len(kept)))}"


@rule("einsum")
def einsum(d: Draw) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    equation, tensors = _equation(d), []
    for index, term in enumerate(equation.partition("->")[0].replace("...", ".").split(",")):
        shape: list[int] = []
        for label in term:
            if label == ".":
                batch = [d.size(f"batch {dim}") for dim in range(d.pick("batch dims", (1, 2, 0)))]
                shape += d.broadcast(f"tensors{index} batch", batch)
            else:
                broadcasts = index > 0 and d.flag(f"tensors{index} broadcasts {label}", 5)
                shape.append(1 if broadcasts else d.size(f"size {label}"))
        tensors.append(d.tensor(f"tensors{index}", shape))
    # A path lists the pairs in the order in which they are multiplied, each product going to the end of the list.
    path = d.pick("path", (None, (1, 2, 0, 1), (0, 2, 0, 1))) if len(tensors) == 3 else None
    return {"equation": equation, "tensors": tensors, "path": path}


@rule("tensordot")
def tensordot(d: Draw) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    summed = [d.size(f"summed {dim}") for dim in range(d.pick("summed dims", (1, 1, 1, 2, 2, 0, 3)))]
    named: Arguments = {}
    for name in ("self", "other"):
        sizes = [*summed, *(d.size(f"{name} size {dim}") for dim in range(d.pick(f"{name} keeps", (1, 1, 2, 0))))]
        order = operands.permutation(d, f"{name} order", len(sizes))
        from_end = len(sizes) * d.flag(f"dims_{name} from end", 25)
        named[name] = d.tensor(name, [sizes[dim] for dim in order])
        named[f"dims_{name}"] = [order.index(dim) - from_end for dim in range(len(summed))]
    return named


@rule("kron")
def kronecker(d: Draw) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    first, second = d.shape("self", 0, 3), d.shape("other", 0, 3)
    return {"self": d.tensor("self", first), "other": d.tensor("other", second, operands.mixed_dtype(d, "other"))}


@minor("inner")
def inner(d: Draw) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    shape = d.shape("self", 0, 3)
    return {"self": d.tensor("self", shape), "other": d.tensor("other", (*d.shape("other", 0, 2), *shape[-1:]))}


@minor("linalg_vecdot")
@rule("linalg_cross", length=3)
@minor("cross", length=3, broadcasts=False)
def along_a_dimension(d: Draw, length: int | None = None, broadcasts: bool = True) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    first, second = operands.tensor_names(d)
    shape = d.shape(first, 1, 4)
    dim = d.dim("dim", len(shape))
    shape = operands.resized(shape, dim, length or shape[dim])
    other = [1 if broadcasts and d.flag(f"{second} is 1 at {at}", 12) else size for at, size in enumerate(shape)]
    named = {first: d.tensor(first, shape)}
    named[second] = d.twin(second, named[first], operands.resized(other, dim, shape[dim]))
    # Without `dim`, the old `cross` takes the first dimension of size 3.
    return named | {"dim": dim if broadcasts or d.present("dim", 80) else None}


@minor("linalg_multi_dot", vectors=True)
@minor("chain_matmul")
def chain(d: Draw, vectors: bool = False) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    name, count = operators.parameters(d.op)[0].name, d.pick("factors", (2, 3, 3, 4, 5))
    d.scale_room(8.0 ** (count - 2))  # no one tensor holds more than two of the sizes
    sizes = [d.size(f"size {index}", 0, 65) for index in range(count + 1)]
    shapes = [sizes[index : index + 2] for index in range(count)]
    if vectors and d.flag("starts with a vector", 25):
        del shapes[0][0]
    if vectors and d.flag("ends with a vector", 25):
        del shapes[-1][1]
    return {name: [d.tensor(f"{name}{index}", shape) for index, shape in enumerate(shapes)]}


@minor("bilinear")
def bilinear(d: Draw) -> Arguments:
    neural.only(d, dtypes.FLOATS)
    sizes = [d.size(name, 1, 65) for name in ("outputs", "first features", "second features")]
    batch = d.shape("batch", 0, 2)
    named = {f"input{index}": d.tensor(f"input{index}", (*batch, sizes[index])) for index in (1, 2)}
    return named | {"weight": d.tensor("weight", sizes), "bias": neural.optional(d, "bias", sizes[:1])}


@minor("linalg_vander", batched=True)
@minor("vander")
def powers(d: Draw, batched: bool = False) -> Arguments:
    neural.only(d, _NO_FLOAT8)
    shape = (*(d.shape("batch", 0, 2) if batched else ()), d.size("points", 2, 17))
    return {"x": d.tensor("x", shape), "N": d.integer("N", 2, 8) if d.present("N", 70) else None}
