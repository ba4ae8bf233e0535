# On compiled-triton, TorchRuntimeError: RuntimeError when making fake tensor call: RuntimeError: Expected
# mat_a to be BFloat16 or supported Float16 matrix, got torch.float32.
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, mat2, offs):
    return torch.ops.aten._grouped_mm.default(x, mat2, offs)

def inputs():
    x = torch.arange(1, 9, device='cuda').to(torch.float32).reshape([1, 8])
    mat2 = torch.tensor([[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], [9.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0], [10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0, 10.0]]], device='cuda')
    offs = torch.tensor([1], dtype=torch.int32, device='cuda')
    return x, mat2, offs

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
