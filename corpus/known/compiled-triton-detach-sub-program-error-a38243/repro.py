# On compiled-triton, AssertionError: incorrect out shape after application of ViewMeta sequence: (1,)
# (actual) vs () (expected)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, view1):
    t0 = view1.sub_(3)
    return torch.detach(x1)

def inputs():
    x1_memory = torch.tensor([1.0], device='cuda')
    x1 = x1_memory.as_strided([], [])
    view1 = x1_memory.as_strided([1], [1])
    return x1, view1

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
