# On compiled-triton, output[2] is -2147483648, expected 2147483648 (2 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn():
    t0 = torch.arange(0, 4, device='cuda')
    return torch.mul(t0, 1073741824)

def inputs():
    return ()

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
torch.testing.assert_close(actual.cpu(), expected.cpu())
