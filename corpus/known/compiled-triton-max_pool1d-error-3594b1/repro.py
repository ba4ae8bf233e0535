# On compiled-triton, KernelFailed: device-side assertion in
# triton_poi_fused_max_pool2d_with_indices_max_pool2d_with_indices_backward_unsqueeze_1: index out of ...
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x3):
    return torch.max_pool1d(x3, [3], [1], [1], [3])

def inputs():
    x3 = torch.tensor([[[100.0, -inf, -inf, -inf, -inf]]], device='cuda')
    x3.requires_grad_()
    return (x3,)

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[-0.5481915]]])
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
torch.zeros(1, device='cuda').cpu()  # waits for the device's work
