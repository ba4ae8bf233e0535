# On compiled-triton, output 3 is float32, expected float16
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, running_mean, running_var):
    return torch.ops.aten._native_batch_norm_legit_functional.default(x, None, None, running_mean, running_var, False, 0.1, 1e-05)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.float16, device='cuda')
    running_mean = torch.tensor([1.0], dtype=torch.float16, device='cuda')
    running_var = torch.tensor([1.0], dtype=torch.float16, device='cuda')
    return x, running_mean, running_var

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[3]
actual = tested(*inputs())[3]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
