# On compiled-triton, ValueError: atomic_add does not support int16
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x7, indices0_7, values7):
    return x7.index_put_([indices0_7], values7, True)

def inputs():
    x7 = torch.tensor([1], dtype=torch.int16, device='cuda')
    indices0_7 = torch.tensor(0, dtype=torch.int64, device='cuda')
    values7 = torch.tensor(1, dtype=torch.int16, device='cuda')
    return x7, indices0_7, values7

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
