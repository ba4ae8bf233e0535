# On compiled-triton, output 0 is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(x):
    return torch.var_mean(x, correction=0)

def inputs():
    x = torch.tensor(nan, device='cuda')
    return (x,)

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
