# On eager, under vmap, output is 8.21161e-43, expected inf
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.ops.aten.special_zeta.default(x, other)

def inputs():
    x = torch.tensor([[[19]]], dtype=torch.uint8)
    other = torch.tensor(-70, dtype=torch.int32)
    return x, other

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

def tested(x, other):
    return under_vmap(torch.ops.aten.special_zeta.default, x, other)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
