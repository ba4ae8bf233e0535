# On eager, under vmap of the later tensors, output is float16, expected float32
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, tensor1, tensor2):
    return torch.ops.aten.addcmul.default(x, tensor1, tensor2)

def inputs():
    x = torch.tensor(1.0)
    tensor1 = torch.tensor(1.0, dtype=torch.float16)
    tensor2 = torch.tensor(1.0, dtype=torch.float16)
    return x, tensor1, tensor2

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

def under_vmap_of_the_later_tensors(op, *args, **kwargs):
    return vmapped(op, args, kwargs, slice(1, None), -1)

def tested(x, tensor1, tensor2):
    return under_vmap_of_the_later_tensors(torch.ops.aten.addcmul.default, x, tensor1, tensor2)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
