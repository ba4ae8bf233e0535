# On compiled-triton, gradient of self[0] is nan, expected 0 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target, weight):
    return torch.ops.aten.nll_loss_forward.default(x, target, weight, 1, -100)

def inputs():
    x = torch.tensor([1.0, 2.0], device='cuda')
    target = torch.tensor(1, dtype=torch.int64, device='cuda')
    weight = torch.tensor([0.0, 0.0], device='cuda')
    x.requires_grad_()
    return x, target, weight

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
    return torch.autograd.grad(out[0], args[0], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, [x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0].cpu(), expected[0].cpu(), equal_nan=True)
