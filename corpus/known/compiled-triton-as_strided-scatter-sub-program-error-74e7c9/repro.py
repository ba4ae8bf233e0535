# On compiled-triton, RuntimeError: as_strided_scatter: sizes [1, 2], strides [4, 1], storage offset 2  and
# itemsize 4 requiring a storage size of 16 are out of bounds for storage of size 12
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, index0, src0):
    t0 = x0.scatter_(0, index0, src0)
    t1 = torch.as_strided(x0, [1, 2], [4, 1], 2)
    return t1.sub_(7)

def inputs():
    x0 = torch.tensor([0.0, 1.0, 2.0, 3.0], device='cuda')
    x0 = x0.as_strided([3], [1], 1)
    index0 = torch.tensor([1], dtype=torch.int64, device='cuda')
    src0 = torch.tensor([1.0], device='cuda')
    return x0, index0, src0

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
