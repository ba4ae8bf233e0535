# On eager, under vmap, output[0] is nan, expected 1 (8 of 8 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(grad_output, self_or_result):
    return torch.ops.aten.elu_backward.default(grad_output, 1, 1, 1, False, self_or_result)

def inputs():
    grad_output = torch.arange(1, 9).to(torch.float64)
    self_or_result = torch.full([8], nan, dtype=torch.float64)
    return grad_output, self_or_result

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

def tested(grad_output, self_or_result):
    return under_vmap(torch.ops.aten.elu_backward.default, grad_output, 1, 1, 1, False, self_or_result)
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
