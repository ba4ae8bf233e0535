# On compiled-dynamic, gradient of self[0, 0, 0, 0, 0] is -0.337003, expected -0.908252 (4 of 4 elements are
# wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, n0, n1, n2, n3):
    return x.view([n0, 1, n1, n2, n3])

def inputs():
    x = torch.tensor([[[[[1.0]]]], [[[[3.0]]]]])
    x = x.expand([2, 1, 2, 1, 1])
    x.requires_grad_()
    return x, 2, 2, 1, 1

tested = torch.compile(fn, dynamic=True, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[[[-0.90825236]], [[0.23424543]]]], [[[[-0.13788012]], [[-0.26657963]]]]])
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [(x.double().contiguous()) if torch.is_tensor(x) else x for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
