# On compiled-triton, IndexError: Dimension out of range (expected to be in range of [-1, 0], but got -2)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, view0, mask1):
    t0 = view0.masked_fill_(mask1, 1)
    return torch.narrow(x0, -2, 0, 1)

def inputs():
    x0_memory = torch.tensor([1.0], device='cuda')
    x0 = x0_memory.as_strided([1, 1], [1, 1])
    view0 = x0_memory.as_strided([1, 1], [1, 1])
    mask1 = torch.tensor([[True]], dtype=torch.bool, device='cuda')
    return x0, view0, mask1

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
