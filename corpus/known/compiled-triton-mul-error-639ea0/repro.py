# On compiled-triton, RuntimeError: one of the variables needed for gradient computation has been modified by
# an inplace operation: [torch.FloatTensor []], which is output 0 of torch::autograd::CopyBackwards, is at ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, other0):
    return x0.mul_(other0)

def inputs():
    x0 = torch.tensor(1.0, device='cuda')
    other0 = torch.tensor(1.0, device='cuda')
    other0.requires_grad_()
    return x0, other0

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
    upstream = torch.tensor(0.13477491)
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
torch.zeros(1, device='cuda').cpu()  # waits for the device's work
