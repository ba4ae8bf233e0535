# On eager, gradient of weight is 118.5, expected 105.494; off by 13 (12%), rounding explains 7.4
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(weight, indices, offsets):
    return torch.embedding_bag(weight, indices, offsets, False, 0, False, None, False, None)

def inputs():
    weight = torch.tensor([1.0], dtype=torch.bfloat16)
    weight = weight.as_strided([1, 1], [1, 0])
    indices = torch.full([128], 0, dtype=torch.int64)
    offsets = torch.tensor([0, 1, 91], dtype=torch.int64)
    weight.requires_grad_()
    return weight, indices, offsets

tested = fn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[-0.146], [0.785], [0.945]], dtype=torch.bfloat16)
    return torch.autograd.grad(out[0], args[0], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, [(x.double() if x.is_floating_point() else x).contiguous() for x in inputs()]).to(torch.bfloat16)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0, 0], expected[0, 0], rtol=0, atol=7.5, equal_nan=True)
