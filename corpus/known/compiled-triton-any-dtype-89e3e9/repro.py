# On compiled-triton, output is bool, expected uint8
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.any(x)

def inputs():
    x = torch.tensor(1, dtype=torch.uint8, device='cuda')
    return (x,)

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
