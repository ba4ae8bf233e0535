# On compiled-triton, output[1] is -0, expected -2 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0):
    t0 = x0.unfold(0, 1, 2)
    t1 = t0.copy_(t0)
    return torch.neg(x0)

def inputs():
    x0 = torch.tensor([1.0, 2.0], device='cuda')
    return (x0,)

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
