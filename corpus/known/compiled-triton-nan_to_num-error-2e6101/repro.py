# On compiled-triton, RuntimeError: Complex dtype is not supported for isneginf, got dtype torch.complex128
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nan_to_num(x)

def inputs():
    x = torch.tensor(complex(1.0, 0.0), dtype=torch.complex128, device='cuda')
    return (x,)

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
