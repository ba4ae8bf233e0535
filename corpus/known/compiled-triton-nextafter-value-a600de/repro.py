# On compiled-triton, output is 1, expected 0.996094
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.nextafter(x, other)

def inputs():
    x = torch.tensor(1.0, dtype=torch.bfloat16, device='cuda')
    other = torch.tensor(-0.0, dtype=torch.bfloat16, device='cuda')
    return x, other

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
torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)
