# On compiled-triton, output is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x0, x1, x2):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.transpose(t1, -2, -1)
    t4 = torch.matmul(t0, t3)
    t5 = torch.softmax(t4, -1)
    return torch.matmul(t5, t2)

def inputs():
    x0 = torch.tensor([[[[inf]]]], device='cuda')
    x1 = torch.tensor([[[[-0.3]]]], device='cuda')
    x2 = torch.tensor([[[[1.0]]]], device='cuda')
    return x0, x1, x2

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
