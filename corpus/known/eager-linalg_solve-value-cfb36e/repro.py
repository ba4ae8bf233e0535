# On eager, under vmap, output[0, 0, 0] is 0.75, expected 1 (2 of 3 elements are wrong); off by 0.25 (25%),
# rounding explains 3.6e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(A, B):
    return torch.ops.aten.linalg_solve.default(A, B)

def inputs():
    A = torch.tensor([[[1.0]], [[2.0]], [[3.0]]])
    B = torch.tensor([[1.0]])
    return A, B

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

def tested(A, B):
    return under_vmap(torch.ops.aten.linalg_solve.default, A, B)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
