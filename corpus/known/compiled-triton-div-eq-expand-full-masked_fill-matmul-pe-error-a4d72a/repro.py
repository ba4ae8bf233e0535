# On compiled-triton, RuntimeError: shape '[2, 1, 1, 2]' is invalid for input of size 2
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x0, x1, x2, x6):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.div(t0, 2.8284271247461903)
    t4 = torch.transpose(t1, -2, -1)
    t5 = torch.matmul(t3, t4)
    t6 = torch.eq(x6, 0)
    t7 = t6.view([2, 1, 1, -1])
    t8 = t7.expand([2, 2, 1, 2])
    t9 = torch.full([], -inf, dtype=torch.float32, device='cuda')
    t10 = torch.masked_fill(t5, t8, t9)
    t11 = torch.softmax(t10, -1)
    return torch.matmul(t11, t2)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]]], [[[3.0, 4.0]]]], device='cuda')
    x1 = torch.tensor([[[[0.3052126, 0.083503224], [0.19695573, -0.4865274]], [[-0.63294816,
        -0.013730655], [-1.0912371, 0.3088917]]]], device='cuda')
    x2 = torch.tensor([[[[-1.6485479], [0.41794983]], [[-0.37712684], [-0.19478345]]]], device='cuda')
    x6 = torch.tensor([1.8034106, -0.20905522], device='cuda')
    return x0, x1, x2, x6

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
torch.zeros(1, device='cuda').cpu()  # waits for the device's work
