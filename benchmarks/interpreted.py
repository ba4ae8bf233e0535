"""An honest backend that compiles nothing, and yet computes otherwise than eager wherever PyTorch leaves that open."""

import torch

from difftest.backends import Backend, Script, Traits
from difftest.core.runtime import tensors
from difftest.semantics import declarations, operators
from difftest.semantics.unspecified import overlaps

SUMS = {"aten.sum.dim_IntList", "aten.mean.dim"}
PRODUCTS = {"aten.matmul.default", "aten.mm.default", "aten.bmm.default"}


def otherwise(op):
    """The operator, with its sums and its indexed writes in reverse order, and its reads before its writes."""

    def call(*args, **kwargs):
        named = operators.bind(op, args, kwargs)
        written = overlaps.written(op, named)
        if written:
            # Eager reads as it writes. A compiler may as well read everything first.
            aliases = [x for x in tensors.among([*named.values()]) if all(x is not target for target in written)]
            named = {name: x.clone() if any(x is a for a in aliases) else x for name, x in named.items()}
        if op in SUMS and named["self"].dim():
            named["self"] = named["self"].flip(named["dim"] or [0])
        elif op in PRODUCTS:
            first, second = named
            named = {first: named[first].flip(-1), second: named[second].flip(-min(named[second].dim(), 2))}
        elif declarations.of(op).read_back_by:
            named = backwards(named)
        return operators.resolve(op)(**named)

    return call if op.startswith(("aten.", "difftest_ops.")) else operators.resolve(op)


def backwards(named):
    """The arguments of a write through one list of indices, with that list reversed."""
    indices = [(dim, index) for dim, index in enumerate(named.get("indices", ())) if index is not None]
    if len(indices) == 1 and indices[0][1].dim() == 1 and indices[0][1].dtype is not torch.bool:
        ((dim, index),) = indices
        values = named["values"]
        along = dim - named["self"].dim()
        return named | {
            "indices": [*[None] * dim, index.flip(0)],
            "values": values.flip(along) if values.dim() >= -along else values,
        }
    if "source" in named and named["index"].dim() == 1 and named["source"].dim():
        return named | {"index": named["index"].flip(0), "source": named["source"].flip(named["dim"])}
    return named


class Interpreted(Backend):
    name = "interpreted"
    traits = Traits(batch=24)

    def build_one(self, job, device):
        return lambda *given: operators.execute(job.case, given, device, otherwise)

    def script(self, case, device, single):
        return Script([])
