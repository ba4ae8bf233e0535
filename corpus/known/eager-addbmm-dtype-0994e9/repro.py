# On eager, under vmap, output is int64, expected int32
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(batch1, batch2, x):
    return torch.ops.aten.addbmm.default(x, batch1, batch2)

def inputs():
    batch1 = torch.tensor([[[1]]], dtype=torch.int32)
    batch2 = torch.tensor([[[1]]], dtype=torch.int32)
    x = torch.tensor([[1]], dtype=torch.int32)
    return batch1, batch2, x

torch.set_num_threads(1)
def vmapped(op, args, kwargs, chosen, dim):

    def batch(x):
        if isinstance(x, list):
            return [batch(item) for item in x]
        other = x / 2 + 0.25 if x.is_floating_point() else x
        return torch.stack([other, x, other]).movedim(0, dim)

    def call(batched):
        return op(*(batched.get(i, a) for i, a in enumerate(args)), **kwargs)
    places = [i for i, a in enumerate(args) if torch.is_tensor(a[0] if isinstance(a, list) and a else a)]
    out = torch.vmap(call, in_dims=dim)({i: batch(args[i]) for i in places[chosen]})
    return out[1] if torch.is_tensor(out) else [x[1] for x in out]

def under_vmap(op, *args, **kwargs):
    return vmapped(op, args, kwargs, slice(None), 0)

def tested(batch1, batch2, x):
    return under_vmap(torch.ops.aten.addbmm.default, x, batch1, batch2)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
