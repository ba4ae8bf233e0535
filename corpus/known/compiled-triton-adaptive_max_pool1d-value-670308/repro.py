# On compiled-triton, output 1[0, 0, 1] is 1, expected 2 (1 of 2 elements are wrong), and not because of a tie
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(x):
    return torch.nn.functional.adaptive_max_pool1d(x, [2], return_indices=True)

def inputs():
    x = torch.tensor([[[1.0, 1.0, nan]]], device='cuda')
    return (x,)

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 1].cpu(), expected[0, 0, 1].cpu())
