# On eager, under vmap, output is float32, expected bfloat16
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, weight):
    return torch.ops.aten.group_norm.default(x, 1, weight)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.bfloat16)
    weight = torch.tensor([1.0])
    return x, weight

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

def tested(x, weight):
    return under_vmap(torch.ops.aten.group_norm.default, x, 1, weight, None, 1e-05, True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
