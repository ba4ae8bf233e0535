# On compiled-triton, output is 1, expected 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, other1, self1_2, other1_2):
    t0 = x1.sub_(other1)
    t1 = torch._foreach_mul_([other1, self1_2], [x1, other1_2])
    return t0

def inputs():
    x1 = torch.tensor([[[1.0]]], device='cuda')
    other1 = torch.tensor([[[1.0]]], device='cuda')
    self1_2 = torch.tensor(1.0, device='cuda')
    other1_2 = torch.tensor(1.0, device='cuda')
    return x1, other1, self1_2, other1_2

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
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
