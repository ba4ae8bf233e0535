# On eager, under vmap, output[1] is nan, expected 9.22783e-39 (1 of 6 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.ops.aten.remainder.Tensor(x, other)

def inputs():
    x = torch.full([6], -1e+19)
    other = torch.tensor([1.0, 1e-38, 1.0, 1.0, 1.0, 1.0])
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
    return under_vmap(torch.ops.aten.remainder.Tensor, x, other)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2, equal_nan=True)
