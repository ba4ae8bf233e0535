# On compiled-triton, RuntimeError: expand: the requested shape has too few dimensions!
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, the_template):
    return torch.ops.aten.resize_as_.default(x, the_template)

def inputs():
    x = torch.tensor(1.0, device='cuda')
    the_template = torch.tensor([1.0], device='cuda')
    return x, the_template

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
