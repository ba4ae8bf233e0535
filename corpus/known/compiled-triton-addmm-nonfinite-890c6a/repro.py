# On compiled-triton, output[0, 0] is inf, expected 0.0024 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(mat1, mat2, x):
    return x.addmm_(mat1, mat2, beta=0, alpha=1e-08)

def inputs():
    mat1 = torch.tensor([[-60.0]], dtype=torch.float16, device='cuda')
    mat2 = torch.tensor([[-4000.0, -4000.0]], dtype=torch.float16, device='cuda')
    x = torch.tensor([[1.0, 2.0]], dtype=torch.float16, device='cuda')
    return mat1, mat2, x

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0.0049, equal_nan=True)
