# On compiled-triton, output is nan, expected 0
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(x, target):
    return torch.nn.functional.multilabel_margin_loss(x, target)

def inputs():
    x = torch.tensor([nan, nan], device='cuda')
    target = torch.tensor([1, -1], dtype=torch.int64, device='cuda')
    return x, target

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
