"""The constructors of sparse tensors. The first is how a sparse embedding's gradient is made."""

import math

import torch

from difftest.core import dtypes
from difftest.core.text import literals
from difftest.strategies import operands
from difftest.strategies.choices import Rejected
from difftest.strategies.draw import UNBOUNDED, Arguments, Draw
from difftest.strategies.ops import factory
from difftest.strategies.rules import minor, rule
from difftest.strategies.tensor import layouts


@rule("_sparse_coo_tensor_with_dims_and_tensors")
def coordinates(d: Draw) -> Arguments:
    if d.dtype in dtypes.FLOAT8:
        raise Rejected("eager makes a sparse float8 tensor, but cannot make it dense to be judged")
    shape = operands.sizes_argument(d, "size", min_rank=1, max_rank=4)
    sparse = d.integer("sparse_dim", 1, len(shape))
    coalesced = d.pick("is_coalesced", (None, None, False, True))
    places = math.prod(shape[:sparse])
    d.scale_room(max(places, 1))
    most = places if coalesced or not places else UNBOUNDED
    count = d.size("count", high=most, recorded=d.recorded_size("values", 0))
    return {
        "sparse_dim": sparse,
        "dense_dim": len(shape) - sparse,
        "size": shape,
        "indices": d.tensor("indices", (sparse, count), torch.int64, layouts.DISTINCT),
        "values": d.tensor("values", (count, *shape[sparse:])),
        "dtype": factory.result_dtype(d),
        "layout": torch.sparse_coo,
        "device": literals.DEVICE,
        "is_coalesced": coalesced,
    }


@minor("to_sparse.sparse_dim")
def to_sparse(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=1, max_rank=4)
    return {"self": d.tensor("self", shape), "sparse_dim": d.integer("sparse_dim", 1, len(shape))}
