# On compiled-triton, output is 1.67918, expected 3; off by 1.32 (44%), eager by 0, rounding explains 1e-05
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, other4):
    t0 = torch.transpose(x0, -2, -1)
    t1 = torch.matmul(x1, t0)
    t2 = torch.mul(t1, 0.125)
    t3 = torch.softmax(t2, -3)
    return torch.matmul(t3, other4)

def inputs():
    x0 = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]], device='cuda')
    x1 = torch.tensor([[[[1.0, 2.0]]]], device='cuda')
    other4 = torch.tensor([[[1.0], [2.0]]], device='cuda')
    return x0, x1, other4

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
