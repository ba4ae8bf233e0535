# On compiled-triton, output[0, 0, 0, 0] is 1.67918, expected 0.0245039 (4 of 4 elements are wrong); off by
# 1.65 (6753%), eager by 8.2e-10, rounding explains 2.6e-07
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, other6):
    t0 = torch.transpose(x0, -2, -1)
    t1 = torch.matmul(x1, t0)
    t2 = torch.div(t1, 8.0)
    t3 = torch.softmax(t2, -3)
    return torch.matmul(t3, other6)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0], [7.0, 8.0]]], [[[9.0, 10.0], [10.0,
        10.0]], [[10.0, 10.0], [10.0, 10.0]]]], device='cuda')
    x1 = torch.arange(1, 9, device='cuda').to(torch.float32).reshape([2, 2, 1, 2])
    other6 = torch.arange(1, 9, device='cuda').to(torch.float32).reshape([2, 2, 2, 1])
    return x0, x1, other6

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
torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=5.4e-05, equal_nan=True)
