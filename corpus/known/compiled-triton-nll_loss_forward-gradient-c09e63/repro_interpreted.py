# On compiled-triton, gradient of self[0] is nan, expected 0 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, target, weight):
    return torch.ops.aten.nll_loss_forward.default(x, target, weight, 1, -100)

def inputs():
    x = torch.tensor([1.0, 2.0])
    target = torch.tensor(1, dtype=torch.int64)
    weight = torch.tensor([0.0, 0.0])
    x.requires_grad_()
    return x, target, weight

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out[0], args[0], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, [x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0], expected[0], equal_nan=True)
