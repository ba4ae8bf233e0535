# On compiled-triton, gradient of target is 0, expected -1; off by 1 (100%), eager by 0, rounding explains
# 2.3e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target):
    return torch.ops.aten.smooth_l1_loss.default(x, target, 1, 0.0)

def inputs():
    x = torch.tensor(0.0, device='cuda')
    target = torch.tensor(-0.0, device='cuda')
    target.requires_grad_()
    return x, target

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
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out, args[1], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
