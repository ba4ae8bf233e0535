# On compiled-dynamic, RuntimeError: isIntList() INTERNAL ASSERT FAILED at
# "/__w/pytorch/pytorch/aten/src/ATen/core/ivalue_inl.h":1981, please report a bug to PyTorch. Expected ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[2.0, 2.0], align_corners=False, mode='bicubic', antialias=True)

def inputs():
    x = torch.tensor([[[[1.0, 2.0]]]])
    x.requires_grad_()
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[[-0.39086658], [-0.015550268]]]])
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out).expand_as(out), materialize_grads=True)[0]

gradient(tested, inputs())
