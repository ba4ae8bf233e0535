# On compiled-triton, RuntimeError: While executing unfold, functionalization encountered a tensor being
# mutated that has internal overlap. When using torch.compile (or running functionalization directly), ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0):
    t0 = x0.unfold(0, 2, 1)
    return t0.cumsum_(0)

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
tested(*inputs())
torch.zeros(1, device='cuda').cpu()  # waits for the device's work
