# On compiled-triton, output[0, 0, 0] is 1.99753, expected 1.71506e-15 (2 of 2 elements are wrong); off by 2,
# eager by 4.4e-25, rounding explains 1.3e-19
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, mat2_4):
    t0 = torch.transpose(x0, 1, 2)
    t1 = torch.bmm(x1, t0)
    t2 = torch.softmax(t1, -3)
    return torch.bmm(t2, mat2_4)

def inputs():
    x0 = torch.arange(1, 9, device='cuda').to(torch.float32).reshape([2, 2, 2])
    x1 = torch.tensor([[[1.0, 2.0]], [[3.0, 4.0]]], device='cuda')
    mat2_4 = torch.tensor([[[1.0], [2.0]], [[3.0], [4.0]]], device='cuda')
    return x0, x1, mat2_4

torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.rnn.fp32_precision = "ieee"
torch.backends.cuda.matmul.allow_fp16_accumulation = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
# This was found in difftest's interpreter, and not seen on a GPU. repro_interpreted.py needs none.
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual.cpu(), expected.cpu(), equal_nan=True)
